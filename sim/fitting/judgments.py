"""Human judgments, parsed from a tidy table with one row for each report that a person saw."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from relayloop.common.errors import InputError
from relayloop.common.rng import draw_uniform
from relayloop.common.table_numbers import MISSING_VALUES, parse_numbers
from relayloop.common.table_reader import Table
from relayloop.sim.fitting.scale import FloatArray, ResponseScale

REQUIRED_COLUMNS = ("person", "before", "advice", "after")
OPTIONAL_COLUMNS = ("trial", "speaker", "sources", "truth", "evidence", "condition")
SELF = "self"
"""The name of the person, and of its own evidence in the column `sources`."""
MAX_ROWS = 500_000

_PROBABILITY_COLUMNS = ["before", "advice", "after", "truth", "evidence"]
_JUDGMENT_COLUMNS = ["before", "after", "truth", "evidence", "condition"]
_VERDICTS = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_DEFAULT_SPEAKER = "adviser"


class Advice(NamedTuple):
    """One report that a person saw."""

    speaker: str
    log_odds: float
    """What it states. For a verdict only the sign counts."""
    is_verdict: bool
    sources: tuple[str, ...]
    """The observations that visibly lie behind it. Empty if the table names none."""


@dataclass(frozen=True, eq=False)
class Judgments:
    """The result of `read_judgments`."""

    table: pd.DataFrame
    """A row for each judgment, by person and then in order of time: `person`, `condition`, the
    probabilities `before`, `after` and `evidence`, `truth`, and `advice`, a tuple of `Advice`."""
    scale: ResponseScale

    @cached_property
    def people(self) -> list[str]:
        """The names of the people, in the order of `table`."""
        return list(self.table["person"].unique())

    @cached_property
    def before_log_odds(self) -> FloatArray:
        """Each judgment's belief before the advice."""
        return self.scale.to_log_odds(self.table["before"].to_numpy(float))

    @cached_property
    def own_log_odds(self) -> FloatArray:
        """Each judgment's own evidence: `evidence`, or where that is empty `before`."""
        evidence = ResponseScale().to_log_odds(self.table["evidence"].to_numpy(float))
        return np.where(np.isnan(evidence), self.before_log_odds, evidence)

    @cached_property
    def has_verdicts(self) -> bool:
        """Whether any advice is a yes or a no, whose strength the table does not give."""
        return any(item.is_verdict for advice in self.table["advice"] for item in advice)

    def select_people(self, people: Collection[str]) -> "Judgments":
        """Return the judgments of `people`, on the same scale."""
        rows = self.table[self.table["person"].isin(people)]
        return replace(self, table=rows.reset_index(drop=True))

    def split_people(
        self, fold_count: int, seed: int, fold: int = 0
    ) -> tuple["Judgments", "Judgments"]:
        """Return the people outside `fold` and those in it, of `fold_count` random equal folds.

        The split depends on the names, on `seed`, and on no answer. People who met the same
        conditions are spread evenly over the folds.
        """
        conditions = self.table.groupby("person")["condition"].unique().map(sorted).to_dict()
        ranked = sorted(
            self.people, key=lambda name: (conditions[name], draw_uniform(seed, "fold", name))
        )
        selected = set(ranked[fold::fold_count])
        return self.select_people(set(ranked) - selected), self.select_people(selected)


def parse_tidy_table(table: Table) -> pd.DataFrame:
    """Return the rows of a user's `table` with numbers, as `build_judgments` takes them.

    Raises
    ------
    InputError
        If a cell of a numeric column is neither a number nor a yes or no.
    """
    cells = table.cells[
        [name for name in table.cells if name in REQUIRED_COLUMNS + OPTIONAL_COLUMNS]
    ]
    probability_columns = [name for name in _PROBABILITY_COLUMNS if name in cells]
    is_verdict = cells["advice"].str.lower().isin(_VERDICTS)
    digits = cells[probability_columns].map(lambda text: _VERDICTS.get(text.lower(), text))
    cells = cells.drop(columns=probability_columns).join(digits)
    numeric_columns = [name for name in (*probability_columns, "trial") if name in cells]
    numbers = parse_numbers(replace(table, cells=cells), numeric_columns)
    if "sources" in cells:
        cells["sources"] = cells["sources"].mask(
            cells["sources"].str.lower().isin(MISSING_VALUES), ""
        )
    return cells.drop(columns=numeric_columns).join(numbers).assign(is_verdict=is_verdict)


def build_judgments(rows: pd.DataFrame) -> Judgments:
    """Validate tidy `rows`, indexed by row number, and join those of each judgment.

    Raises
    ------
    InputError
        If a value is missing or out of range, or the rows of one judgment disagree.
    """
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"must have from 1 to {MAX_ROWS:,} rows, got {len(rows):,}")
    defaults: dict[str, Any] = {
        "trial": np.arange(len(rows)),
        "truth": math.nan,
        "evidence": math.nan,
    }
    texts: dict[str, Any] = {"speaker": "", "sources": "", "condition": "", "is_verdict": False}
    rows = rows.assign(
        **{name: value for name, value in (defaults | texts).items() if name not in rows}
    )
    _check_values(rows)
    rows = rows.sort_values(["person", "trial"], kind="stable")
    is_first = ~rows.duplicated(["person", "trial"])
    is_conflicting = ~is_first & ~rows.duplicated(["person", "trial", *_JUDGMENT_COLUMNS])
    _reject_rows(
        is_conflicting,
        "an earlier row has the same `person` and `trial`, and another value in one of "
        f"{', '.join(_JUDGMENT_COLUMNS)}; give each judgment its own `trial`",
    )
    table = rows.loc[is_first, ["person", *_JUDGMENT_COLUMNS]].reset_index(drop=True)
    table["advice"] = pd.Series(_collect_advice(rows, is_first), dtype=object)
    scale = ResponseScale.from_answers(table[["before", "after"]].to_numpy(float))
    for name in ("before", "after"):
        table[name] = scale.round_answers(table[name].to_numpy(float))
    return Judgments(table, scale)


def _check_values(rows: pd.DataFrame) -> None:
    _reject_rows(rows["person"] == "", "`person` is empty; name the person")
    for name in ("before", "trial"):
        _reject_rows(rows[name].isna(), f"`{name}` is empty; fill it in, or remove the row")
    for name in _PROBABILITY_COLUMNS:
        _reject_rows(
            (rows[name] < 0) | (rows[name] > 1),
            f"`{name}` must be a probability from 0 to 1, a percentage with the sign %, yes or no",
        )
    _reject_rows(rows["truth"] % 1 > 0, "`truth` must be yes, no, 1, 0 or empty")
    _reject_rows(rows["speaker"] == SELF, f"the speaker {SELF!r} is the person; use another name")


def _reject_rows(is_invalid: "pd.Series[bool]", message: str) -> None:
    if is_invalid.any():
        raise InputError(f"row {is_invalid[is_invalid].index.min()}: {message}")


def _collect_advice(rows: pd.DataFrame, is_first: "pd.Series[bool]") -> list[tuple[Advice, ...]]:
    """Return the advice of each judgment. Unnamed speakers are numbered within a judgment."""
    log_odds = ResponseScale().to_log_odds(rows["advice"].to_numpy(float)).tolist()
    columns = [rows[name].tolist() for name in ("speaker", "is_verdict", "sources")]
    collected: list[list[Advice]] = []
    for starts_judgment, value, speaker, is_verdict, sources in zip(
        is_first, log_odds, *columns, strict=True
    ):
        if starts_judgment:
            collected.append([])
        if not math.isnan(value):
            name = speaker or f"{_DEFAULT_SPEAKER} {len(collected[-1]) + 1}"
            source_names = dict.fromkeys(filter(None, map(str.strip, sources.split("+"))))
            collected[-1].append(Advice(name, value, is_verdict, tuple(source_names)))
    return list(map(tuple, collected))
