"""Time large and long runs: `python -m perf.scale mesa|large|rules|rounds|episodes`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import typer

from relayloop import sim
from relayloop.sim.rules.belief import BELIEF_RULES

app = typer.Typer()

_SCENARIO_PATH = Path(__file__).with_suffix(".toml")
_RULE_SCORERS = ("exact", "naive", "scaled:2")
_MAX_RSS_UNITS_PER_GIB = 2**30 if sys.platform == "darwin" else 2**20


class _Usage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_gib: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.1f} CPU s, {self.wall_seconds:.1f} s, {self.peak_gib:.2f} GiB"


def _measure_process(*command: object) -> _Usage:
    """Run `command`, and return its resource usage. Exit if it fails."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"{command} failed with exit code {os.waitstatus_to_exitcode(wait_status)}")
    peak_gib = usage.ru_maxrss / _MAX_RSS_UNITS_PER_GIB
    return _Usage(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak_gib)


def _measure_run(scenario: str | Path, *assignments: str, output_directory: str = "") -> _Usage:
    """Measure the whole `relayloop run` command, including its report."""
    executable = Path(sys.executable).with_name("relayloop")
    options = [f"--set={assignment}" for assignment in assignments]
    with tempfile.TemporaryDirectory() as temporary_directory:
        options.append(f"--out={output_directory or temporary_directory}")
        return _measure_process(executable, "run", scenario, *options)


def write_peer_inputs(results: sim.Results, directory: Path) -> None:
    """Write the observations and the network of the one run of `results`, for `scale_mesa`."""
    scenario = results.manifest.scenario
    model = sim.FeedbackModel(results.manifest.written, collect_data=False)
    model.step()
    messages = model.ledger.messages
    inputs = {
        "rounds": scenario["rounds"],
        "reliability": scenario["world"]["reliability"],
        "people": list(model.minds),
        "outcomes": {item.speaker: item.outcome for item in messages if item.kind == "observation"},
        "listeners": {name: list(listeners) for name, listeners in model.network.adjacency()},
    }
    (directory / "inputs.json").write_text(json.dumps(inputs))


def compare_peer_tables(results: sim.Results, directory: Path) -> float:
    """Return the largest difference between `results` and the peer's tables in `directory`.

    Raises
    ------
    AssertionError
        If they have different rows, or a report has different citations.
    """
    max_difference = 0.0
    for name, keys, columns in [
        ("beliefs", ["round", "agent"], ["log_odds", "exact_log_odds"]),
        ("trust", ["round", "agent", "toward"], ["trust"]),
    ]:
        actual = results.read_table(name).set_index(keys)[columns].sort_index()
        expected = pd.read_parquet(directory / f"{name}.parquet").set_index(keys).sort_index()
        assert actual.index.equals(expected.index), f"the rows of {name} differ"
        max_difference = max(max_difference, np.abs(actual - expected).to_numpy().max())
    peer_reports = pd.read_parquet(directory / "reports.parquet")
    assert list(results.reports["agent"]) == list(peer_reports["agent"]), "the reports differ"
    for cites, peer_cites in zip(results.reports["cites"], peer_reports["cites"], strict=True):
        assert set(cites) == {f"R{number}" for number in peer_cites}, "the citations differ"
    return max_difference


@app.command("mesa")
def benchmark_against_mesa(agents: int = 10_000) -> None:
    """Time `scale.toml` with `agents` people, and the same run in a plain Mesa model."""
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryDirectory() as peer_path:
        assignment = f"cast.people.count={agents}"
        usage = _measure_run(_SCENARIO_PATH, assignment, output_directory=directory)
        results = sim.read_results(directory)
        write_peer_inputs(results, Path(peer_path))
        peer_usage = _measure_process(sys.executable, "-m", "perf.scale_mesa", peer_path)
        print(f"relayloop: {usage}\nMesa: {peer_usage}")
        print(f"Mesa takes {peer_usage.cpu_seconds / usage.cpu_seconds:.2f} times as long")
        print(f"largest difference {compare_peer_tables(results, Path(peer_path)):.0e}")


@app.command("large")
def benchmark_large_network(agents: int = 100_000, rounds: int = 50) -> None:
    """Time `scale.toml` with `agents` people and `rounds` rounds."""
    print(_measure_run(_SCENARIO_PATH, f"cast.people.count={agents}", f"rounds={rounds}"))


@app.command("rules")
def benchmark_rules(agents: int = 10_000) -> None:
    """Time `scale.toml` with `agents` people for each belief rule, and as many of each scorer."""
    variants = {
        f"rule {rule}": [f"cast.people.count={agents}", f"cast.people.belief.rule={rule}"]
        for rule in BELIEF_RULES
    }
    models = ["cast.people.count=0", "cast.models.kind=model", f"cast.models.count={agents}"]
    variants |= {f"scorer {name}": [*models, f"model={name}"] for name in _RULE_SCORERS}
    durations = []
    for name, assignments in variants.items():
        usage = _measure_run(_SCENARIO_PATH, *assignments)
        durations.append(usage.cpu_seconds)
        print(f"{name:<17} {usage}", flush=True)
    print(f"the slowest takes {max(durations) / min(durations):.1f} times as long as the fastest")


def _time_rounds(scenario: dict[str, Any], round_count: int, repeats: int) -> float:
    """Return the least CPU seconds of `repeats` runs, without their setup and storage."""
    durations = []
    for _ in range(repeats):
        model = sim.FeedbackModel(scenario, rounds=round_count, collect_data=False)
        start = time.process_time()
        model.run_model()
        durations.append(time.process_time() - start)
    return min(durations)


@app.command("rounds")
def benchmark_long_runs(repeats: int = 3) -> None:
    """Time the rule `incest-free` and the scorer `naive` over few rounds and over many."""
    room = {"activation": "synchronous", "world": {"reliability": 0.7}}
    observers = {"count": 30, "observes": [0], "speaks": "belief"}
    people = {"people": observers | {"kind": "human", "belief": {"rule": "incest-free"}}}
    models = {"models": observers | {"kind": "model", "model": "naive"}}
    cases = [
        (f"{label}, 30 agents, {kind}", room | {"cast": cast, "network": {"kind": kind}}, *counts)
        for label, cast, kinds, counts in [
            ("incest-free", people, ["complete", "chain", "star", "small-world"], (10, 40)),
            ("naive", models, ["small-world"], (20, 200)),
        ]
        for kind in kinds
    ]
    cases.append(("naive, the paper's loop", {"model": "naive"}, 20, 200))
    for label, scenario, few_rounds, many_rounds in cases:
        short = _time_rounds(scenario, few_rounds, repeats)
        long = _time_rounds(scenario, many_rounds, repeats)
        print(
            f"{label}: {few_rounds} rounds {short:.3f} s, {many_rounds} rounds {long:.3f} s, "
            f"{long / short:.1f} times as long"
        )


@app.command("episodes")
def benchmark_episodes(agents: int = 50) -> None:
    """Time `scale.toml` with `agents` people and 5 rounds, over 100 episodes and over 1,000."""
    assignments = [f"cast.people.count={agents}", "cast.sources.count=5", "rounds=5"]
    usages = {
        count: _measure_run(_SCENARIO_PATH, *assignments, f"episodes={count}")
        for count in (100, 1000)
    }
    for count, usage in usages.items():
        print(f"{count:>5,} episodes: {usage}")
    print(f"{usages[1000].cpu_seconds / usages[100].cpu_seconds:.1f} times as long")


if __name__ == "__main__":
    app()
