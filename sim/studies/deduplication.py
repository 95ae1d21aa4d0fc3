"""Run deduplication: simulate one run, and reuse its rows for runs that differ only in trust.

If a run and its endpoints never read a trust value, trust has affected it only through relay
counts. Another run with the same deduplication key then replays its encounters with its own trust
and relay rules. If every relay count matches, the two runs are equal except for their trust values.
"""

import json
from dataclasses import dataclass
from typing import NamedTuple

from relayloop.sim.run_log import EncounterRecord, RunLog
from relayloop.sim.run_rng import RunRng
from relayloop.sim.scenario.design import LABEL_KEY
from relayloop.sim.setup.compiler import CompiledScenario
from relayloop.sim.trust_state import TrustState

_UNUSED_LOG = RunLog()  # a replay never calls `get_trust`, so nothing writes to it


@dataclass(frozen=True)
class ReferenceRun:
    """A simulated run that did not read trust."""

    encounters: list[EncounterRecord]
    rng: RunRng


class Divergence(NamedTuple):
    """The first encounter at which a replay's relay count differs from its reference run's."""

    encounter_index: int
    relay_count: int


def get_deduplication_key(compiled: CompiledScenario) -> str | None:
    """Return a string that is equal for conditions that differ only in their trust tables.

    It is None if `compiled` has user code, whose dependence on trust cannot be observed.
    """
    if compiled.has_user_code:
        return None
    ignored_keys = {LABEL_KEY: True, "trust": True, "cast": {"__all__": {"trust"}}}
    return json.dumps(compiled.to_explicit_table(exclude=ignored_keys), sort_keys=True)


class TrustReplay:
    """The trust of one run of `compiled`, computed from the encounters of reference runs."""

    def __init__(self, compiled: CompiledScenario) -> None:
        self.trust_values: list[float] = []
        """The trust after each encounter that has been replayed."""
        self._groups = compiled.groups
        self._states: dict[str, TrustState] = {}

    def find_divergence(self, reference: ReferenceRun) -> Divergence | None:
        """Continue along `reference`, whose relay counts so far equal this replay's.

        Returns None if all remaining relay counts match.
        """
        for record in reference.encounters[len(self.trust_values) :]:
            listener = record.encounter.listener
            state = self._states.get(listener)
            if state is None:
                group = self._groups[record.group].config
                state = group.create_trust_state(listener, reference.rng, _UNUSED_LOG)
                self._states[listener] = state
            encounter = record.encounter.copy_with_initial_trust(state.initial_trust)
            trust, relay_count = state.apply_rules(encounter)
            self.trust_values.append(trust)
            if relay_count != record.relay_count:
                return Divergence(len(self.trust_values) - 1, relay_count)
        return None
