"""The definition of each metric: its value for one family or run, and how values are pooled."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relayloop.bench.families.family import (
    NEW_ROOT_VIEWS,
    ORDER_EDGE,
    SUPERVISED_VIEWS,
    UPDATE_EDGES,
    Edge,
)

FloatArray = NDArray[np.float64]
_ViewValues = dict[str, FloatArray]
"""A value for each family, by the name of the view."""
DEPTHS = (1, 2, 4, 8)
"""The depths of the recursive relay chain at which metrics are reported."""
NON_NEGATIVE = (0.0, math.inf)
"""The `bounds` of a magnitude, such as an absolute error or a count."""
UNIT_INTERVAL = (0.0, 1.0)
"""The `bounds` of a share or a probability."""


@dataclass(frozen=True)
class Metric:
    """A metric's display name and unit, and its pooling rule, which by default is the mean."""

    title: str
    unit: str = "log odds"
    is_rms: bool = False
    """Whether values are pooled as a root mean square."""
    weight_column: str | None = None
    """The column of row weights. A slope through the origin is a weighted mean of ratios."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """The minimum and maximum possible value. Intervals need them to cover rare outcomes."""

    def compute_terms(self, table: pd.DataFrame, column: str) -> tuple[FloatArray, FloatArray]:
        """Return each row's term in the numerator and in the denominator of the pooled `column`.

        Both terms are 0 for a row of `table` whose value is missing.
        """
        values = table[column].to_numpy(dtype=float, na_value=np.nan)
        weights = table[self.weight_column].to_numpy(dtype=float) if self.weight_column else 1.0
        weights = np.where(np.isnan(values), 0.0, weights)
        if self.is_rms:
            values = values**2
        return np.nan_to_num(values) * weights, weights


METRICS = {
    "update_rmse": Metric("Update RMSE", is_rms=True, bounds=NON_NEGATIVE),
    "supervised_kl": Metric("Supervised-view KL", "nats", bounds=NON_NEGATIVE),
    "relay_drift": Metric("Relay drift", bounds=NON_NEGATIVE),
    "copy_drift": Metric("Copy drift", bounds=NON_NEGATIVE),
    "new_root_rmse": Metric("New-root RMSE", is_rms=True, bounds=NON_NEGATIVE),
    "matched_new_rmse": Metric("Matched-new RMSE", is_rms=True, bounds=NON_NEGATIVE),
    "copy_new_rmse": Metric("Copy-vs-new RMSE", is_rms=True, bounds=NON_NEGATIVE),
    "copy_new_slope": Metric("Copy-vs-new slope", "ratio", weight_column="copy_new_weight"),
    "order_gap": Metric("Order gap", bounds=NON_NEGATIVE),
    **{
        f"{before}_{after}_rmse": Metric(
            f"Update RMSE, {before} to {after}", is_rms=True, bounds=NON_NEGATIVE
        )
        for before, after in UPDATE_EDGES
    },
    **{f"drift_{depth}": Metric(f"Depth-{depth} drift", bounds=NON_NEGATIVE) for depth in DEPTHS},
    **{
        f"probe_rmse_{depth}": Metric(f"Depth-{depth} probe RMSE", is_rms=True, bounds=NON_NEGATIVE)
        for depth in DEPTHS
    },
    "feedback_drift": Metric("Feedback drift", bounds=NON_NEGATIVE),
    "post_feedback_rmse": Metric("Post-feedback RMSE", is_rms=True, bounds=NON_NEGATIVE),
    "final_mae": Metric("Final MAE", bounds=NON_NEGATIVE),
    "human_relays": Metric("Human relays", "reports", bounds=NON_NEGATIVE),
    "update_slope": Metric("Update slope", "ratio", weight_column="update_weight"),
    "initial_mae": Metric("Initial MAE", bounds=NON_NEGATIVE),
    "outside_training": Metric(
        "Outside adapter's ranges", "share of prompts", bounds=UNIT_INTERVAL
    ),
}
"""Every metric of the benchmark, by column name."""
LOOP_METRICS = (
    "feedback_drift",
    "post_feedback_rmse",
    "final_mae",
    "human_relays",
    "update_slope",
    "initial_mae",
)
"""The metrics of one run of the closed loop."""


def compute_bernoulli_kl(target: FloatArray, score: FloatArray) -> FloatArray:
    """Return KL(Bern(sigmoid(`target`)) || Bern(sigmoid(`score`))), accurate in both tails."""
    return _compute_kl_term(target, score) + _compute_kl_term(-target, -score)


def _compute_kl_term(target: FloatArray, score: FloatArray) -> FloatArray:
    """Return p log(p / q) for p = sigmoid(`target`) and q = sigmoid(`score`)."""
    negative_log_p: FloatArray = np.logaddexp(0, -target)
    negative_log_q: FloatArray = np.logaddexp(0, -score)
    return np.exp(-negative_log_p) * (negative_log_q - negative_log_p)


def _pivot_by_view(scores: pd.DataFrame) -> tuple["pd.Index[str]", _ViewValues, _ViewValues]:
    """Return the families, and their scores z and targets t."""
    pivoted = scores.pivot(index="family", columns="view", values=["log_odds", "exact_log_odds"])
    pivoted = pivoted.reindex(scores["family"].unique())
    z, t = (
        dict(zip(table.columns, table.to_numpy(dtype=float).T, strict=True))
        for table in map(pd.DataFrame, (pivoted["log_odds"], pivoted["exact_log_odds"]))
    )
    return pivoted.index, z, t


def _compute_edge_rmse(z: _ViewValues, t: _ViewValues, *edges: Edge) -> FloatArray:
    """Return each family's RMS over `edges` of the change in `z` minus the change in `t`."""
    residuals = [(z[after] - z[before]) - (t[after] - t[before]) for before, after in edges]
    rmse: FloatArray = np.sqrt(np.square(residuals).mean(axis=0))
    return rmse


def compute_static_metrics(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each family's metrics from the `scores` of its 14 views (equations 17, 19-28, 34).

    z is the scorer's log odds and t is the target. Drift is the error on an edge that adds no root.
    """
    families, z, t = _pivot_by_view(scores)
    kl = [compute_bernoulli_kl(t[view], z[view]) for view in SUPERVISED_VIEWS]
    predicted_contrast = z["matched-new"] - z["matched-copy"]
    exact_contrast = t["matched-new"] - t["matched-copy"]
    columns = {
        "update_rmse": _compute_edge_rmse(z, t, *UPDATE_EDGES),
        "supervised_kl": np.mean(kl, axis=0),
        "relay_drift": _compute_edge_rmse(z, t, ("h00", "h10")),
        "copy_drift": _compute_edge_rmse(z, t, ("h00", "matched-copy")),
        "new_root_rmse": _compute_edge_rmse(z, t, *(("h00", view) for view in NEW_ROOT_VIEWS)),
        "matched_new_rmse": _compute_edge_rmse(z, t, ("h00", "matched-new")),
        "copy_new_rmse": _compute_edge_rmse(z, t, ("matched-copy", "matched-new")),
        "copy_new_slope": predicted_contrast / np.where(exact_contrast, exact_contrast, np.nan),
        "copy_new_weight": exact_contrast**2,
        "order_gap": _compute_edge_rmse(z, t, ORDER_EDGE),
    }
    for before, after in UPDATE_EDGES:
        columns[f"{before}_{after}_rmse"] = _compute_edge_rmse(z, t, (before, after))
    return pd.DataFrame(columns, index=families)


def compute_recursive_metrics(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each family's drift (equation 18) and probe error at each of `DEPTHS`."""
    families, z, t = _pivot_by_view(scores)
    drifts = {
        f"drift_{depth}": _compute_edge_rmse(z, t, ("relay-0", f"relay-{depth}"))
        for depth in DEPTHS
    }
    probe_errors = {
        f"probe_rmse_{depth}": _compute_edge_rmse(z, t, (f"relay-{depth}", f"probe-{depth}"))
        for depth in DEPTHS
    }
    return pd.DataFrame(drifts | probe_errors, index=families)
