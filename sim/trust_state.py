"""One human's trust in each speaker, and the rules that update it."""

from collections.abc import Callable
from numbers import Integral

from relayloop.common.errors import InputError
from relayloop.sim.rules.relay import RelayRule
from relayloop.sim.rules.trust import Encounter, TrustRule
from relayloop.sim.run_log import RunLog

_RANGE_TOLERANCE = 1e-12


class TrustState:
    """Holds trust values privately, so that run deduplication can tell whether one was read.

    Parameters
    ----------
    initial_trust
        The trust in each speaker before the first encounter.
    create_trust_rule
        Returns a new instance of the trust rule. Each speaker gets one.
    relay_rule
        The human's instance of the relay rule, or None if it does not relay.
    log
        The log in which `get_trust` sets `trust_was_read`.
    """

    def __init__(
        self,
        initial_trust: float,
        create_trust_rule: Callable[[], TrustRule],
        relay_rule: RelayRule | None,
        log: RunLog,
    ) -> None:
        self.initial_trust = initial_trust
        self._create_trust_rule = create_trust_rule
        self._rule_by_speaker: dict[str, TrustRule] = {}
        self._relay_rule = relay_rule
        self._log = log
        self._trust_by_speaker: dict[str, float] = {}

    def get_trust(self, speaker: str) -> float:
        """Return the current trust in `speaker`, and record that trust was read."""
        self._log.trust_was_read = True
        return self._trust_by_speaker.get(speaker, self.initial_trust)

    def update_trust(self, encounter: Encounter) -> float:
        """Apply the trust rule to one `encounter`, and return the new trust."""
        speaker = encounter.speaker
        trust_rule = self._rule_by_speaker.get(speaker)
        if trust_rule is None:
            trust_rule = self._rule_by_speaker[speaker] = self._create_trust_rule()
        previous_trust = self._trust_by_speaker.get(speaker, self.initial_trust)
        trust = self._trust_by_speaker[speaker] = trust_rule(previous_trust, encounter)
        return trust

    def apply_rules(self, encounter: Encounter) -> tuple[float, int]:
        """Update the trust for one `encounter`, and return it with the number of relays.

        Raises
        ------
        InputError
            If a rule returns a value outside its range.
        """
        trust = self.update_trust(encounter)
        if not -_RANGE_TOLERANCE <= trust <= 1 + _RANGE_TOLERANCE:
            raise InputError(f"the trust rule must return a value from 0 to 1, got {trust!r}")
        if self._relay_rule is None or encounter.is_feedback:
            return trust, 0
        relay_count = self._relay_rule(trust, encounter)
        if not isinstance(relay_count, (int, Integral)) or relay_count < 0:
            raise InputError(f"the relay rule must return a whole number, got {relay_count!r}")
        return trust, relay_count
