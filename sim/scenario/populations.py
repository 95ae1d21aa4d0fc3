"""The named populations: humans fitted to public experiments, by `python -m perf.human_data`.

docs/populations.md has their intervals, and what each does and does not cover.
"""

from functools import cache
from typing import Any, NamedTuple

from relayloop.common.overrides import apply_overrides
from relayloop.common.validation import validate_data
from relayloop.sim.scenario.plugin_tables import BeliefTable, PluginTable
from relayloop.sim.scenario.schema import GroupTable, PopulationName, Scenario

_PLUGIN_KEYS = ("belief", "trust", "learning")


class Population(NamedTuple):
    """The people of one experiment."""

    summary: str
    source: str
    keys: dict[str, Any]
    """The dotted keys of a group."""


POPULATIONS: dict[PopulationName, Population] = {
    "ai-advice": Population(
        "People who see one probability from an AI, and mostly keep their own",
        "Corvelo Benz et al. 2025",
        {
            "belief.rule": "advice",
            "belief.discount": 0.1,
            "belief.own_weight": 0.43,
            "trust.rule": "fixed",
            "trust.initial": 0.63,
            "response.move": 0.134,
            "response.move_slope": 8.7,
            "response.move_spread": 2.11,
            "response.gain_spread": 0.58,
            "response.noise": 0.37,
        },
    ),
    "consensus": Population(
        "People who read four posts, and hardly tell four sources from one",
        "Alister 2025",
        {
            "belief.rule": "advice",
            "belief.discount": 0.1,
            "belief.own_weight": 0.84,
            "trust.rule": "fixed",
            "trust.initial": 0.5,
            "response.move": 0.85,
            "response.move_slope": 6.3,
            "response.move_spread": 2.5,
            "response.gain_spread": 0.7,
            "response.noise": 0.78,
        },
    ),
    "triads": Population(
        "People who watch two others, and are shown who of those sees whom",
        "Fränken, Valentin, Lucas and Bramley",
        {
            "belief.rule": "advice",
            "belief.discount": 0.94,
            "belief.own_weight": 0.72,
            "trust.rule": "fixed",
            "trust.initial": 0.69,
            "response.move": 0.74,
            "response.move_slope": -2.6,
            "response.move_spread": 0.73,
            "response.gain_spread": 0.55,
            "response.noise": 0.3,
        },
    ),
    "faces": Population(
        "People whose own answers drift toward a partner's verdicts",
        "Glickman and Sharot 2025",
        {
            "learning.rule": "refit",
            "learning.rate": 0.0036,
            "trust.rule": "fixed",
            "trust.initial": 0.5,
            "response.offset": 0.0,
            "response.offset_spread": 0.38,
            "response.own_noise": 0.98,
        },
    ),
}


def apply_population(table: GroupTable, scenario: Scenario) -> GroupTable:
    """Return `table`, with its population's keys wherever neither it nor `scenario` sets them."""
    if table.population is None:
        return table
    fitted = _build_group_table(table.population)
    updates: dict[str, Any] = {}
    for key in _PLUGIN_KEYS:
        merged: PluginTable | None = getattr(fitted, key)
        if merged is None:
            continue
        for written in (getattr(scenario, key, None), getattr(table, key)):
            if written is not None:
                merged = written.merge_with_defaults(merged)
        updates[key] = merged
    if fitted.response:
        written_response = table.response.model_dump(exclude_unset=True) if table.response else {}
        updates["response"] = fitted.response.model_copy(update=written_response)
    return table.model_copy(update=updates)


def resolve_fitted_keys(table: GroupTable, scenario: Scenario) -> dict[str, Any]:
    """Return the tables of a group, after `apply_population`, that have fitted values.

    A study stores and hashes them, so that a release with other fits never resumes it.
    """
    resolved: dict[str, Any] = {}
    if table.population:
        resolved = table.model_dump(mode="json", include={*_PLUGIN_KEYS, "response"})
    if table.kind == "human":
        belief = scenario.belief or BeliefTable()
        if table.belief:
            belief = table.belief.merge_with_defaults(belief)
        if belief.rule in ("advice", "neglect"):
            resolved["belief"] = belief.dump_with_defaults()
    return resolved


@cache
def _build_group_table(name: PopulationName) -> GroupTable:
    return validate_data(GroupTable, apply_overrides({"kind": "human"}, POPULATIONS[name].keys))
