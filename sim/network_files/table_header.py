"""Find the header of an edge table, and the columns of its speakers and listeners."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from relayloop.common.errors import InputError
from relayloop.common.table_reader import Table
from relayloop.sim.network_files.edge_list import WEIGHT_NAMES, normalize_field_name
from relayloop.sim.network_files.node_matching import parse_node_numbers

_ID_SUFFIX = r"( ?(node|vertex))?( ?(id|name))?"
_SPEAKER_NAME = re.compile(rf"(source|from|speaker|src|sender){_ID_SUFFIX}")
_LISTENER_NAME = re.compile(
    rf"(target|to|listener|dst|dest|destination|receiver|recipient){_ID_SUFFIX}"
)
_ATTRIBUTE_NAMES = {"id", "index", "key", "time", "timestamp", "date", *WEIGHT_NAMES}
# Two column names that say nothing of direction, joined by a comma.
_GENERIC_NAMES = re.compile(
    r"u,v|i,j|ego,alter|(v|node|vertex|id|user|person|name|actor|agent) ?(1,\1 ?2|a,\1 ?b)"
)


def is_edge_header(cells: Sequence[str]) -> bool:
    """Return whether the row `cells` names both a speaker column and a listener column."""
    return bool(_find_names(cells, _SPEAKER_NAME) and _find_names(cells, _LISTENER_NAME))


def apply_implicit_header(table: Table, agents: Collection[str]) -> Table:
    """Return `table` with the header that is its last comment or its first row, if it has one."""
    if table.has_header:
        return table
    cells = table.cells
    # SNAP and numpy.savetxt write the header as a comment.
    comment = "".join(table.preamble[-1:]).lstrip("#%").lower()
    names = [name.strip() for name in comment.split((table.separator or "").strip() or None)]
    if not (len(names) == cells.shape[1] and is_edge_header(names)):
        names = [cell.lower() for cell in cells.iloc[0]]
        if not names[0] and len(names) > 2:  # the index that pandas writes
            names, cells = names[1:], cells.iloc[:, 1:]
        cells = cells.iloc[1:]
        if not _are_column_names(names, {*cells.iloc[:, 0], *cells.iloc[:, 1]}, agents):
            return table
    if len(set(names)) < len(names):
        raise InputError(f"the header {names!r:.80} repeats a name; keep one")
    return replace(table, cells=cells.set_axis(names, axis=1), has_header=True)


def select_node_columns(table: Table, agents: Collection[str]) -> tuple[Hashable, Hashable]:
    """Return the speaker and listener columns. Raise `InputError` if they are ambiguous."""
    columns = list(table.cells.columns)
    if not table.has_header:
        return columns[0], columns[1]
    speakers, listeners = (_find_names(columns, name) for name in (_SPEAKER_NAME, _LISTENER_NAME))
    for names in (speakers, listeners):
        if len(names) > 1:
            raise InputError(f"the columns {names} name the same end of an edge; keep one")
    ordered_columns = sorted(columns, key=lambda name: name in _ATTRIBUTE_NAMES)
    remaining = (name for name in ordered_columns if name not in speakers + listeners)
    speaker = speakers[0] if speakers else next(remaining)
    listener = listeners[0] if listeners else next(remaining)
    if _are_generic_names([listener, speaker]):  # such as node_2, node_1
        speaker, listener = listener, speaker
    if {speaker, listener} <= {agent.lower() for agent in agents}:
        raise InputError(
            f"{speaker!r} and {listener!r} are agents, so their row may be a header or an edge; "
            "start the file with the header `from_id,to_id`"
        )
    return speaker, listener


def _are_generic_names(names: Sequence[str]) -> bool:
    return bool(_GENERIC_NAMES.fullmatch(",".join(map(normalize_field_name, names))))


def _find_names(names: Sequence[str], pattern: re.Pattern[str]) -> list[str]:
    """Return the `names` that match `pattern`. Beside `source`, `source name` does not count."""
    matches = {name: pattern.fullmatch(normalize_field_name(name)) for name in names}
    bare_names = [name for name, match in matches.items() if match and match[1] == match[0]]
    return bare_names or [name for name, match in matches.items() if match]


def _are_column_names(
    names: Sequence[str], nodes: Collection[str], agents: Collection[str]
) -> bool:
    """Return whether the row `names` is a header, and not an edge like those among `nodes`."""
    node_names = names[:2]
    lower_nodes = {node.lower() for node in nodes}
    lower_agents = {agent.lower() for agent in agents}
    if not nodes or not all(node_names) or (lower_nodes | lower_agents).intersection(node_names):
        return False
    if _are_generic_names(node_names) or _are_generic_names(node_names[::-1]):
        return not parse_node_numbers([*nodes, *node_names])
    if not _ATTRIBUTE_NAMES.isdisjoint(names):
        return True
    if lower_nodes & lower_agents or not parse_node_numbers(nodes):
        return False
    return not any(parse_node_numbers([*nodes, name]) for name in node_names)
