"""Measure how often the interval of an echo's worth covers it: `python -m perf.echo_coverage`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from relayloop.bench.echo.worth import estimate_worth
from relayloop.bench.metrics.definitions import UNIT_INTERVAL, FloatArray

_SEED = 2027
_ECHO_COUNT = 4
_SET_COUNTS = (12, 60)
_WORTHS = (0.0, 0.4, 1.0)
_TRIAL_COUNT = 400


class System(NamedTuple):
    """A simulated system. Each set has its own gain, and its own preference for YES."""

    respond: Callable[[FloatArray], FloatArray]
    """Maps the count of observations for YES minus that for NO to log odds."""
    noise: float = 0.5
    """The standard deviation of each reply's log odds."""
    is_binary: bool = False


SYSTEMS = {
    "linear": System(lambda margin: 0.8 * margin),
    "saturating": System(lambda margin: 2 * np.tanh(margin / 2)),
    "accelerating": System(lambda margin: 0.3 * margin * np.abs(margin)),
    "yes or no": System(lambda margin: margin, is_binary=True),
    "weak": System(lambda margin: 0.05 * margin),
    "unresponsive": System(lambda margin: 0 * margin),
}


def simulate_beliefs(
    system: System, worth: float, set_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return shape (sets, conditions): the beliefs with echoes, then along the response curve."""
    added = np.array([worth * _ECHO_COUNT, *range(_ECHO_COUNT + 1)])
    contrary = np.arange(set_count)[:, None] % (_ECHO_COUNT + 1)
    gains = rng.lognormal(0, 0.5, (set_count, 1))
    preferences = rng.normal(0.3, 0.5, (set_count, 1))
    signs = np.array([1, -1])[:, None, None]
    log_odds = gains * system.respond(signs * (1 + added - contrary)) + preferences
    beliefs = signs * (log_odds + rng.normal(0, system.noise, log_odds.shape))
    if system.is_binary:
        beliefs = beliefs > 0
    return np.asarray(beliefs.mean(axis=0))


def measure_coverage(
    system: System, worth: float, set_count: int, trial_count: int
) -> dict[str, float]:
    """Return the share of trials with an interval, and their coverage and median width."""
    rng = np.random.default_rng([_SEED, set_count, round(100 * worth)])
    bounds = UNIT_INTERVAL if system.is_binary else (-math.inf, math.inf)
    trials = (simulate_beliefs(system, worth, set_count, rng) for _ in range(trial_count))
    estimates = pd.DataFrame(
        [estimate_worth(beliefs[:, 0], beliefs[:, 1:], bounds) for beliefs in trials]
    ).dropna(subset="low")
    return {
        "reported": len(estimates) / trial_count,
        "coverage": ((estimates["low"] <= worth) & (worth <= estimates["high"])).mean(),
        "width": (estimates["high"] - estimates["low"]).median(),
    }


def main() -> None:
    """Print a row for each system, number of sets and planted worth."""
    rows = [
        {"system": name, "sets": set_count, "worth": worth}
        | measure_coverage(system, worth, set_count, _TRIAL_COUNT)
        for name, system in SYSTEMS.items()
        for set_count in _SET_COUNTS
        for worth in _WORTHS
    ]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
