"""Everything that the result tables keep of an episode."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from relayloop.bench.evidence.records import EvidenceContext
from relayloop.sim.message import Message
from relayloop.sim.run_log import AgentRow, BeliefRow, TrustColumns


@dataclass(frozen=True, slots=True)
class RoundRecord:
    """The logs of some consecutive rounds of one episode. Those of cohorts are Arrow tables."""

    episode: int
    messages: list[Message] | pa.Table = field(default_factory=list)
    beliefs: list[BeliefRow] | pa.Table = field(default_factory=list)
    trust: TrustColumns | pa.Table = field(default_factory=TrustColumns)


@dataclass(frozen=True, slots=True, kw_only=True)
class EpisodeRecord(RoundRecord):
    """A finished episode's world and endpoints, with all logs that were not released earlier."""

    context: EvidenceContext
    truth: bool
    agents: list[AgentRow]
    endpoints: dict[str, Any]
    """Its row of the `runs` table."""
    group_endpoints: list[dict[str, Any]]
    """Its rows of the `group_runs` table."""
