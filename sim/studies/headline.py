"""Resolve a scenario's `[headline]` to two of its conditions."""

from collections.abc import Mapping, Sequence
from typing import Any

from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.sim.results.manifest import Headline
from relayloop.sim.scenario.design import flatten_table
from relayloop.sim.scenario.schema import HeadlineTable
from relayloop.sim.setup.compiler import CompiledScenario


def resolve_headline(table: HeadlineTable, conditions: Sequence[Mapping[str, Any]]) -> Headline:
    """Return the headline that `table` names among `conditions`, each with its varied values.

    Raises
    ------
    InputError
        Unless `table` selects exactly one condition and exactly one other as the baseline.
    """
    with prefix_errors("condition"):
        selection = _normalize_keys(table.condition, conditions[0])
        condition = _find_condition(selection, conditions)
    with prefix_errors("baseline"):
        changes = _normalize_keys(table.baseline, conditions[0])
        baseline = _find_condition(selection | changes, conditions)
    if condition == baseline:
        raise InputError("condition and baseline select the same condition; change one")
    return Headline(
        endpoint=table.endpoint,
        condition=condition,
        baseline=baseline,
        group=table.group,
        model=table.model,
    )


def check_headline_members(headline: Headline, conditions: Sequence[CompiledScenario]) -> None:
    """Raise `InputError` unless `headline` selects one group and model in all `conditions`."""
    if headline.group is None:
        if headline.model is not None:
            raise InputError("`model` selects members of a group; also set `group`")
        return
    scorer_sets = [_list_scorers(compiled, headline.group) for compiled in conditions]
    if headline.model is None and len(set().union(*scorer_sets)) > 1:
        raise InputError(f"the group {headline.group!r} has several models; also set `model`")
    for scorers in scorer_sets:
        if headline.model is not None and headline.model not in scorers:
            raise make_unknown_name_error("model in that group:", headline.model, scorers)


def _list_scorers(compiled: CompiledScenario, group_name: str) -> list[str]:
    """Return the scorers of the members of a group. Raise `InputError` if it has no belief."""
    groups = {
        name: group
        for name, group in compiled.groups.items()
        if group.member_names and group.table.kind != "source" and group.config.records_beliefs
    }
    if group_name not in groups:
        raise make_unknown_name_error("group with beliefs", group_name, groups)
    group = groups[group_name]
    return [name for name in group.scorer_names if group.scorer_counts.get(name) != 0]


def _normalize_keys(selection: Mapping[str, Any], varied: Mapping[str, Any]) -> dict[str, Any]:
    """Return `selection` by dotted key, spelled as in `varied`."""
    spellings = {key.casefold(): key for key in varied}
    values = {}
    for key, value in flatten_table(selection).items():
        if key.casefold() not in spellings:
            raise make_unknown_name_error("varied key", key, varied)
        values[spellings[key.casefold()]] = value
    return values


def _find_condition(selection: Mapping[str, Any], conditions: Sequence[Mapping[str, Any]]) -> int:
    matches = [
        index
        for index, values in enumerate(conditions)
        if all(values[key] == value for key, value in selection.items())
    ]
    if not matches:
        text = " and ".join(f"{key} = {value!r}" for key, value in selection.items())
        raise InputError(f"no condition has {text}; use swept values, or remove [headline]")
    if len(matches) > 1:
        first, second = (conditions[index] for index in matches[:2])
        keys = ", ".join(key for key in first if first[key] != second[key])
        raise InputError(f"{len(matches):,} conditions match; also give a value for {keys}")
    return matches[0]
