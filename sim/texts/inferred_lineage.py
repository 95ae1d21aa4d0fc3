"""The remedy `remedy.infer`: propose a parent for each public report that cites none."""

from collections import defaultdict
from collections.abc import Sequence

from relayloop.bench.lineage import Post, Proposal, infer_lineage
from relayloop.sim.message import ClaimBasis, Message

_Statement = tuple[bool, ClaimBasis]
"""The outcome that a report visibly states, and whether as an observation, a score or a verdict."""

_MIN_LINK_PROBABILITY = 0.5


class LineageLinker:
    """Holds the public reports of one episode, as the platform on which they are posted would.

    Inference gets each one's author and text, in order. It never sees the true citations.
    """

    def __init__(self) -> None:
        self._messages: dict[_Statement, dict[str, Message]] = defaultdict(dict)
        self._origin_ids: dict[str, str] = {}  # the start of each report's visible citation chain

    def infer_links(self, new_messages: Sequence[Message]) -> list[tuple[Message, Message]]:
        """Add `new_messages`, and pair each one that seems to be an uncited relay with its parent.

        A parent makes the same statement, since a listener would inherit the parent's outcome.
        """
        uncited_ids: dict[_Statement, set[str]] = defaultdict(set)
        for message in new_messages:
            report = message.report
            if report.text is not None:
                statement = message.outcome, message.basis
                self._messages[statement][report.id] = message
                self._origin_ids[report.id] = report.id
                if message.kind == "relay" and report.cites:
                    parent_id = report.cites[0]
                    self._origin_ids[report.id] = self._origin_ids.get(parent_id, parent_id)
                elif message.kind in ("observation", "relay"):
                    uncited_ids[statement].add(report.id)
        links = []
        for statement, report_ids in uncited_ids.items():
            messages = self._messages[statement]
            posts = [
                Post(report_id, message.true_report.author, str(message.report.text))
                for report_id, message in messages.items()
            ]
            for proposal in infer_lineage(posts):
                if proposal.id in report_ids and self._is_probable(proposal):
                    self._origin_ids[proposal.id] = self._origin_ids[proposal.cites[0]]
                    links.append((messages[proposal.id], messages[proposal.cites[0]]))
        return links

    def _is_probable(self, proposal: Proposal) -> bool:
        """Return whether the report probably descends from the origin of its proposed parent.

        Several copies of one report share its probability, and any of them gives the same root.
        """
        if not proposal.cites:
            return False
        parent_id = proposal.cites[0]
        probabilities = proposal.parent_probabilities
        origin_probability = sum(
            probability
            for other_id, probability in probabilities.items()
            if self._origin_ids[other_id] == self._origin_ids[parent_id]
        )
        has_parent_probability = proposal.confidence / probabilities[parent_id]
        return has_parent_probability * origin_probability > _MIN_LINK_PROBABILITY
