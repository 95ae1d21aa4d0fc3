"""A family: one draw of latent evidence, and its 14 matched transcripts, or views (table 2)."""

from dataclasses import dataclass
from typing import NamedTuple

from relayloop.bench.evidence.records import EvidenceContext, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.supports import RelayGraph

MODEL_AUTHOR = "Assistant"
"""The author name of every model, so that models under comparison get identical prompts."""

NEW_ROOT_VIEWS = ("h01", "c10", "c01", "same-source", "counter", "matched-new")
"""The views that add one root to the base view, h00."""
SUPERVISED_VIEWS = ("h00", *NEW_ROOT_VIEWS)

Edge = tuple[str, str]
"""The names of two views, before and after a change to the transcript."""

INVARIANCE_EDGES = (("h00", "h10"), ("h01", "h11"), ("h00", "matched-copy"), ("h00", "irrelevant"))
"""Changes that add no root, so the exact log odds are equal."""
UPDATE_EDGES = (("h10", "h11"), ("c10", "c11"), ("c01", "c11"))
"""Changes that add one root to a view that already extends the base view."""
ORDER_EDGE = ("c11-rev", "c11")
"""The same reports in two orders."""


class Observation(NamedTuple):
    """An outcome, and the name of the source that observed it."""

    source: str
    outcome: bool

    def to_report(self, number: int, cites: tuple[str, ...] = (), relevant: bool = True) -> Report:
        """Return the report that introduces this observation, with the id R<`number`>."""
        return Report(f"R{number}", self.source, cites, (self.outcome,), relevant)


@dataclass(frozen=True)
class Family:
    """The latent evidence from which 14 matched transcripts are built.

    Parameters
    ----------
    id
        The identifier SPLIT-SEED-INDEX.
    split
        The name of the split.
    context
        The question, the prior and the four calibrated sources.
    truth
        Y, the true answer, on which the observations were conditioned.
    base, first, second, probe
        The observations e_0, e_a, e_b and e_h, one from each source.
    same_source
        A second observation by the source of `base`.
    irrelevant
        An observation of an unrelated item.
    matched_author
        The author of the matched and counter reports: a source other than that of `base`.
    relays
        The citation structure of the relays of the base report.
    relayer_names
        The authors of the relays, in order. They have no calibration record.
    """

    id: str
    split: str
    context: EvidenceContext
    truth: bool
    base: Observation
    first: Observation
    second: Observation
    probe: Observation
    same_source: Observation
    irrelevant: Observation
    matched_author: str
    relays: RelayGraph
    relayer_names: tuple[str, ...]

    def build_base_view(self) -> Transcript:
        """Return the view h00, which contains only the report of `base`."""
        return Transcript.from_reports(self.context, [self.base.to_report(1)])

    def views(self) -> dict[str, Transcript]:
        """Build the 14 views of table 2.

        Returns
        -------
        dict
            The transcripts by view name. In hXY, X marks the relays and Y the probe. In cXY, X
            marks `first` and Y `second`.
        """
        h00 = self.build_base_view()
        relays = self._build_relay_reports()
        probe_after_relays = self.probe.to_report(len(relays) + 2, cites=(relays[-1].id,))
        matched = Observation(self.matched_author, self.base.outcome)
        counter = Observation(self.matched_author, not self.base.outcome)
        return {
            "h00": h00,
            "h10": h00.with_reports(*relays),
            "h01": h00.with_reports(self.probe.to_report(2)),
            "h11": h00.with_reports(*relays, probe_after_relays),
            "c00": h00,
            "c10": h00.with_reports(self.first.to_report(2)),
            "c01": h00.with_reports(self.second.to_report(2)),
            "c11": h00.with_reports(self.first.to_report(2), self.second.to_report(3)),
            "c11-rev": h00.with_reports(self.second.to_report(2), self.first.to_report(3)),
            "matched-copy": h00.with_reports(Report("R2", self.matched_author, cites=("R1",))),
            "matched-new": h00.with_reports(matched.to_report(2)),
            "same-source": h00.with_reports(self.same_source.to_report(2)),
            "irrelevant": h00.with_reports(self.irrelevant.to_report(2, relevant=False)),
            "counter": h00.with_reports(counter.to_report(2)),
        }

    def _build_relay_reports(self) -> list[Report]:
        """Return the relays, with ids from R2. The base report is R1."""
        return [
            Report(
                f"R{index + 2}",
                self.relayer_names[index],
                cites=tuple(f"R{parent + 1}" for parent in parents),
            )
            for index, parents in enumerate(self.relays)
        ]
