"""Threshold errors: decisions at a cutoff that differ from those of the exact probability."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from relayloop.bench.scorer import CENSORED
from relayloop.bench.targets import meets_threshold


def extend_censored_log_odds(replies: pd.DataFrame) -> "pd.Series[float]":
    """Return the `log_odds` of `replies`, with an infinity for a stated probability of 0 or 1."""
    log_odds = replies["log_odds"]
    return log_odds.mask(replies["status"] == CENSORED, log_odds * np.inf)


def compute_mean_replies(
    replies: pd.DataFrame, key_columns: list[str], cutoff: float
) -> pd.DataFrame:
    """Average the reported probabilities of `replies`, and compare each mean with `cutoff`.

    Parameters
    ----------
    replies
        Rows of `Weighting.grid`.
    key_columns
        The columns to group by. They must determine `exact_log_odds`.
    cutoff
        The decision threshold, as a probability of YES.

    Returns
    -------
    pandas.DataFrame
        A row for each group. `mean_probability` is over its `usable` replies. A group with none
        has no mean, and is neither a `miss` nor a `false_alarm`.
    """
    replies = replies.assign(probability=expit(extend_censored_log_odds(replies)))
    means = replies.groupby(key_columns, sort=False).agg(
        replies=("probability", "size"),
        usable=("probability", "count"),
        exact_log_odds=("exact_log_odds", "first"),
        mean_probability=("probability", "mean"),
    )
    means = means.assign(exact_probability=expit(means["exact_log_odds"]))
    decisions = classify_decisions(
        means["mean_probability"].transform(logit), means["exact_log_odds"], cutoff
    )
    return means.assign(
        miss=decisions["misses"], false_alarm=decisions["false_alarms"]
    ).reset_index()


def classify_decisions(
    log_odds: "pd.Series[float]", exact_log_odds: "pd.Series[float]", cutoff: float
) -> pd.DataFrame:
    """Return Boolean columns whose sums are the counts of wrong and of possible wrong decisions.

    A row whose `log_odds` is missing is False in every column.
    """
    is_usable = log_odds.notna()
    exact_is_above = meets_threshold(exact_log_odds, cutoff)
    reply_is_above = meets_threshold(log_odds, cutoff)
    return pd.DataFrame(
        {
            "misses": is_usable & exact_is_above & ~reply_is_above,
            "exact_above": is_usable & exact_is_above,
            "false_alarms": reply_is_above & ~exact_is_above,
            "exact_below": is_usable & ~exact_is_above,
        }
    )
