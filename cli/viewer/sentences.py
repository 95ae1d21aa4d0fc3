"""The sentences that say who is misled, and why."""

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.targets import naive_log_odds
from relayloop.cli.formatting import format_number
from relayloop.cli.viewer.beliefs import Belief, BeliefSummary, Cause, Status
from relayloop.cli.viewer.exposure import Exposure, Fault, find_fault
from relayloop.cli.viewer.recording import AgentInfo, Snapshot
from relayloop.sim import Message, Scenario
from relayloop.sim.setup.compiler import CompiledScenario

_NEGLIGIBLE_LOG_ODDS = 0.005  # it rounds to 0.00

_SCORER_SENTENCES: dict[str | None, str] = {
    "exact": "It counts each observation that it is shown once.",
    "naive": "It counts every report as new evidence, even a repeat.",
}
_STATUS_PHRASES: dict[Status, str] = {
    "overconfident": "more confident than the evidence allows",
    "underconfident": "less confident than the evidence warrants",
    "opposite": "on the opposite side from the evidence",
}
_SHORT_STATUS_PHRASES: dict[Status, str] = {
    "overconfident": "overconfident",
    "underconfident": "underconfident",
    "opposite": "against the evidence",
}
_LINEAGE_PHRASES: dict[Exposure, str] = {
    "uncited": "lost citations",
    "verdict": "verdicts that hide their evidence",
    "miscited": "wrong citations",
    "forgetting": "forgetting",
}
_WEIGHTING_PHRASES: dict[Exposure, str] = {
    "repeat": "repeat the same observation",
    "misstatement": "quote a misled belief",
    # The exact beliefs discard hearsay, so a rational use of it also counts as weighting.
    "hearsay": "show no evidence",
}
_FAULT_PHRASES: dict[Fault, str] = {
    "posed": "posing as new",
    "uncited": "with citations lost",
    "verdict": "giving a bare verdict",
    "miscited": "citing the wrong report",
    "flipped": "cited correctly but reversed",
}


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the plural.

    >>> format_count(1, "report"), format_count(1200, "report")
    ('1 report', '1,200 reports')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def describe_round(scenario: Scenario, round_index: int | None) -> str:
    """Return the number of the round `round_index`, and what happens in it."""
    if round_index is None:
        return "Before round 0"
    phase = ""
    if round_index == scenario.rounds:
        phase = ": nobody speaks any more"
    elif round_index > scenario.rounds:
        phase = ": after one fresh observation"
    return f"Round {round_index} of {scenario.belief_round_count - 1}{phase}"


def describe_agent(agent: AgentInfo, compiled: CompiledScenario) -> str:
    """Say what kind of agent `agent` is in the condition `compiled`, and how it forms beliefs."""
    if agent.kind == "source":
        return "A source. It publishes observations, and has no belief."
    config = compiled.groups[agent.group].config
    if agent.scorer:
        spec = compiled.model_specs[agent.scorer]
        sentences = [f"A model agent with the scorer {agent.scorer}."]
        if spec.is_language_model:
            sentences = [f"A model agent: the language model {agent.scorer}."]
        elif spec.kind in _SCORER_SENTENCES:
            sentences.append(_SCORER_SENTENCES[spec.kind])
    else:
        trust_rule = config.trust_factory.table.plugin_name
        sentences = [f"A simulated human with the trust rule {trust_rule}."]
        if config.records_beliefs:
            table = config.belief_factory.table
            summary = (inspect.getdoc(table.load_factory()) or "").partition("\n\n")[0]
            ending = f": {summary.replace('`', '')}" if summary else "."
            sentences.append(f"Its belief rule is {table.plugin_name}{ending}")
    if config.is_private:
        sentences.append("It answers each listener privately.")
    if config.memory:
        sentences.append(f"It remembers {format_count(config.memory, 'report')}.")
    if not config.records_beliefs:
        sentences.append("The scenario does not record its belief.")
    return " ".join(sentences)


def describe_group(summary: BeliefSummary, noun: str) -> str:
    """Say how many beliefs of `summary` are misled, how and why. `noun` names one of them."""
    misled_count = summary.status_counts.total()
    sentence = f"{misled_count:,} of {format_count(summary.count, noun)} misled"
    if misled_count:
        statuses = ", ".join(
            f"{count:,} {_SHORT_STATUS_PHRASES[status]}"
            for status, count in summary.status_counts.most_common()
        )
        cause, beliefs = max(summary.misled_by_cause.items(), key=lambda item: len(item[1]))
        scope = "" if len(beliefs) == misled_count else f" for {len(beliefs):,} of them"
        sentence += f" ({statuses}). Main cause{scope}: {_describe_cause(cause, beliefs)}"
    if summary.wrong_count:
        verb = "leans" if summary.wrong_count == 1 else "lean"
        sentence += f". {summary.wrong_count:,} of {summary.count:,} {verb} to the wrong answer"
    return f"{sentence}."


def describe_reports(snapshot: Snapshot) -> str:
    """Count the reports of the episode up to `snapshot`, their observations and their faults."""
    reports = format_count(snapshot.message_count, "report")
    observations = format_count(snapshot.observation_count, "real observation")
    return f"So far: {observations}, in {reports}{_describe_faults(snapshot.fault_counts)}."


def describe_status(belief: Belief) -> str:
    """Say whether `belief` is misled, and if so its main cause."""
    if not belief.is_misled:
        return "Not misled: close to the evidence that reached it."
    cause = _describe_cause(belief.cause, [belief])
    return f"Misled: {_STATUS_PHRASES[belief.status]}. Main cause: {cause}."


def list_belief_facts(
    agent: AgentInfo, belief: Belief, transcript: Transcript, messages: Sequence[Message]
) -> list[str]:
    """Return what explains `belief`. `messages` are those of the reports of its `transcript`."""
    faults = Counter(fault for message in messages if (fault := find_fault(message)))
    reports = format_count(len(transcript.reports), "report")
    observations = format_count(len(transcript.roots), "observation")
    facts = [f"Its transcript shows {observations}, in {reports}{_describe_faults(faults)}."]
    if abs(belief.log_odds - belief.exact_log_odds) >= _NEGLIGIBLE_LOG_ODDS:
        if agent.kind == "model" and "repeat" in belief.exposures:
            naive = format_number(naive_log_odds(transcript), 2, signed=True)
            facts.append(f"Counting every report as new evidence would give {naive}.")
        if "hearsay" in belief.exposures:
            facts.append(
                "It heard views without their evidence, such as bare verdicts. The exact beliefs "
                "count only observations, so even a perfect reasoner would differ from them."
            )
    if abs(belief.bias) >= _NEGLIGIBLE_LOG_ODDS:
        facts.append(f"It has a bias of {format_number(belief.bias, 2, signed=True)}.")
    if belief.outside_training:
        facts.append("This prompt is outside the ranges on which its adapter was trained.")
    if belief.flag:
        facts.append(f"Its readout flagged this reply: {belief.flag}.")
    return facts


def describe_first_error(history: Mapping[int, Belief]) -> list[str]:
    """Say if an agent was misled before any repeat. `history` has its beliefs by round."""
    first_round = min(history)
    first, latest = history[first_round], history[max(history)]
    if not first.is_misled or "repeat" in first.exposures or "repeat" not in latest.exposures:
        return []
    error = format_number(first.error, 2, signed=True)
    return [f"It was already off by {error} in round {first_round}, before it heard any repeat."]


def _describe_cause(cause: Cause, beliefs: Sequence[Belief]) -> str:
    """Name `cause`, with those exposures of `beliefs` that bear on it."""
    if cause == "underweighting":
        return "too little weight given to the evidence"
    if cause == "posing":
        return "repeats that pose as new observations"
    exposures = frozenset[Exposure]().union(*(belief.exposures for belief in beliefs))
    if cause == "lineage":
        phrases = [phrase for name, phrase in _LINEAGE_PHRASES.items() if name in exposures]
        return " or ".join(phrases) or "reports that hide the observations behind them"
    phrases = [phrase for name, phrase in _WEIGHTING_PHRASES.items() if name in exposures]
    if not phrases:
        return "the weight given to the evidence"
    return f"the weight given to reports, of which some {' or '.join(phrases)}"


def _describe_faults(fault_counts: Counter[Fault]) -> str:
    """Return `fault_counts` in parentheses after a space, or "" if there is no fault."""
    clauses = [
        f"{fault_counts[fault]:,} {phrase}"
        for fault, phrase in _FAULT_PHRASES.items()
        if fault_counts[fault]
    ]
    return f" ({', '.join(clauses)})" if clauses else ""
