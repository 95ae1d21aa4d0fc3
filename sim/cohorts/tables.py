"""Convert the arrays of one round to the rows of the result tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from relayloop.bench.evidence.records import OUTCOME_NAMES
from relayloop.bench.targets import sigmoid
from relayloop.sim.agents.reporting import ReportingAgent
from relayloop.sim.cohorts.arrays import Indices, map_members
from relayloop.sim.cohorts.messages import MessageColumns
from relayloop.sim.message_log import REPORT_ID_PREFIX, MessageLog

RaggedArray = tuple[Indices, NDArray[Any]]
"""The offset of each agent's list and of the end, and the lists' concatenated values."""


class RoundTables:
    """Builds the columns that have values. The others are null in the stored tables.

    `agents` are all agents, and `human_positions` are those of the humans among them.
    """

    def __init__(
        self, agents: Sequence[ReportingAgent], human_positions: Indices, ledger: MessageLog
    ) -> None:
        self._ledger = ledger
        self._human_positions = human_positions
        self._names = pa.array([agent.name for agent in agents])
        self._authors = pa.array([agent.config.authors[0] for agent in agents])
        self._human_names = self._names.take(human_positions)

    def build_beliefs(self, columns: dict[str, Any], added_reports: RaggedArray) -> pa.Table:
        """Return the rows of `beliefs` and `transcripts`. `columns` has each human's values."""
        ledger = self._ledger
        row_count = len(self._human_names)
        offsets, indices = added_reports
        return pa.table(
            {
                "round": np.full(row_count, ledger.round),
                "agent": self._human_names,
                "world_log_odds": np.full(row_count, ledger.world_log_odds),
                "published": np.full(row_count, ledger.message_count),
                "added_reports": pa.ListArray.from_arrays(offsets, indices.astype(np.int32)),
                **columns,
            }
        )

    def build_trust(self, speakers: RaggedArray, trust: NDArray[np.float64]) -> pa.Table:
        """Return the rows of `trust`, for each human's list of the positions of its `speakers`."""
        offsets, positions = speakers
        return pa.table(
            {
                "round": np.full(len(trust), self._ledger.round),
                "agent": self._names.take(np.repeat(self._human_positions, np.diff(offsets))),
                "toward": self._names.take(positions),
                "trust": trust,
                "relays": np.zeros(len(trust), np.int64),
            }
        )

    def build_reports(
        self, messages: MessageColumns, citations: RaggedArray, outcomes: dict[int, bool]
    ) -> pa.Table:
        """Return the rows of `reports` for the belief reports `messages`.

        `citations` has the indices that each human cites, and `outcomes` has the stated outcomes,
        by position.
        """
        positions = np.flatnonzero(messages.indices >= 0)
        row_count = len(positions)
        indices = messages.indices[positions]
        offsets, cited_indices = citations
        # A silent human cites nothing, so removing its offset leaves the other lists intact.
        offsets = offsets[np.append(messages.indices[self._human_positions] >= 0, True)]
        first_index = cited_indices.min(initial=indices[0])
        numbers = pa.array(np.arange(first_index, indices[-1] + 1) + 1).cast(pa.string())
        report_ids = pc.binary_join_element_wise(REPORT_ID_PREFIX, numbers, "")
        cites = pa.ListArray.from_arrays(offsets, report_ids.take(cited_indices - first_index))
        authors = self._authors.take(positions)
        states = np.full(len(messages.indices), None)
        states[list(outcomes)] = [OUTCOME_NAMES[outcome] for outcome in outcomes.values()]
        no_observations = np.zeros(row_count + 1, np.int32), pa.array([], pa.string())
        return pa.table(
            {
                "round": np.full(row_count, self._ledger.round),
                "turn": np.full(row_count, self._ledger.turn),
                "agent": self._names.take(positions),
                "id": report_ids.take(indices - first_index),
                "author": authors,
                "cites": cites,
                "observed": pa.ListArray.from_arrays(*no_observations),
                "relevant": np.ones(row_count, bool),
                "states": pa.array(states[positions], pa.string()),
                "score": map_members(row_count, sigmoid, messages.log_odds[positions]),
                "true_author": authors,
                "true_cites": cites,
                "posed": np.zeros(row_count, bool),
            }
        )
