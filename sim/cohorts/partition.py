"""Divide the humans of a run into cohorts, whose members receive messages in the same pattern."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayloop.sim.agents.human import HumanAgent
from relayloop.sim.agents.reporting import ReportingAgent
from relayloop.sim.cohorts.arrays import Indices
from relayloop.sim.message import MessageKind
from relayloop.sim.router import MessageRouter


class Slot(NamedTuple):
    """The n-th speaker of each member of a cohort, in the order of delivery."""

    kind: MessageKind
    """That of their messages."""
    positions: Indices
    """Those speakers' positions among all agents."""
    edge_weights: NDArray[np.float64]


class CohortLayout(NamedTuple):
    """Humans of one group whose n-th speakers all publish in the same phases, for every n."""

    members: list[HumanAgent]
    positions: Indices
    """The members' positions among all agents."""
    slots: list[Slot]


def partition_humans(
    agents: Sequence[ReportingAgent],
    router: MessageRouter,
    get_delivery_rank: Callable[[str], float],
) -> list[CohortLayout]:
    """Return the cohorts of the humans among `agents`, in the network of `router`."""
    position_by_name = {agent.name: position for position, agent in enumerate(agents)}
    # A human speaks in every round, which the empty tuple stands for.
    schedules: dict[str, tuple[int, ...]] = {}
    for agent in agents:
        group = agent.config.group
        if group.speech_mode == "belief":
            schedules[agent.name] = ()
        elif group.kind == "source" and group.observation_rounds:
            schedules[agent.name] = tuple(group.observation_rounds)
    sort_keys = {
        name: (bool(rounds), get_delivery_rank(name)) for name, rounds in schedules.items()
    }

    speakers_by_pattern: dict[object, dict[HumanAgent, list[str]]] = defaultdict(dict)
    for agent in agents:
        if isinstance(agent, HumanAgent):
            speakers = [name for name in router.list_speakers(agent.name) if name in schedules]
            speakers.sort(key=sort_keys.__getitem__)
            pattern = agent.config.group.name, *map(schedules.__getitem__, speakers)
            speakers_by_pattern[pattern][agent] = speakers

    layouts = []
    for speakers_by_member in speakers_by_pattern.values():
        names = [member.name for member in speakers_by_member]
        slots = [
            Slot(
                "observation" if schedules[slot_speakers[0]] else "belief",
                np.array([position_by_name[name] for name in slot_speakers]),
                np.array(list(map(router.get_edge_weight, slot_speakers, names)), dtype=float),
            )
            for slot_speakers in zip(*speakers_by_member.values(), strict=True)
        ]
        positions = np.array([position_by_name[name] for name in names])
        layouts.append(CohortLayout(list(speakers_by_member), positions, slots))
    return layouts


def compute_mean_cohort_size(layouts: Sequence[CohortLayout]) -> float:
    """Return the mean length of the arrays in a turn, in which each slot has its own."""
    sizes = [len(layout.members) for layout in layouts]
    return float(np.average(sizes, weights=[1 + len(layout.slots) for layout in layouts]))
