"""The JSON form of one step of a run: its network, its beliefs and their history."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from relayloop.cli.viewer.beliefs import MISLED_ERROR
from relayloop.cli.viewer.layout import MAX_RING_SIZE
from relayloop.cli.viewer.recording import Snapshot
from relayloop.cli.viewer.run import ViewerRun
from relayloop.cli.viewer.sentences import describe_group, describe_reports, describe_round

MAX_DRAWN_EDGES = 3000
"""A denser network is drawn with the edges of the selected agent only."""


def build_frame(run: ViewerRun, step: int) -> dict[str, Any]:
    """Return everything that the page draws for the simulated `step`, but the selected agent."""
    snapshot = run.snapshots[step]
    recording = snapshot.recording
    scenario = run.compiled.scenario
    return {
        "step": step,
        "step_count": scenario.step_count,
        "round": snapshot.round,
        "round_count": scenario.belief_round_count,
        "round_label": describe_round(scenario, snapshot.round),
        "episode": recording.episode,
        "episode_count": scenario.episodes,
        "world_count": run.world_count,
        "error": run.error_message if step == run.last_step else "",
        "question": recording.context.question,
        "truth": recording.truth,
        "misled_error": MISLED_ERROR,
        "reports": describe_reports(snapshot),
        "groups": _build_groups(snapshot),
        "network": _build_network(run, snapshot),
        "points": _build_points(snapshot),
        "history": _build_history(run, snapshot),
    }


def serialize_trust(trust: float) -> float | None:
    """Return `trust` for JSON, which has no NaN."""
    return None if math.isnan(trust) else round(trust, 4)


def list_episode_snapshots(snapshot: Snapshot) -> list[Snapshot]:
    """Return the snapshots of the episode of `snapshot`, from round 0 up to it."""
    if snapshot.round is None:
        return []
    return snapshot.recording.snapshots[: snapshot.round + 1]


def _build_groups(snapshot: Snapshot) -> list[dict[str, Any]]:
    private_labels = {
        agent.group_label
        for name, agent in snapshot.agents.items()
        if any(belief.listener for belief in snapshot.beliefs.get(name, ()))
    }
    groups = []
    for label, summary in snapshot.group_summaries.items():
        noun = "private answer" if label in private_labels else "agent"
        groups.append(
            {
                "label": label,
                "sentence": describe_group(summary, noun),
                "misled_count": summary.status_counts.total(),
            }
        )
    return groups


def _build_network(run: ViewerRun, snapshot: Snapshot) -> dict[str, Any]:
    layout = run.get_layout(snapshot)
    nodes = []
    for name, agent in snapshot.agents.items():
        x, y = layout.positions[name]
        node: dict[str, Any] = {"name": name, "kind": agent.kind, "x": x, "y": y}
        if beliefs := snapshot.beliefs.get(name):
            node["log_odds"] = fmean(belief.log_odds for belief in beliefs)
            node["error"] = fmean(abs(belief.error) for belief in beliefs)
            node["gap"] = fmean(abs(belief.log_odds - belief.world_log_odds) for belief in beliefs)
            node["belief_count"] = len(beliefs)
        nodes.append(node)
    edges = []
    if len(snapshot.edges) <= MAX_DRAWN_EDGES:
        trust_values = map(serialize_trust, snapshot.trust.tolist())
        edges = [(*edge, trust) for edge, trust in zip(snapshot.edges, trust_values, strict=True)]
    return {
        "nodes": nodes,
        "edges": edges,
        "edge_count": len(snapshot.edges),
        "spacing": layout.spacing,
        "hub": layout.hub,
        "is_ring": len(nodes) <= MAX_RING_SIZE,
    }


def _build_points(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Return each belief of `snapshot` beside its own reference."""
    return [
        {
            "agent": name,
            "listener": belief.listener,
            "group": agent.group_label,
            "log_odds": belief.log_odds,
            "reference": belief.reached_log_odds,
        }
        for name, agent in snapshot.agents.items()
        for belief in snapshot.beliefs.get(name, ())
    ]


def _build_history(run: ViewerRun, snapshot: Snapshot) -> dict[str, Any]:
    """Return the mean error and trust by round, and by episode as of each one's latest round."""
    rounds = list_episode_snapshots(snapshot)
    earlier_episodes = run.episodes[: snapshot.recording.episode]
    episodes = [recording.snapshots[-1] for recording in earlier_episodes] + rounds[-1:]
    return {
        period: {
            "error": _collect_series(snapshots, _get_mean_errors),
            "trust": _collect_series(snapshots, lambda snapshot: snapshot.mean_trust),
        }
        for period, snapshots in (("round", rounds), ("episode", episodes))
    }


def _get_mean_errors(snapshot: Snapshot) -> dict[str, float]:
    return {label: summary.mean_error for label, summary in snapshot.group_summaries.items()}


def _collect_series(
    snapshots: Sequence[Snapshot], get_values: Callable[[Snapshot], Mapping[str, float]]
) -> list[dict[str, Any]]:
    """Return one series for each label of `get_values`, with the snapshots' indices as x."""
    points = defaultdict(list)
    for index, snapshot in enumerate(snapshots):
        for label, value in get_values(snapshot).items():
            points[label].append((index, value))
    return [{"label": label, "points": values} for label, values in points.items()]
