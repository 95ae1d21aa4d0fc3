"""Time sweeps against Mesa's `batch_run`: `python -m perf.sweeps rules|model|large|divergence`."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import typer

from perf import mesa_baseline
from perf.timing import (
    DEFAULT_MODEL,
    describe_machine,
    measure_command,
    time_function,
    time_functions,
)
from relayloop import sim
from relayloop.bench import Scorer, Transcript, render
from relayloop.models import load_scorer

app = typer.Typer()

_TRUST_VALUES_2 = [0.2, 0.8]
_TRUST_VALUES_101 = [percent / 100 for percent in range(101)]
_TRUST_VALUES_100 = _TRUST_VALUES_101[1:]
_TRUST_VALUES_11 = _TRUST_VALUES_101[::10]

_ENDPOINTS = ["feedback_drift", "human_relays", "final_mae"]
_MODEL_KEY = "m"
_LQET_SPEC = {"adapter": "bundled:lqet"}


def _run_relayloop_sweep(
    model_spec: dict[str, str],
    family_count: int,
    seed: int,
    trust_values: list[float],
    **run_options: Any,
) -> np.ndarray:
    """Run a study, which writes every table and interval, and return `_ENDPOINTS` for each run."""
    scenario = {"seed": seed, "world": {"count": family_count}, "models": {_MODEL_KEY: model_spec}}
    overrides = {"sweep.trust.initial": trust_values}
    with tempfile.TemporaryDirectory() as output_directory:
        results = sim.run(scenario, overrides, out=output_directory, **run_options)
        return results.runs[_ENDPOINTS].to_numpy()


def _run_mesa_sweep(
    belief_function: mesa_baseline.BeliefFunction,
    family_count: int,
    seed: int,
    trust_values: list[float],
) -> np.ndarray:
    """Run the baseline, and return `_ENDPOINTS` for each run, in the same order as relayloop."""
    rows = mesa_baseline.run_sweep(family_count, seed, trust_values, belief_function)
    return np.array([[row[name] for name in _ENDPOINTS] for row in rows])


@app.command("rules")
def benchmark_exact_agent(runs: int = 20_000, seed: int = 101, repeats: int = 3) -> None:
    """Time sweeps of `runs` runs with the exact agent, in one process, `repeats` times."""
    for trust_values in (_TRUST_VALUES_101, _TRUST_VALUES_11, _TRUST_VALUES_2):
        family_count = runs // len(trust_values)
        arguments = (family_count, seed, trust_values)
        sweeps = {
            "mesa": partial(_run_mesa_sweep, mesa_baseline.compute_exact_log_odds, *arguments),
            "relayloop": partial(_run_relayloop_sweep, {"kind": "exact"}, *arguments),
        }
        seconds, endpoints = time_functions(sweeps, repeats)
        max_difference = np.abs(endpoints["mesa"] - endpoints["relayloop"]).max()
        print(
            f"{len(trust_values):>3} values, {family_count:,} families: "
            f"Mesa {seconds['mesa']:.2f} s, relayloop {seconds['relayloop']:.2f} s, "
            f"{seconds['mesa'] / seconds['relayloop']:.1f}x; "
            f"largest difference {max_difference:.0e}"
        )


def _time_preloaded_sweeps(
    model_spec: dict[str, str], scorer: Scorer, family_count: int, seed: int, repeats: int
) -> tuple[float, np.ndarray]:
    """Print the times for 2 and 101 trust values. Return the seconds and endpoints for 101."""
    run_sweep = partial(_run_relayloop_sweep, model_spec, family_count, seed)
    sweeps = {
        "2": partial(run_sweep, _TRUST_VALUES_2),
        "101": partial(run_sweep, _TRUST_VALUES_101),
    }
    # The patch keeps loading out of the time. It returns a new dict, since a worker clears it.
    with patch("relayloop.execution.worker.load_scorers", lambda *_: {_MODEL_KEY: scorer}):
        seconds, endpoints = time_functions(sweeps, repeats)
    print(
        f"{model_spec}, {family_count} families: 2 values {seconds['2']:.1f} s, 101 values "
        f"{seconds['101']:.1f} s, {seconds['101'] / seconds['2']:.2f} times the cost"
    )
    return seconds["101"], endpoints["101"]


def _load_transformers_belief_function(labels: tuple[str, str]) -> mesa_baseline.BeliefFunction:
    import torch

    from perf.transformers_baseline import TransformersBaseline

    baseline = TransformersBaseline(DEFAULT_MODEL, labels)

    @torch.inference_mode()
    def score_transcript(transcript: Transcript) -> float:
        return float(baseline.score_batch([render(transcript)]))

    return mesa_baseline.make_belief_function(score_transcript)


@app.command("model")
def benchmark_language_models(
    families: int = 16, peer_families: int = 1, seed: int = 101, repeats: int = 3
) -> None:
    """Time sweeps of `families` families with loaded language models and no disk cache.

    The Mesa baseline runs once, with the base model, on the first `peer_families` families.
    """
    print(describe_machine())
    scorer = load_scorer(cache=False, **_LQET_SPEC)
    _time_preloaded_sweeps(_LQET_SPEC, scorer, families, seed, repeats)
    base_spec = {"name": DEFAULT_MODEL, "readout": "logits"}
    scorer = load_scorer(cache=False, **base_spec)
    seconds, endpoints = _time_preloaded_sweeps(base_spec, scorer, families, seed, repeats)

    belief_function = _load_transformers_belief_function(scorer.model.labels)
    mesa_sweep = partial(_run_mesa_sweep, belief_function, peer_families, seed, _TRUST_VALUES_101)
    mesa_seconds, mesa_endpoints = time_function(mesa_sweep, repeats=1)

    endpoint_grid = endpoints.reshape(len(_TRUST_VALUES_101), families, len(_ENDPOINTS))
    matching_endpoints = endpoint_grid[:, :peer_families].reshape(mesa_endpoints.shape)
    max_difference = np.abs(mesa_endpoints - matching_endpoints).max()
    mesa_per_family = mesa_seconds / peer_families
    relayloop_per_family = seconds / families
    print(
        f"101 values, for each family: Mesa with transformers {mesa_per_family:.1f} s, "
        f"relayloop {relayloop_per_family:.2f} s, {mesa_per_family / relayloop_per_family:.0f}x; "
        f"largest difference {max_difference:.0e}"
    )


@app.command("large")
def benchmark_large_sweeps(workers: int = 1) -> None:
    """Time the whole `relayloop run` command, including its report, with `workers` processes."""
    sweeps = [
        (10_000, _TRUST_VALUES_2),
        (100_000, _TRUST_VALUES_2),
        (100_000, _TRUST_VALUES_100),
        (1_000_000, _TRUST_VALUES_100),
    ]
    for run_count, trust_values in sweeps:
        with tempfile.TemporaryDirectory() as output_directory:
            seconds, peak_gib = measure_command(
                "run",
                "trust-sweep",
                f"--out={output_directory}",
                "--set=model=naive",
                f"--set=world.count={run_count // len(trust_values)}",
                f"--set=trust.initial={trust_values}",
                f"--workers={workers}",
            )
            report_megabytes = Path(output_directory, "report.html").stat().st_size / 1e6
        print(
            f"{run_count:>9,} runs at {len(trust_values):>3} values: {seconds:.1f} s, "
            f"{peak_gib:.2f} GiB, report {report_megabytes:.1f} MB"
        )


@app.command("divergence")
def measure_divergence(families: int = 64, seed: int = 101) -> None:
    """Count the runs of `families` families whose endpoints change with the workers or cache."""
    run_sweep = partial(_run_relayloop_sweep, _LQET_SPEC, families, seed)
    reference = run_sweep(_TRUST_VALUES_11, cache=False)
    variants = {"two workers": {"workers": 2, "cache": False}, "a cache from another study": {}}
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        patch.dict("os.environ", RELAYLOOP_CACHE=cache_directory),
    ):
        run_sweep([0.55])  # fills the cache from another study
        for name, run_options in variants.items():
            differences = np.abs(run_sweep(_TRUST_VALUES_11, **run_options) - reference).max(axis=1)
            print(
                f"{name}: of {len(differences):,} runs, {(differences > 0).sum()} differ at all "
                f"and {(differences > 1e-4).sum()} by over 1e-4; "
                f"largest difference {differences.max():.1e}"
            )


if __name__ == "__main__":
    app()
