"""Means over the beliefs of one episode."""

import math
from collections.abc import Iterable, Sequence

from relayloop.sim.run_log import BeliefRow


def compute_mean(values: Sequence[float]) -> float:
    """Return the mean of `values`, or NaN if there is none."""
    return math.fsum(values) / len(values) if values else math.nan


def compute_share(flags: Iterable[bool | None]) -> float:
    """Return the share of True among the `flags` that are not None."""
    return compute_mean([flag for flag in flags if flag is not None])


def compute_mean_error(rows: Iterable[BeliefRow]) -> float:
    """Return the mean distance of the beliefs `rows` from the exact log odds of the seen graph."""
    return compute_mean([abs(row.log_odds - row.exact_log_odds) for row in rows])
