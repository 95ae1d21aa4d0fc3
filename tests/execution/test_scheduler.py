"""A study's tables do not depend on its workers, its shards or any interruption."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pandas as pd
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relayloop import sim
from relayloop.bench import InputError
from relayloop.sim.results.columns import TABLE_NAMES

# Marker files in the working directory inject faults without changing the study's hash.
RULE_SOURCE = """
import os
import signal
import time
from pathlib import Path


def create_rule(fails_at: float = -1.0):
    def update_trust(trust, encounter):
        if Path("delay").exists():
            time.sleep(0.002)
        if encounter.log_odds > 4 and Path("kill-worker").exists():
            Path("kill-worker").unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
        should_fail = encounter.initial_trust == fails_at and encounter.log_odds > 0
        if should_fail and not Path("disable-failure").exists():
            raise ZeroDivisionError("injected failure")
        return (trust + encounter.confidence) / 2

    return update_trust
"""
SCENARIO_TEXT = """
model = "naive"
world.count = 160
trust.rule = "rules:create_rule"
sweep."trust.initial" = [0.2, 0.8]
"""
TASK_COUNT = 5


def write_study_files(directory):
    (directory / "rules.py").write_text(RULE_SOURCE)
    (directory / "study.toml").write_text(SCENARIO_TEXT)


@pytest.fixture(scope="module")
def uninterrupted_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    write_study_files(directory)
    return sim.run(directory / "study.toml", out=directory / "out")


@pytest.fixture
def expected(uninterrupted_results, tmp_path):
    """Writes `study.toml`, and returns its results from one uninterrupted process."""
    write_study_files(tmp_path)
    return uninterrupted_results


def assert_tables_equal(expected, directory, **tolerance):
    for name in (*TABLE_NAMES, "summary", "contrasts"):
        pd.testing.assert_frame_equal(
            pd.read_parquet(Path(directory, f"{name}.parquet")),
            pd.read_parquet(expected.directory / f"{name}.parquet"),
            check_exact=not tolerance,
            **tolerance,
        )


def start_study_process(*options):
    program = "from relayloop.cli.main import main; main()"
    command = [sys.executable, "-c", program, "run", "study.toml", "--out", "out", *options]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)


def list_run_parts():
    return list(Path("out").glob("runs.parquet/part*"))


def get_modification_times(paths):
    return {path: path.stat().st_mtime_ns for path in paths}


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("stop_signal", "options"), [(signal.SIGKILL, ["--workers=2"]), (signal.SIGINT, [])]
)
def test_a_running_study_locks_its_directory_and_resumes_after_a_signal(
    expected, stop_signal, options
):
    Path("delay").touch()
    with start_study_process(*options) as process:
        while not list_run_parts():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        workers = psutil.Process(process.pid).children()
        with pytest.raises(InputError, match="another process is writing"):
            sim.run("study.toml", out="out")
        process.send_signal(stop_signal)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    time.sleep(0.1)
    assert not any(map(is_alive, workers))

    stored_parts = list_run_parts()
    modification_times = get_modification_times(stored_parts)
    assert len(stored_parts) < TASK_COUNT
    with pytest.raises(InputError, match="holds another study"):
        sim.run("study.toml", {"rounds": 2}, out="out")
    Path("delay").unlink()
    assert_tables_equal(expected, sim.run("study.toml", out="out").directory)
    assert get_modification_times(stored_parts) == modification_times


# The study writes its manifest, then 7 files for each task, and then the summary files.
@pytest.mark.parametrize("successful_writes", [3, 7, 8, 11, 38])
def test_a_study_resumes_after_the_disk_fills_at_any_write(
    expected, successful_writes, monkeypatch, relayloop
):
    write_indices = count()
    original_fsync = os.fsync

    def fsync_until_full(descriptor):
        if next(write_indices) >= successful_writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        original_fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync_until_full)
        process = relayloop("run", "study.toml", "--out", "out")
    assert process.returncode == 1
    assert "No space left" in process.stderr
    assert_tables_equal(expected, sim.run("study.toml", out="out").directory)


@pytest.mark.parametrize("options", [["--workers", "2"], ["--ray"]])
@pytest.mark.usefixtures("blank_figures")
def test_a_killed_worker_is_replaced(expected, options, relayloop):
    Path("kill-worker").touch()
    process = relayloop("run", "study.toml", "--out", "out", *options)
    assert process.returncode == 0, process.stderr
    assert not Path("kill-worker").exists()
    assert_tables_equal(expected, "out")


def test_a_task_that_always_kills_its_worker_stops_the_study(expected):
    remove_marker = 'Path("kill-worker").unlink(missing_ok=True)'
    Path("rules.py").write_text(RULE_SOURCE.replace(remove_marker, "pass"))
    Path("kill-worker").touch()
    with pytest.raises(ConnectionError, match="a worker died 3 times"):
        sim.run("study.toml", {"world.count": 40}, out="out", workers=2)


def test_a_finished_study_recomputes_only_a_deleted_part(expected):
    shutil.copytree(sim.run("study.toml", out="original").directory, "out")
    progress_calls = []
    sim.run("study.toml", out="out", progress=lambda *call: progress_calls.append(call))
    assert progress_calls == []
    list_run_parts()[0].unlink()
    assert_tables_equal(expected, sim.run("study.toml", out="out").directory)


def test_shards_share_a_directory_and_the_last_writes_the_summary(expected):
    unfinished = sim.run("study.toml", out="out", shard="3/3")
    with pytest.raises(InputError, match="not finished"):
        unfinished.read_table("runs")
    with (
        start_study_process("--shard", "1/3") as first,
        start_study_process("--shard", "2/3") as second,
    ):
        assert first.wait() == 0
        assert second.wait() == 0
    assert_tables_equal(expected, "out")
    assert Path("out/report.html").exists()
    with pytest.raises(InputError, match="write it as I/N"):
        sim.run("study.toml", shard="4/3")


def test_failed_runs_are_recorded_and_retried(expected, relayloop, request):
    arguments = ["run", "study.toml", "--out", "out", "--set", "trust.fails_at=0.8"]
    process = relayloop(*arguments)
    results = sim.read_results("out")
    high_trust_runs = expected.runs.loc[expected.runs["trust.initial"] == 0.8, "run"]
    runs_with_positive_report = expected.beliefs.query("round < 3 and log_odds > 0")["run"]
    failed_runs = sorted(set(high_trust_runs) & set(runs_with_positive_report))
    assert list(results.failures["run"]) == failed_runs
    assert set(results.failures["error"]) == {"ZeroDivisionError: injected failure"}
    assert list(results.summary["failed"]) == [0, len(failed_runs)]
    assert process.returncode == 1
    assert f"{len(failed_runs)} of 320 runs failed" in process.stdout
    remaining_beliefs = expected.beliefs[~expected.beliefs["run"].isin(failed_runs)]
    assert results.beliefs.equals(remaining_beliefs.reset_index(drop=True))

    Path("disable-failure").touch()
    request.getfixturevalue("blank_figures")
    assert relayloop(*arguments).returncode == 0
    assert_tables_equal(expected, "out")


def test_a_prompt_beyond_the_context_length_fails_only_its_own_run(tiny):
    scenario = {
        "world": {"count": 2},
        "models": {"m": {"name": str(tiny())}},
        "relay": {"rule": "fixed"},
        "sweep": {"relay.count": [1, 99]},
    }
    with pytest.warns(UserWarning, match="context"), pytest.raises(sim.RunsFailed) as error:
        sim.run(scenario)
    assert list(error.value.results.summary["failed"]) == [0, 2]


def test_editing_a_module_that_a_rule_imports_creates_a_new_study():
    Path("helper.py").write_text("TRUST = 0.25")
    Path("custom.py").write_text("import helper\ndef create_rule(): return lambda *_: helper.TRUST")
    scenario = {"model": "exact", "world": {"count": 1}, "trust": {"rule": "custom:create_rule"}}
    assert set(sim.run(scenario).trust["trust"]) == {0.25}
    Path("helper.py").write_text("TRUST = 0.5")
    assert set(sim.run(scenario).trust["trust"]) == {0.5}


def test_language_model_results_are_equal_with_workers_and_with_the_cache(tiny):
    scenario = {
        "world": {"count": 12},
        "models": {"m": {"name": str(tiny())}},
        "sweep": {"trust.initial": [0.0, 0.5, 1.0]},
    }
    serial = sim.run(scenario, out="serial", cache=False)
    assert_tables_equal(serial, sim.run(scenario, out="parallel", workers=2).directory, atol=1e-3)
    assert_tables_equal(serial, sim.run(scenario, out="cached").directory, atol=1e-3)


def test_an_evaluation_is_equal_with_shards_and_workers():
    serial = sim.evaluate("naive", quick=True, out="serial")
    assert not sim.evaluate("naive", quick=True, out="sharded", shard="0/2").finished
    sharded = sim.evaluate("naive", quick=True, out="sharded", shard="1/2", workers=2)
    assert sharded.metrics.equals(serial.metrics)


@settings(max_examples=15)
@given(
    trust_rule=st.sampled_from(["confidence", "fixed", "asymmetric", "beta", "agreement"]),
    relay_rule=st.sampled_from(["confidence", "threshold", "random"]),
    belief_rule=st.sampled_from(["tally", "degroot"]),
    seed=st.integers(0, 99),
)
def test_a_deduplicated_trust_sweep_equals_its_runs_simulated_separately(
    trust_rule, relay_rule, belief_rule, seed
):
    scenario = {
        "seed": seed,
        "rounds": 2,
        "model": "naive",
        "world": {"count": 2, "reveal": 1},
        "cast": {
            "source": {"kind": "source"},
            "assistant": {"kind": "model"},
            "people": {"kind": "human", "count": 2},
        },
        "trust": {"rule": trust_rule},
        "relay": {"rule": relay_rule},
        "belief": {"rule": belief_rule},
        "remedy": {"max_depth": 4},
        "sweep": {"trust.initial": [0.0, 0.1, 0.15, 0.5, 0.55, 1.0, {"uniform": [0, 1]}]},
    }
    results = sim.run(scenario)
    models = [
        sim.FeedbackModel(condition.compiled, family)
        for condition in sim.load_study(scenario).conditions
        for family in range(2)
    ]
    expected_trust_rows = []
    for run_number, model in enumerate(models):
        model.run_model()
        trust = model.log.trust
        rows = zip(trust.round, trust.agent, trust.toward, trust.trust, trust.relays, strict=True)
        expected_trust_rows += [(run_number, 0, *row) for row in rows]
    expected_log_odds = [row.log_odds for model in models for row in model.log.beliefs]
    expected_report_counts = [len(model.ledger.messages) for model in models]
    assert list(results.trust.itertuples(index=False, name=None)) == expected_trust_rows
    assert list(results.beliefs["log_odds"]) == expected_log_odds
    assert list(results.reports.groupby("run").size()) == expected_report_counts
