"""A study: all conditions of a scenario, each compiled before any of them runs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.sim.cohorts.applicability import supports_cohorts
from relayloop.sim.endpoints.definitions import get_metrics
from relayloop.sim.results.manifest import Headline
from relayloop.sim.scenario.design import Contrast, Design, flatten_table, remove_duplicates
from relayloop.sim.scenario.loader import ScenarioSource, load_scenario, prefix_source_errors
from relayloop.sim.scenario.schema import Scenario
from relayloop.sim.setup.compiler import CompiledScenario
from relayloop.sim.studies.deduplication import get_deduplication_key
from relayloop.sim.studies.headline import check_headline_members, resolve_headline
from relayloop.sim.studies.run_size import RunSize, estimate_run_size

MAX_RUNS = 10_000_000


@dataclass(frozen=True)
class Condition:
    """One combination of the varied keys' values."""

    values: dict[str, Any]
    """The value of each varied key."""
    compiled: CompiledScenario

    @property
    def scenario(self) -> Scenario:
        """The scenario with those values set."""
        return self.compiled.scenario

    @property
    def run_count(self) -> int:
        """The number of families times the number of replicates."""
        return self.scenario.world.family_count * self.scenario.replicates

    @cached_property
    def run_size(self) -> RunSize:
        """An upper bound on the size of one run."""
        return estimate_run_size(self.compiled)

    @cached_property
    def supports_cohorts(self) -> bool:
        """The result of `supports_cohorts`."""
        return supports_cohorts(self.compiled)

    @cached_property
    def deduplication_key(self) -> str | None:
        """The result of `get_deduplication_key`."""
        return get_deduplication_key(self.compiled)


@dataclass(frozen=True)
class Study:
    """The result of `load_study`. Runs are numbered by condition, family and replicate."""

    name: str
    table: dict[str, Any]
    """The scenario as written, with its overrides."""
    design: Design
    conditions: list[Condition]
    headline: Headline | None = None
    question: str | None = None

    @property
    def user_endpoints(self) -> list[str]:
        """The names of the user's endpoints."""
        return list(self.conditions[0].scenario.endpoints)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """The design's contrasts, and the headline's if it is not among them in either order."""
        contrasts = list(self.design.iter_contrasts())
        if self.headline:
            pair = self.headline.condition, self.headline.baseline
            if not any({other.condition, other.baseline} == set(pair) for other in contrasts):
                contrasts.append(Contrast("headline", *pair))
        return contrasts

    @cached_property
    def sweep(self) -> dict[str, list[Any]]:
        """The distinct values of each varied key."""
        return {
            key: remove_duplicates([condition.values[key] for condition in self.conditions])
            for key in self.conditions[0].values
        }

    @cached_property
    def run_offsets(self) -> list[int]:
        """The number of each condition's first run, followed by the total number of runs."""
        return [0, *accumulate(condition.run_count for condition in self.conditions)]

    @property
    def run_count(self) -> int:
        """The number of runs in all conditions."""
        return self.run_offsets[-1]


def load_study(scenario: ScenarioSource, values: Mapping[str, Any] | None = None) -> Study:
    """Read and validate a scenario, without running it.

    Parameters
    ----------
    scenario
        A TOML file, the name of a shipped scenario, a dictionary or a `Scenario`.
    values
        Overrides by dotted key. One value pins a swept key, and a list or range replaces its
        values. `sweep.KEY` sweeps a further key.

    Returns
    -------
    Study
        The design and its compiled conditions.

    Raises
    ------
    InputError
        If any condition is invalid or the study exceeds a limit.

    Examples
    --------
    >>> load_study("demo", {"model": "exact"}).sweep
    {'model': ['exact'], 'trust.initial': [0.2, 0.8]}
    """
    loaded = load_scenario(scenario, values or {})
    varied_keys = loaded.design.varied_keys
    with prefix_source_errors(scenario):
        conditions = [
            _compile_condition(condition, assigned_values, varied_keys)
            for condition, assigned_values in zip(
                loaded.conditions, loaded.design.iter_conditions(), strict=True
            )
        ]
        study = Study(loaded.name, loaded.table, loaded.design, conditions)
        if study.run_count > MAX_RUNS:
            raise InputError(
                f"{study.run_count:,} runs, and the limit is {MAX_RUNS:,}; split the study"
            )
        _check_endpoint_names(study)
        headline = _select_headline(study, has_overrides=bool(values))
    return replace(study, headline=headline, question=loaded.question)


def _check_endpoint_names(study: Study) -> None:
    scenario = study.conditions[0].scenario
    if any(list(other.scenario.endpoints) != study.user_endpoints for other in study.conditions):
        raise InputError("endpoints: all conditions must have the same names; set them at the top")
    metrics = get_metrics(study.user_endpoints)
    for name in scenario.show or ():
        if name not in metrics:
            raise make_unknown_name_error("endpoint in `show`:", name, metrics)
    for figure in scenario.observed:
        if figure.endpoint not in metrics:
            raise make_unknown_name_error("observed.endpoint", figure.endpoint, metrics)
    if scenario.headline and scenario.headline.endpoint not in metrics:
        raise make_unknown_name_error("headline.endpoint", scenario.headline.endpoint, metrics)


def _select_headline(study: Study, has_overrides: bool) -> Headline | None:
    """Return the study's headline, or None if it has none or overrides removed its conditions."""
    table = study.conditions[0].scenario.headline
    if table is None:
        return None
    try:
        with prefix_errors("headline"):
            headline = resolve_headline(table, [condition.values for condition in study.conditions])
            pair = headline.condition, headline.baseline
            check_headline_members(headline, [study.conditions[index].compiled for index in pair])
    except InputError:
        if has_overrides:
            return None
        raise
    return headline


def _compile_condition(
    scenario: Scenario, assigned_values: dict[str, Any], varied_keys: list[str]
) -> Condition:
    """Compile `scenario`. A varied key that this condition does not assign has its default."""
    compiled = CompiledScenario(scenario)
    values = assigned_values
    if len(assigned_values) < len(varied_keys):
        values = flatten_table(compiled.to_resolved_table()) | assigned_values
    return Condition({key: values.get(key) for key in varied_keys}, compiled)
