"""A stored echo study: the response curve and the worth of an echo that its replies give."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit

from relayloop.bench.echo.matched_sets import CUES, INDEPENDENT, NO_CUE
from relayloop.bench.echo.worth import ROUNDING_TOLERANCE, Estimate, estimate_change, estimate_worth
from relayloop.bench.metrics.bootstrap import ESTIMATE_SUFFIXES, MIN_UNIT_COUNT
from relayloop.bench.metrics.definitions import UNIT_INTERVAL, FloatArray
from relayloop.bench.scorer import CENSORED
from relayloop.bench.scorer_description import ScorerDescription
from relayloop.bench.weighting.analysis import REPLIES_TABLE
from relayloop.bench.weighting.decisions import extend_censored_log_odds
from relayloop.common.manifest import Manifest, read_manifest
from relayloop.common.stored_tables import check_tables
from relayloop.common.study_directory import StudyDirectory

MAX_IGNORED_WORTH = 0.25
"""The verdict `ignored` needs an interval that contains 0, and no larger magnitude than this."""
TOO_FEW_REPLIES = "too few replies"
NO_RESPONSE = "no response"

_BOUNDS_BY_SCALE = {"log odds": (-math.inf, math.inf), "probability": UNIT_INTERVAL}


class EchoManifest(Manifest):
    """The manifest of `bench echo`."""

    KIND: ClassVar[str] = "echo study"

    sets_version: int
    """The version of the sets and their text. Results of different versions are not comparable."""
    label: str
    system: Literal["pipeline", "language model", "rule"]
    sets: int
    echoes: int
    seed: int
    models: list[ScorerDescription] = Field(default_factory=list)


@dataclass(frozen=True)
class EchoStudy(StudyDirectory[EchoManifest]):
    """The results of `bench echo`. Each table is read or computed on first access.

    Parameters
    ----------
    directory
        The study's output directory.
    manifest
        Its manifest.
    """

    @cached_property
    def replies(self) -> pd.DataFrame:
        """A row for each list of `documents`. `log_odds` is missing where a reply was unusable."""
        return pd.read_parquet(self.get_path(f"{REPLIES_TABLE}.parquet"))

    @cached_property
    def scale(self) -> str:
        """The unit of changes: "log odds", or "probability" if a reply has infinite log odds."""
        return "probability" if (self.replies["status"] == CENSORED).any() else "log odds"

    @cached_property
    def changes(self) -> pd.DataFrame:
        """For each `condition` and `added`, the mean `change` in belief from adding the documents.

        A row uses the sets that have usable replies to it and to every independent condition.
        """
        rows = []
        for condition, added in [*self._curve_keys, *((cue, self.manifest.echoes) for cue in CUES)]:
            beliefs, curves = self._select_usable_sets(condition, added)
            row = {"condition": condition, "added": added, "scale": self.scale}
            change = Estimate()
            if len(beliefs) >= MIN_UNIT_COUNT:
                change = estimate_change(beliefs, curves[:, 0], _BOUNDS_BY_SCALE[self.scale])
            rows.append(row | _name_estimate("change", change) | {"sets": len(beliefs)})
        return pd.DataFrame(rows)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each `cue`, with the `worth` of one echo and a `verdict`.

        `echo_response` is the change in belief from the echoes, and `response` that from as many
        independent observations, in the same `sets`.
        """
        return pd.DataFrame(map(self._summarize_cue, CUES))

    @cached_property
    def _beliefs(self) -> dict[Hashable, FloatArray]:
        """The belief in the original's outcome, in each set, by condition and added count.

        It is the mean over both outcomes, which cancels a preference for YES or NO.
        """
        replies = self.replies
        log_odds = extend_censored_log_odds(replies)
        beliefs = log_odds.where(replies["outcome"], -log_odds)
        if self.scale == "probability":
            beliefs = beliefs.transform(expit)
        pairs = beliefs.groupby([replies["set"], replies["condition"], replies["added"]])
        means = pairs.mean().where(pairs.count() == pairs.size())
        return {key: row.to_numpy() for key, row in means.unstack("set").iterrows()}

    @property
    def _curve_keys(self) -> list[tuple[str, int]]:
        return [(INDEPENDENT, count) for count in range(self.manifest.echoes + 1)]

    def _select_usable_sets(self, condition: str, added: int) -> tuple[FloatArray, FloatArray]:
        """Return one condition's beliefs and the curves, for the sets that have all of them."""
        keys = [(condition, added), *self._curve_keys]
        values = np.column_stack([self._beliefs[key] for key in keys])
        values = values[~np.isnan(values).any(axis=1)]
        return values[:, 0], values[:, 1:]

    def _summarize_cue(self, cue: str) -> dict[str, Any]:
        echoed, curves = self._select_usable_sets(cue, self.manifest.echoes)
        worth = response = echo_response = Estimate()
        verdict = TOO_FEW_REPLIES
        if len(echoed) >= MIN_UNIT_COUNT:
            bounds = _BOUNDS_BY_SCALE[self.scale]
            worth = estimate_worth(echoed, curves, bounds)
            response = estimate_change(curves[:, -1], curves[:, 0], bounds)
            echo_response = estimate_change(echoed, curves[:, 0], bounds)
            verdict = _classify_worth(cue, worth)
        return {
            "cue": cue,
            **_name_estimate("worth", worth),
            "verdict": verdict,
            **_name_estimate("echo_response", echo_response),
            **_name_estimate("response", response),
            "scale": self.scale,
            "sets": len(echoed),
        }


def _name_estimate(name: str, estimate: Estimate) -> dict[str, float]:
    return {name + suffix: value for suffix, value in zip(ESTIMATE_SUFFIXES, estimate, strict=True)}


def _classify_worth(cue: str, worth: Estimate) -> str:
    if math.isnan(worth.low):
        return NO_RESPONSE
    if cue == NO_CUE:
        return "not judged"
    if worth.low > ROUNDING_TOLERANCE:
        return "counted"
    if worth.high < -ROUNDING_TOLERANCE:
        return "reversed"
    if max(-worth.low, worth.high) <= MAX_IGNORED_WORTH:
        return "ignored"
    return "inconclusive"


def read_echo_study(directory: str | Path) -> EchoStudy:
    """Open the results of `bench echo`.

    Parameters
    ----------
    directory
        The study's output directory.

    Returns
    -------
    EchoStudy
        The stored results.

    Raises
    ------
    InputError
        If `directory` does not hold a finished echo study, or one of its tables is damaged.
    """
    manifest = read_manifest(Path(directory), EchoManifest)
    check_tables(Path(directory), manifest)
    return EchoStudy(Path(directory), manifest)
