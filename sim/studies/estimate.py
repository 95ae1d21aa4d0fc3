"""The cost of a study, and the problems that can be detected before it starts."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.resources import get_memory_limit_bytes
from relayloop.models.adapters.card import find_adapter
from relayloop.models.local.context import read_context_length
from relayloop.models.rules import RULE_SCORERS
from relayloop.sim.agents.human import HumanAgent
from relayloop.sim.lockstep import lockstep
from relayloop.sim.model import FeedbackModel
from relayloop.sim.rules.trust import OUTCOME_RULES
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup.compiler import CompiledScenario
from relayloop.sim.setup.episode_setup import EpisodeSetup
from relayloop.sim.studies.limits import check_limits, iter_limit_warnings
from relayloop.sim.studies.study import Condition, Study

# Typical of the benchmark's prompts.
_HEADER_TOKEN_COUNT = 140
_TOKENS_PER_REPORT = 44

_SLOW_REPORT_READ_COUNT = 10**9
_MAX_TRIAL_FAMILIES = 32
_MAX_TRIAL_EDGES = 500_000


@dataclass(frozen=True)
class Estimate:
    """The cost of a study. `agents`, `reports` and `memory_bytes` bound its largest run."""

    conditions: int
    runs: int
    agents: int
    reports: int
    memory_bytes: int
    scores: int
    """The requests to language models, to score or to rewrite, before equal ones are merged."""
    warnings: list[str]
    network_description: list[str]
    """Lines that state how each network file or `edges` list was understood."""


def estimate(study: Study, *, is_remote: bool = False) -> Estimate:
    """Estimate the cost of a study without running it.

    Parameters
    ----------
    study
        The result of `load_study`.
    is_remote
        Whether other machines will run it, so that this one's memory is no limit.

    Returns
    -------
    Estimate
        Counts, and warnings about limits that a run may exceed.

    Raises
    ------
    InputError
        If a condition must exceed a limit or needs far more memory than this machine has, or if
        the study has replicates and nothing in it is random.
    """
    conditions = study.conditions
    memory_limit_bytes = math.inf if is_remote else get_memory_limit_bytes()
    for condition in conditions:
        check_limits(condition, memory_limit_bytes)
    _check_adapters_exist(study)
    warnings = [
        warning
        for condition in conditions
        for warning in _iter_warnings(condition, memory_limit_bytes)
    ]
    score_count = sum(
        condition.run_count * request_count
        for condition in conditions
        for name, request_count in _count_requests(condition).items()
        if condition.compiled.model_specs[name].is_language_model
    )
    score_count += sum(map(_count_model_rewrites, conditions))
    warnings += _check_replicates_differ(study)
    return Estimate(
        conditions=len(conditions),
        runs=study.run_count,
        agents=max(len(condition.compiled.agent_names) for condition in conditions),
        reports=max(condition.run_size.report_count for condition in conditions),
        memory_bytes=max(condition.run_size.memory_bytes for condition in conditions),
        scores=score_count,
        warnings=list(dict.fromkeys(warnings)),
        network_description=_describe_networks(study),
    )


def _check_adapters_exist(study: Study) -> None:
    adapters = {
        spec.adapter: name
        for condition in study.conditions
        for name, spec in condition.compiled.model_specs.items()
        if spec.is_local and spec.adapter
    }
    for adapter, name in adapters.items():
        with prefix_errors(f"models.{name}"):
            find_adapter(adapter)


def _describe_networks(study: Study) -> list[str]:
    """Return each distinct description. Estimating `run_size` has generated the networks."""
    descriptions = (tuple(other.compiled.network.description) for other in study.conditions)
    return list(chain.from_iterable(dict.fromkeys(descriptions)))


def _iter_warnings(condition: Condition, memory_limit_bytes: float) -> Iterator[str]:
    scenario = condition.scenario
    size = condition.run_size
    yield from _iter_inert_key_warnings(condition.compiled)
    yield from iter_limit_warnings(condition, memory_limit_bytes)
    token_count = _HEADER_TOKEN_COUNT + _TOKENS_PER_REPORT * size.report_count
    for name, request_count in _count_requests(condition).items():
        spec = condition.compiled.model_specs[name]
        is_indexed = spec.kind == "naive" and _indexes_ancestors(condition.compiled)
        reads_all_reports = spec.kind not in ("exact", "scaled") and not is_indexed
        if reads_all_reports and request_count * size.report_count > _SLOW_REPORT_READ_COUNT:
            yield f"each agent on {name!r} may read the whole graph each round, which will be slow"
        if spec.is_local and spec.readout_class.uses_transcript_prompt:
            with prefix_errors(f"models.{name}"):
                context_length = read_context_length(str(spec.name), spec.revision)
            if context_length and token_count > context_length and not scenario.remedy.collapse:
                yield (
                    f"prompts for {name!r} may reach {token_count:,} tokens, and its context is "
                    f"{context_length:,}; use fewer rounds or agents, or set remedy.collapse"
                )


def _indexes_ancestors(compiled: CompiledScenario) -> bool:
    """Return whether every model agent's transcript has the index of `unordered_transcript`."""
    return not compiled.scenario.remedy.collapse and all(
        group.config.speech_mode == "belief" and not group.config.is_private
        for group in compiled.groups.values()
        if group.scorer_counts
    )


def _count_requests(condition: Condition) -> Counter[str]:
    """Return the number of score requests in one run, by scorer name."""
    scenario = condition.scenario
    request_counts = Counter[str]()
    for group in condition.compiled.groups.values():
        episode_request_count = (
            condition.run_size.belief_counts[group.name] * scenario.belief_round_count
        )
        switch = group.table.switch
        episode_count = switch.episode if switch else scenario.episodes
        for name, member_count in group.scorer_counts.items():
            total = episode_count * episode_request_count * member_count
            request_counts[name] += total // max(len(group.member_names), 1)
        if switch:
            request_counts[switch.model] += (
                scenario.episodes - episode_count
            ) * episode_request_count
    return request_counts


def _count_model_rewrites(condition: Condition) -> int:
    """Return an upper bound on the relays that language models write in all runs of `condition`."""
    wording = condition.compiled.wording
    relay_count = sum(
        count
        for group, count in condition.run_size.relay_counts.items()
        if wording.rewriter_names[group] in wording.model_specs
    )
    return relay_count * condition.scenario.episodes * condition.run_count


def _iter_inert_key_warnings(compiled: CompiledScenario) -> Iterator[str]:
    scenario = compiled.scenario
    if scenario.episodes > 1:
        return
    for group in compiled.groups.values():
        trust_rule = group.config.trust_factory.table.plugin_name
        has_trust = issubclass(group.agent_class, HumanAgent)
        if has_trust and trust_rule in OUTCOME_RULES and scenario.world.reveal is None:
            yield (
                f"the trust rule {trust_rule!r} learns between episodes, so with episodes = 1 it "
                "equals 'fixed'; set episodes"
            )
        if not group.config.learning_factory.is_default:
            yield f"cast.{group.name}.learning has no effect with episodes = 1; set episodes"


def _check_replicates_differ(study: Study) -> list[str]:
    """Raise `InputError` if no replicated run is random. Return a warning if that is unknown."""
    replicated = [condition for condition in study.conditions if condition.scenario.replicates > 1]
    if not replicated or any(_has_random_setup(condition.compiled) for condition in replicated):
        return []
    small = [other for other in replicated if other.run_size.edge_count <= _MAX_TRIAL_EDGES]
    if any(_uses_randomness(condition.compiled) for condition in small):
        return []
    if len(small) < len(replicated):
        return [
            "replicates: the network is too large for a trial run; if nothing in the scenario "
            "is random, its replicates are equal"
        ]
    raise InputError(
        "replicates: nothing in this scenario is random, so its replicates could not differ; "
        "remove the key, or raise world.count for more families"
    )


def _has_random_setup(compiled: CompiledScenario) -> bool:
    """Return whether a run is known to be random before its first round."""
    if any(spec.is_user_defined for spec in compiled.model_specs.values()):
        return True  # a user's scorer may be random
    rng = RunRng(seed=0, family_id=None, replicate=0)
    EpisodeSetup(compiled, family_index=0, episode=0, run_rng=rng)
    return rng.was_used


def _uses_randomness(compiled: CompiledScenario) -> bool:
    """Simulate some runs with the exact scorer, and return whether any draws a random number."""
    scorers = dict.fromkeys(compiled.model_specs, RULE_SCORERS["exact"])
    for family in range(min(compiled.scenario.world.family_count, _MAX_TRIAL_FAMILIES)):
        model = FeedbackModel(compiled, family, replicate=0, scorers=scorers, collect_data=False)
        initial_state = _get_mesa_rng_state(model)
        while model.running and not model.run_rng.was_used:
            lockstep([model], lambda model, error: None)  # the study itself records failures
        model.stop_run()
        if model.run_rng.was_used or _get_mesa_rng_state(model) != initial_state:
            return True
    return False


def _get_mesa_rng_state(model: FeedbackModel) -> object:
    return model.random.getstate(), model.rng.bit_generator.state
