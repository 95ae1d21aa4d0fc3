"""The scenarios in which all turns of similar humans have the same structure.

These lists name what is supported, so a new key or rule runs agent by agent until it is added.
"""

from pydantic import BaseModel

from relayloop.sim.rules.belief import ARRAY_BELIEF_RULES
from relayloop.sim.rules.trust import ARRAY_TRUST_RULES
from relayloop.sim.setup.agent_group import AgentGroup
from relayloop.sim.setup.compiler import CompiledScenario

_SCENARIO_KEYS = {
    *("label", "seed", "rounds", "replicates", "world", "cast", "network", "activation"),
    *("trust", "relay", "belief", "models", "model", "threshold", "consensus", "max_reports"),
    *("show", "headline", "observed"),
}
_WORLD_KEYS = {
    *("families", "count", "question", "prior", "outcomes", "sources", "reliability", "probe")
}
_GROUP_KEYS = {
    *("kind", "count", "observes", "reliability", "speaks", "memory", "hub", "bias"),
    *("trust", "relay", "belief", "learning", "population", "response"),
}


def supports_cohorts(compiled: CompiledScenario) -> bool:
    """Return whether cohorts give the same results for `compiled` as single agents do."""
    scenario = compiled.scenario
    return (
        scenario.activation == "synchronous"
        and not compiled.wording.is_enabled
        and all(_supports_group(group) for group in compiled.groups.values() if group.member_names)
        and _changes_only(scenario, _SCENARIO_KEYS)
        and _changes_only(scenario.world, _WORLD_KEYS)
    )


def _supports_group(group: AgentGroup) -> bool:
    config = group.config
    is_supported_human = (
        config.kind == "human"
        and config.speech_mode in ("belief", "nothing")
        and config.belief_factory.table.plugin_name in ARRAY_BELIEF_RULES
        and config.trust_factory.table.plugin_name in ARRAY_TRUST_RULES
    )
    is_supported_kind = is_supported_human or config.kind == "source"
    return is_supported_kind and _changes_only(group.table, _GROUP_KEYS)


def _changes_only(table: BaseModel, keys: set[str]) -> bool:
    """Return whether every key of `table` that differs from its default is in `keys`."""
    return not table.model_dump(exclude=keys, exclude_defaults=True, exclude_unset=True)
