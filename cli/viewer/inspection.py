"""The JSON form of one agent at one step: its belief curve, its transcript and its prompt."""

from collections.abc import Sequence
from itertools import islice
from statistics import fmean
from typing import Any, Literal

from relayloop.bench.evidence.provenance import count_root_mentions
from relayloop.bench.evidence.records import Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.render import render, render_report_text
from relayloop.cli.viewer.beliefs import Belief
from relayloop.cli.viewer.exposure import find_fault
from relayloop.cli.viewer.frames import list_episode_snapshots, serialize_trust
from relayloop.cli.viewer.recording import AgentInfo, Snapshot
from relayloop.cli.viewer.run import ViewerRun
from relayloop.cli.viewer.sentences import (
    describe_agent,
    describe_first_error,
    describe_status,
    list_belief_facts,
)
from relayloop.sim import Message

Tab = Literal["belief", "transcript", "prompt", "posts"]

PAGE_SIZE = 100
MAX_PROMPT_LENGTH = 100_000

_MAX_LISTED_OBSERVATIONS = 8


class AgentInspection:
    """One agent of `run` in `snapshot`, and for a private audience its answer to one listener.

    Parameters
    ----------
    name
        The agent. If it is not in `snapshot`, the one with the largest error is taken.
    listener
        The listener. If the agent did not answer it, the answer with the largest error is taken.
    """

    def __init__(
        self, run: ViewerRun, snapshot: Snapshot, name: str | None, listener: str | None
    ) -> None:
        self._run = run
        self._snapshot = snapshot
        self._recording = snapshot.recording
        self._is_default_agent = name not in snapshot.agents
        self._agent = snapshot.agents.get(name or "") or _select_default_agent(snapshot)
        self._beliefs = snapshot.beliefs.get(self._agent.name, [])
        self._belief = _find_belief(self._beliefs, listener) or max(
            self._beliefs, key=_get_error_size, default=None
        )

    def to_json(self, tab: Tab, page: int) -> dict[str, Any]:
        """Return the agent's description and edges, and the contents of `tab` at `page`."""
        snapshot = self._snapshot
        name = self._agent.name
        return {
            "name": name,
            "is_default": self._is_default_agent,
            "description": describe_agent(self._agent, self._run.compiled),
            "listener": self._belief.listener if self._belief else None,
            "listeners": [belief.listener for belief in self._beliefs if belief.listener],
            "advisers": [
                adviser
                for adviser, beliefs in snapshot.beliefs.items()
                if _find_belief(beliefs, name)
            ],
            "edges": [
                (*edge, serialize_trust(trust))
                for edge, trust in zip(snapshot.edges, snapshot.trust.tolist(), strict=True)
                if name in edge
            ],
            "has_belief": self._belief is not None,
            **self._build_tab(tab, page),
        }

    def _build_tab(self, tab: Tab, page: int) -> dict[str, Any]:
        belief = self._belief
        if belief is None or tab == "posts":
            return {"tab": "posts", **self._build_posts(page)}
        transcript = self._recording.build_transcript(self._agent, belief)
        if tab == "prompt":
            return {"tab": tab, **self._build_prompt(transcript)}
        if tab == "transcript":
            return {"tab": tab, **self._build_transcript(transcript, page)}
        return {"tab": tab, **self._build_explanation(belief, transcript)}

    def _build_explanation(self, belief: Belief, transcript: Transcript) -> dict[str, Any]:
        messages_by_id = self._recording.messages
        # A custom transcript may hold reports that no agent published.
        messages = [
            messages_by_id[report.id]
            for report in transcript.reports
            if report.id in messages_by_id
        ]
        history = {
            round_index: earlier
            for round_index, snapshot in enumerate(list_episode_snapshots(self._snapshot))
            if (
                earlier := _find_belief(snapshot.beliefs.get(self._agent.name, []), belief.listener)
            )
        }
        facts = list_belief_facts(self._agent, belief, transcript, messages)
        return {
            "status": describe_status(belief),
            "is_misled": belief.is_misled,
            "facts": facts + describe_first_error(history),
            "curve": [_serialize_belief(*item) for item in history.items()],
            **self._count_observations(messages),
        }

    def _count_observations(self, messages: Sequence[Message]) -> dict[str, Any]:
        """Return the true observations that most of `messages` carry, each with their number."""
        roots = self._recording.ledger.true.roots
        counts = count_root_mentions(message.true_root_mask for message in messages)
        posed_counts = count_root_mentions(
            message.true_root_mask for message in messages if find_fault(message) == "posed"
        )
        observations = [
            {
                "source": roots[index].source,
                "agent": self._recording.messages[roots[index].report].speaker,
                "outcome": roots[index].outcome,
                "report_count": count,
                "posed_count": posed_counts[index],
            }
            for index, count in counts.most_common(_MAX_LISTED_OBSERVATIONS)
        ]
        return {"observations": observations, "observation_count": len(counts)}

    def _build_transcript(self, transcript: Transcript, page: int) -> dict[str, Any]:
        """Return one `page` of reports, numbered as in the prompt."""
        numbers = {report.id: number for number, report in enumerate(transcript.reports, start=1)}
        reports, pagination = _select_page(transcript.reports, page)
        rows = []
        for report in reports:
            row = self._serialize_report(report, render_report_text(report, transcript.provenance))
            message = self._recording.messages.get(report.id)
            true_cites = message.true_report.cites if message and row["fault"] else ()
            row["number"] = numbers[report.id]
            row["cites"] = [numbers[parent] for parent in report.cites]
            row["true_cites"] = [numbers[parent] for parent in true_cites if parent in numbers]
            rows.append(row)
        return {"reports": rows, **pagination}

    def _build_posts(self, page: int) -> dict[str, Any]:
        """Return one `page` of the agent's own reports, without answers to other listeners."""
        listener = self._belief.listener if self._belief else None
        messages = islice(self._recording.messages.values(), self._snapshot.message_count)
        posts = [
            message.report
            for message in messages
            if message.speaker == self._agent.name and message.listener in (None, listener)
        ]
        reports, pagination = _select_page(posts, page)
        provenance = self._recording.ledger.seen
        rows = [
            self._serialize_report(report, render_report_text(report, provenance))
            for report in reports
        ]
        return {"reports": rows, **pagination}

    def _serialize_report(self, report: Report, text: str) -> dict[str, Any]:
        row = {"author": report.author, "text": text, "is_observation": bool(report.observed)}
        message = self._recording.messages.get(report.id)
        if message is None:
            return row | {"fault": None}
        return row | {
            "is_observation": bool(message.true_report.observed),
            "fault": find_fault(message),
            "agent": message.speaker,
            "listener": message.listener,
            "round": message.round,
        }

    def _build_prompt(self, transcript: Transcript) -> dict[str, Any]:
        scorer = self._agent.scorer
        spec = self._run.compiled.model_specs[scorer] if scorer else None
        if scorer and spec and spec.is_language_model:
            prompts = spec.readout_class.build_prompts(transcript, self._run.labels[scorer])
            note = "The prompt behind this belief, without the model's chat template."
        else:
            prompts = [render(transcript)]
            note = "This agent is sent no prompt. This is its transcript in the paper's wording."
        text = "\n\n".join(prompts)
        if len(text) > MAX_PROMPT_LENGTH:
            half_length = MAX_PROMPT_LENGTH // 2
            omission = f"[{len(text) - MAX_PROMPT_LENGTH:,} characters are not shown]"
            text = f"{text[:half_length]}\n\n{omission}\n\n{text[-half_length:]}"
        return {"note": note, "prompt": text}


def _select_default_agent(snapshot: Snapshot) -> AgentInfo:
    """Return the agent with the largest mean error, or the first agent if none has a belief."""
    mean_errors = {
        name: fmean(map(_get_error_size, beliefs)) for name, beliefs in snapshot.beliefs.items()
    }
    return max(snapshot.agents.values(), key=lambda agent: mean_errors.get(agent.name, -1))


def _get_error_size(belief: Belief) -> float:
    return abs(belief.error)


def _find_belief(beliefs: Sequence[Belief], listener: str | None) -> Belief | None:
    return next((belief for belief in beliefs if belief.listener == listener), None)


def _serialize_belief(round_index: int, belief: Belief) -> dict[str, float]:
    return {
        "round": round_index,
        "belief": belief.log_odds,
        "exact": belief.exact_log_odds,
        "reached": belief.reached_log_odds,
        "world": belief.world_log_odds,
    }


def _select_page(reports: Sequence[Report], page: int) -> tuple[Sequence[Report], dict[str, int]]:
    """Return the `reports` on `page`, or on the last page if there are fewer, and its position."""
    page = min(page, max(len(reports) - 1, 0) // PAGE_SIZE)
    start = page * PAGE_SIZE
    pagination = {"page": page, "start": start, "report_count": len(reports)}
    return reports[start : start + PAGE_SIZE], pagination
