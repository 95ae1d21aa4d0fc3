"""The columns of a table of reports, and the check that no other column holds evidence."""

import difflib
import re
import warnings
from dataclasses import replace

from relayloop.bench.evidence.spellings import map_outcome_words, normalize_id
from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.common.table_numbers import MISSING_VALUES, parse_numbers
from relayloop.common.table_reader import Table

REPORT_COLUMNS = ("id", "author", "cites", "observed", "relevant", "states", "score", "text")
SOURCE_COLUMNS = ("reliability", "correct", "incorrect")
CONTEXT_COLUMNS = ("question", "prior", "outcomes")
COLUMNS = (*REPORT_COLUMNS, *SOURCE_COLUMNS, *CONTEXT_COLUMNS)
COUNT_COLUMNS = ("correct", "incorrect")
NUMBER_COLUMNS = ("score", "reliability", "prior", *COUNT_COLUMNS)
POST_COLUMNS = ("time", "url")
"""The further columns that `audit --infer` reads."""
INFERENCE_COLUMNS = ("confidence", "evidence", "inferred")
"""The further columns that it writes."""
TEXT_COLUMNS = ("author", "text", "question")

_LIST_SEPARATOR = re.compile(r"\s*[,;|\n]\s*")
_CITATION_COLUMN_NAME = re.compile(
    r"(parents?|cite|cited|citing|citation|(in )?reply to|(retweet|repost|quote|copy) of)( ids?)?"
)
_MIN_MISSPELLING_SIMILARITY = 0.7
_MIN_SIMILARITY_WITHOUT_VALUES = 0.85
_SAMPLE_CELL_COUNT = 200


def split_list(cell: str) -> list[str]:
    """Split `cell` at commas, semicolons, bars and line breaks. It may be a Python or JSON list.

    >>> split_list("R1; R2"), split_list("['R1', 'R2']"), split_list("[]")
    (['R1', 'R2'], ['R1', 'R2'], [])
    """
    if cell.startswith("[") and cell.endswith("]"):
        items = [item.strip("[]'\" ") for item in _LIST_SEPARATOR.split(cell)]
    else:
        items = _LIST_SEPARATOR.split(cell)
    return list(filter(None, items))


def check_unknown_columns(table: Table, has_citations: bool) -> None:
    """Warn of each column of `table` that is not in `COLUMNS`, or reject it if it holds evidence.

    Raises
    ------
    InputError
        If a column holds citations and `has_citations` is False, or if both its name and its values
        resemble those of an absent column.
    """
    absent_columns = [name for name in COLUMNS if name not in table.cells]
    known_columns = list(COLUMNS)
    if "inferred" in table.cells:
        known_columns += [*POST_COLUMNS, *INFERENCE_COLUMNS]
    for name in table.cells.columns.difference(known_columns, sort=False):
        values = table.cells[name]
        is_filled = [value.lower() not in MISSING_VALUES for value in values.tolist()]
        sample = replace(table, cells=table.cells.loc[is_filled].head(_SAMPLE_CELL_COUNT))
        if sample.cells.empty:
            continue
        if not has_citations and _holds_citations(name, sample, table):
            raise InputError(
                f"the column {name!r} seems to hold citations, such as "
                f"{sample.cells[name].iloc[0]!r:.80} in row {sample.cells.index[0]}, and no other "
                "column does; rename it to `cites`, or delete it if it holds none"
            )
        similar_columns = difflib.get_close_matches(
            name, absent_columns, cutoff=_MIN_MISSPELLING_SIMILARITY
        )
        for column in similar_columns:
            if _is_misspelling(name, column, sample):
                raise make_unknown_name_error("column", name, [column])
        warnings.warn(f"the column {name!r} is not used", stacklevel=2)


def _holds_citations(name: str, sample: Table, table: Table) -> bool:
    """Return whether the column `name` refers to other rows, by their ids or their authors."""
    if _CITATION_COLUMN_NAME.fullmatch(re.sub(r"[\W_]+", " ", name)):
        return True
    # Counts, such as likes, equal numeric ids by chance. Citations leave some row without a parent.
    values = table.cells[name].tolist()
    if all(map(str.isdecimal, values)) and values[0] != "0":
        return False
    if values == list(map(str, range(len(values)))) and name in ("column 1", "index", "unnamed: 0"):
        return False  # the index that pandas writes
    known_keys = set(map(normalize_id, {*table.cells["id"], *table.cells["author"]}))
    match_flags = []
    for row in sample.cells.to_dict("records"):
        keys = {normalize_id(row[name])}
        if not keys <= known_keys:
            keys = {normalize_id(word) for item in split_list(row[name]) for word in item.split()}
        own_id = normalize_id(row["id"])
        if any(_is_later_number(key, own_id) for key in keys):
            return False
        if keys and keys.isdisjoint([own_id, normalize_id(row["author"])]):
            match_flags.append(keys <= known_keys)
    return 2 * sum(match_flags) >= len(match_flags) > 0


def _is_later_number(key: str, own_id: str) -> bool:
    return key.isdecimal() and own_id.isdecimal() and (len(key), key) > (len(own_id), own_id)


def _is_misspelling(name: str, column: str, sample: Table) -> bool:
    """Return whether the values of the column `name` suit the similarly spelled `column`."""
    if column in NUMBER_COLUMNS:
        try:
            numbers = parse_numbers(sample, [name])[name]
        except InputError:
            return False
        return column in COUNT_COLUMNS or bool(numbers.between(0, 1).all())
    if column in ("observed", "states", "relevant"):
        words = {word for cell in sample.cells[name] for word in split_list(cell.casefold())}
        if "outcomes" in sample.cells or not words.isdisjoint(map_outcome_words()):
            return True
    return difflib.SequenceMatcher(a=name, b=column).ratio() >= _MIN_SIMILARITY_WITHOUT_VALUES
