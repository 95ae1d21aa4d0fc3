"""Time `relayloop fit`, and count how often its intervals cover: `python -m perf.fitting STEP`."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from scipy.special import expit, logit

from perf.timing import describe_machine, measure_command
from relayloop import sim
from relayloop.sim.fitting.estimation import Objective, maximize_likelihood
from relayloop.sim.fitting.parameters import RuleModel
from relayloop.sim.fitting.uncertainty import describe_parameters

app = typer.Typer()

PLANTED = {
    "trust.initial": 0.6,
    "belief.own_weight": 0.7,
    "response.move": 0.2,
    "response.move_slope": 5.0,
    "response.move_spread": 1.5,
    "response.gain_spread": 0.5,
    "response.noise": 0.3,
}


def draw_judgments(person_count: int, trial_count: int, seed: int) -> pd.DataFrame:
    """Return the answers of people with the parameters `PLANTED`, each to one independent adviser.

    This is the model of docs/fitting.md in numpy, and shares no code with the fit.
    """
    trust, own_weight, move, move_slope, move_spread, gain_spread, noise = PLANTED.values()
    rng = np.random.default_rng(seed)
    shape = person_count, trial_count
    before, advice = rng.integers(3, 98, (2, *shape)) / 100
    own = logit(before)
    target = own_weight * own + trust * logit(advice)
    gains = rng.lognormal(-(gain_spread**2) / 2, gain_spread, (person_count, 1))
    traits = rng.normal(logit(move), move_spread, (person_count, 1))
    moves = rng.random(shape) < expit(traits + move_slope * np.abs(expit(target) - before))
    moved = expit(own + gains * (target - own) + rng.logistic(0, noise, shape))
    columns: dict[str, Any] = {
        "person": np.repeat(np.arange(person_count), trial_count),
        "before": before,
        "advice": advice,
        "after": np.where(moves, moved, before).round(2),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


@app.command("time")
def time_fit(people: int = 1000, trials: int = 24) -> None:
    """Time the whole command, with its report."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "judgments.csv")
        draw_judgments(people, trials, seed=0).to_csv(path, index=False)
        seconds, peak_gib = measure_command("fit", path, "--rule=advice", f"--out={directory}/out")
    print(f"{describe_machine()}\n{people} people: {seconds:.1f} s, {peak_gib:.2f} GiB")


@app.command("coverage")
def count_coverage(repeats: int = 100, people: int = 60, trials: int = 12) -> None:
    """Print each parameter's mean estimate, and the share of intervals that hold its true value."""
    model = RuleModel("advice", None, {"belief.discount": 0}, has_verdicts=False)
    tables = []
    for seed in range(repeats):
        objective = Objective(model, sim.read_judgments(draw_judgments(people, trials, seed)))
        tables.append(describe_parameters(objective, maximize_likelihood(objective), seed))
    rows = pd.concat(tables).loc[list(PLANTED)]
    rows["planted"] = rows.index.map(PLANTED)
    rows["coverage"] = rows["planted"].between(rows["estimate_low"], rows["estimate_high"])
    print(rows.groupby("key")[["planted", "estimate", "coverage"]].mean().round(3))
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    app()
