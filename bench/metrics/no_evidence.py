"""The no-evidence scorer, which ignores every report and returns the prior's log odds.

Its metrics depend only on the families and their exact targets. They are therefore computed from
any stored evaluation, without running a scorer.
"""

from functools import lru_cache

import pandas as pd

from relayloop.bench.families.splits import draw_family
from relayloop.bench.metrics.definitions import DEPTHS, METRICS
from relayloop.bench.targets import logit

ERROR_METRICS = tuple(
    name for name, metric in METRICS.items() if metric.is_rms or name.endswith(("_kl", "_mae"))
)
"""The metrics on which a scorer is ranked against the no-evidence scorer.

Drifts and the order gap are excluded, because they are 0 for any constant score.
"""
_TIE_TOLERANCE = 1e-9


def build_no_evidence_scores(scores: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return `scores` with each family's prior as `log_odds`. `seed` is that of the families."""
    families = scores[["set", "family"]].drop_duplicates()
    priors = {
        family_id: _compute_prior_log_odds(split, family_id, seed)
        for split, family_id in families.itertuples(index=False)
    }
    return scores.assign(log_odds=scores["family"].map(priors), outside_training=None)


@lru_cache(maxsize=2**12)
def _compute_prior_log_odds(split: str, family_id: str, seed: int) -> float:
    """Draw the family again, since the scores table does not store its prior."""
    index = int(family_id.rpartition("-")[2])
    return logit(draw_family(split, index, seed).context.prior)


def compute_no_evidence_loop_metrics(runs: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the no-evidence scorer's value of each loop metric (equations 31 to 33).

    Parameters
    ----------
    runs
        The evaluated scorer's loop metrics, with a row for each run.
    scores
        The result of `build_no_evidence_scores`. The loop uses the families of its recursive set.

    Returns
    -------
    pandas.DataFrame
        The rows and columns of `runs`. `human_relays` is NaN, because it needs a simulation.
    """
    # Relays change no target, so a probe has the same target at each depth and in the loop.
    first, last = (
        scores[scores["view"] == view].set_index("family").loc[runs["family"]].set_index(runs.index)
        for view in ("relay-0", f"probe-{DEPTHS[0]}")
    )
    exact_update = last["exact_log_odds"] - first["exact_log_odds"]
    return runs.assign(
        feedback_drift=0.0,
        post_feedback_rmse=exact_update.abs(),
        final_mae=(last["log_odds"] - last["exact_log_odds"]).abs(),
        human_relays=float("nan"),
        update_slope=0.0,
        update_weight=exact_update**2,
        initial_mae=(first["log_odds"] - first["exact_log_odds"]).abs(),
        outside_training=float("nan"),
    )


def is_worse_than_no_evidence(table: pd.DataFrame, column: str) -> "pd.Series[bool]":
    """Return whether each row's `metric` is an error whose `column` exceeds `no_evidence`."""
    is_larger = table[column] > table["no_evidence"] + _TIE_TOLERANCE
    return is_larger & table["metric"].isin(ERROR_METRICS)
