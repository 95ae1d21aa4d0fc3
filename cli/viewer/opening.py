"""Choose the condition, the world and the round that the viewer shows first."""

from itertools import islice
from typing import NamedTuple

from relayloop.cli.viewer.run import ViewerRun
from relayloop.models.loading import load_scorers
from relayloop.models.spec import ModelSpec
from relayloop.sim import Study, load_study
from relayloop.sim.scenario.plugin_tables import RelayTable
from relayloop.sim.setup.compiled_wording import COPY
from relayloop.sim.setup.compiler import CompiledScenario

_MAX_WORLDS = 8
_MAX_TRIAL_RUNS = 200
_MAX_TRIAL_SIZE = 200_000  # agents, edges and reports, summed over all simulated rounds


class Opening(NamedTuple):
    """The result of `choose_opening`."""

    condition_index: int
    world_index: int
    step: int


def choose_opening(study: Study) -> Opening:
    """Return the first round in which an agent is misled, found by trial runs of one episode.

    Trials run no language model and no user's code, which may be slow or billed. A condition with
    a language model is tried with rules in its place, and is opened before its first round.
    """
    indices = _rank_conditions(study)
    default = Opening(indices[0], world_index=0, step=0)
    if study.conditions[indices[0]].compiled.has_user_code:
        return default
    trials = (
        (index, world_index)
        for index in indices
        if not study.conditions[index].compiled.has_user_code
        for world_index in range(min(_MAX_WORLDS, study.conditions[index].run_count))
    )
    remaining_size = _MAX_TRIAL_SIZE
    for index, world_index in islice(trials, _MAX_TRIAL_RUNS):
        compiled = study.conditions[index].compiled
        run = _run_trial(compiled, world_index, remaining_size)
        if run.snapshots[-1].has_misled_agent:
            return Opening(
                index, world_index, 0 if _has_language_model(compiled) else run.last_step
            )
        remaining_size -= _measure_run(run)
        if remaining_size <= 0:
            break
    return default


def _rank_conditions(study: Study) -> list[int]:
    """Return the indices of all conditions: the headline's pair, and then the cheapest to open.

    Ties are in reverse order, since a control usually comes first.
    """

    def get_sort_key(index: int) -> tuple[bool, bool, int]:
        compiled = study.conditions[index].compiled
        return compiled.has_user_code, _has_language_model(compiled), -index

    pair = [study.headline.condition, study.headline.baseline] if study.headline else []
    others = sorted(range(len(study.conditions)), key=get_sort_key)
    return list(dict.fromkeys([*pair, *others]))


def _has_language_model(compiled: CompiledScenario) -> bool:
    return any(spec.is_language_model for spec in compiled.model_specs.values())


def _replace_rewriters(compiled: CompiledScenario) -> CompiledScenario:
    """Return `compiled`, with each rewritten relay copied instead."""
    overrides = {
        f"{key}.rewrite": COPY
        for key, table in compiled.scenario.iter_plugin_tables()
        if isinstance(table, RelayTable) and table.rewrite
    }
    if not overrides:
        return compiled
    return load_study(compiled.scenario, overrides).conditions[0].compiled


def _run_trial(compiled: CompiledScenario, world_index: int, max_size: int) -> ViewerRun:
    """Simulate until an agent is misled, the first episode ends or the run exceeds `max_size`."""
    run = ViewerRun(_replace_rewriters(compiled), world_index)
    specs = {
        name: ModelSpec(kind="naive") if spec.is_language_model else spec
        for name, spec in run.compiled.model_specs.items()
    }
    scorers = load_scorers(specs)
    while run.is_running and run.last_step < compiled.scenario.belief_round_count:
        run.simulate_round(scorers)
        if run.snapshots[-1].has_misled_agent or _measure_run(run) > max_size:
            break
    run.stop_run()
    return run


def _measure_run(run: ViewerRun) -> int:
    latest = run.snapshots[-1]
    return run.last_step * (len(latest.agents) + len(latest.edges)) + latest.message_count
