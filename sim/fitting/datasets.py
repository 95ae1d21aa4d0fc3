"""Read judgments from a tidy table, or from the files of four public experiments."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.table_numbers import parse_numbers
from relayloop.common.table_reader import Table, parse_table, read_table
from relayloop.sim.fitting.judgments import (
    REQUIRED_COLUMNS,
    SELF,
    Judgments,
    build_judgments,
    parse_tidy_table,
)
from relayloop.sim.fitting.scale import ResponseScale

JudgmentSource = str | Path | pd.DataFrame | Judgments
"""A file, a directory of CSV files, a DataFrame with a file's columns, or parsed judgments."""

_POST_COUNT = 4
_TRIAD_SCALE = ResponseScale(6)
_FISH_RELIABILITY = 2 / 3
_NEUTRAL_FACE = 25.5
_FACE_UNITS_PER_LOG_ODDS = 7  # at this unit, the share who answer "sad" is close to `evidence`


def _convert_cards(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Convert Corvelo Benz et al.'s `group_*.csv`, without the attention checks."""
    rows = rows[rows["game_id"] >= 0]
    columns = {
        "person": rows["participant_id"],
        "trial": rows["trial_id"],
        "condition": rows["level_name"],
        "before": rows["human_conf"] / 100,
        "advice": rows["ai_conf"] / 100,
        "after": rows["human_ai_conf"] / 100,
        "speaker": "AI",
        "sources": f"{SELF} + AI",  # the AI's evidence contains the person's
        "truth": rows["outcome"].map({"Red": 1.0, "Black": 0.0}),
    }
    return pd.DataFrame(columns)


def _convert_consensus(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Convert Alister's `all_data_clean.csv` to a row for each post.

    All posts take `side_A`, except the last two of a contested claim. The column
    `stances` is how the person classified the posts, and not what they said.
    """
    is_contested = rows["consensus"] == "contested"
    posts = []
    for index in range(_POST_COUNT):
        sides = rows["side_a"].mask(is_contested & (index >= _POST_COUNT / 2), rows["side_b"])
        columns = {
            "person": rows["participant"],
            "trial": np.arange(len(rows)),
            "condition": rows["consensus"],
            "before": rows["pre"] / 100,
            "advice": sides.map({"pro": 1.0, "con": 0.0}),
            "is_verdict": True,
            "after": rows["post"] / 100,
            "speaker": f"poster {index + 1}",
            "sources": np.where(rows["consensus"] == "dependent", "1", str(index + 1)),
        }
        posts.append(pd.DataFrame(columns))
    return pd.concat(posts)


def _convert_triads(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Convert Fränken et al.'s judgments in seat A. YES is the colour of A's fish.

    A judgment follows the fish and the judgments of the previous trial. A's `scripted` rows are
    answers that the software filled in, and are not scored.
    """
    rows = rows.assign(
        person=rows["experiment"] + " " + rows["condition"] + " " + rows["game"],
        probability=rows["judgment"] / _TRIAD_SCALE.step_count + 0.5,
    )
    if rows.duplicated(["person", "seat", "trial"]).any():
        raise InputError("a seat has two judgments in one trial of one game; keep one")
    previous = rows.assign(trial=rows["trial"] + 1).set_index(["person", "trial", "seat"])
    own = rows[(rows["seat"] == "A") & (rows["trial"] > 1)]

    def get_previous(seat: str) -> np.ndarray:
        keys = pd.MultiIndex.from_frame(own[["person", "trial"]].assign(seat=seat))
        return previous["probability"].reindex(keys).to_numpy(float)

    shared = {
        "person": own["person"],
        "trial": own["trial"],
        "condition": own["condition"],
        "before": get_previous("A"),
        "evidence": np.where(own["trial"] > own["t_fish"], _FISH_RELIABILITY, 0.5),
        "after": own["probability"].mask(own["scripted"].str.lower() == "true"),
    }
    # In `CB` the file exchanges the two scripts, so that its seat C is still the one who sees.
    is_independent = own["condition"].isin(["no_struct", "independent"])
    sources: dict[str, Any] = {"B": "B", "C": np.where(is_independent, "C", "B + C")}
    reports = []
    for seat in sources:
        advice = expit(_TRIAD_SCALE.to_log_odds(get_previous(seat)))
        reports.append(
            pd.DataFrame(shared).assign(advice=advice, speaker=seat, sources=sources[seat])
        )
    return pd.concat(reports)


def _convert_faces(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Convert Glickman and Sharot's `Exp1-Level3-*.csv`. YES is "sad".

    Only the file's `name` tells the condition, and each file numbers its people from 1.
    """
    condition = name.removeprefix("Exp1-Level3-")
    has_partner = rows["changemind"].notna()
    columns = {
        "person": condition + " " + rows["subject"],
        "trial": np.arange(len(rows)),
        "condition": condition,
        "evidence": expit((_NEUTRAL_FACE - rows["meanevidence"]) / _FACE_UNITS_PER_LOG_ODDS),
        "before": rows["responsesad"],
        "advice": rows["responseaisad"].where(has_partner),
        "is_verdict": True,
        "after": rows["finalresponsesad"].where(has_partner),
        "speaker": "partner",
    }
    return pd.DataFrame(columns)


class _Layout(NamedTuple):
    text_columns: str
    numeric_columns: str
    convert: Callable[[pd.DataFrame, str], pd.DataFrame]

    def matches_header(self, header: Collection[str]) -> bool:
        return set(f"{self.text_columns} {self.numeric_columns}".split()) <= set(header)


_LAYOUTS = (
    _Layout(
        "participant_id level_name outcome",
        "game_id trial_id human_conf ai_conf human_ai_conf",
        _convert_cards,
    ),
    _Layout("participant consensus side_a side_b", "pre post", _convert_consensus),
    _Layout("experiment condition game seat scripted", "trial t_fish judgment", _convert_triads),
    _Layout(
        "subject",
        "meanevidence responsesad responseaisad changemind finalresponsesad",
        _convert_faces,
    ),
)


def read_judgments(source: JudgmentSource) -> Judgments:
    """Read a tidy table of judgments, or the files of one of four public experiments.

    docs/fitting.md lists the tidy table's columns and the experiments, which are recognised by
    their columns.

    Parameters
    ----------
    source
        A table file, a DataFrame, or a directory, whose CSV files with such columns are joined.

    Returns
    -------
    Judgments
        The judgments, by person and in order of time.

    Raises
    ------
    InputError
        If a file is unreadable, a required column is missing, or a value is invalid.
    """
    if isinstance(source, Judgments):
        return source
    if isinstance(source, pd.DataFrame):
        table = parse_table(source.to_csv(index=False, lineterminator="\n"), _is_header)
        return _convert_table(table, "table")
    path = Path(source)
    if not path.is_dir():
        with prefix_errors(path):
            return _convert_table(read_table(path, _is_header), path.stem)
    parts = []
    for file_path in sorted(path.glob("*.csv")):
        with prefix_errors(file_path):
            table = read_table(file_path, _is_header)
            if table.has_header:
                parts.append(_convert_table(table, file_path.stem))
    with prefix_errors(path):
        return _join_files(parts)


def _join_files(parts: list[Judgments]) -> Judgments:
    if not parts:
        raise InputError(f"no CSV file has the columns {', '.join(REQUIRED_COLUMNS)}")
    people = pd.Series([name for part in parts for name in part.people])
    if people.duplicated().any():
        name = people[people.duplicated()].iloc[0]
        raise InputError(f"the person {name!r} is in several files; put its rows in one")
    table = pd.concat([part.table for part in parts], ignore_index=True)
    return Judgments(table, ResponseScale.from_answers(table[["before", "after"]].to_numpy(float)))


def _is_header(cells: Collection[str]) -> bool:
    has_tidy_columns = len(set(REQUIRED_COLUMNS) & set(cells)) > 1
    return has_tidy_columns or any(layout.matches_header(cells) for layout in _LAYOUTS)


def _convert_table(table: Table, name: str) -> Judgments:
    for layout in _LAYOUTS:
        if layout.matches_header(table.cells.columns):
            numbers = parse_numbers(table, layout.numeric_columns.split())
            rows = table.cells[layout.text_columns.split()].join(numbers)
            return build_judgments(layout.convert(rows, name))
    if missing := [column for column in REQUIRED_COLUMNS if column not in table.cells]:
        raise InputError(
            f"the column `{missing[0]}` is missing; a table of judgments needs "
            f"{', '.join(REQUIRED_COLUMNS)}"
        )
    return build_judgments(parse_tidy_table(table))
