"""Readers name a lost, truncated or foreign file. A study's command repairs the first two."""

import random
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow.parquet as pq
import pytest

from relayloop import bench, sim
from relayloop.bench import InputError
from relayloop.bench.metrics.comparison import read_comparison
from relayloop.cli.reports.comparison import write_comparison
from tests.earlier_releases import remove_file_records

STORED_EVALUATIONS = Path(__file__).parents[2] / "docs/evaluations"
# Each model has its own task.
SCENARIO = {"world": {"count": 2}, "sweep": {"model": ["exact", "naive"]}}


class StudyKind(NamedTuple):
    run: Callable
    read: Callable


KINDS = {
    "simulation": StudyKind(partial(sim.run, SCENARIO), sim.read_results),
    "evaluation": StudyKind(partial(sim.evaluate, "naive", quick=True), bench.read_evaluation),
    "weighting": StudyKind(partial(sim.weighting, "exact", quick=True), bench.read_weighting),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A directory with an intact study of each kind, and a simulation with another seed."""
    root = tmp_path_factory.mktemp("originals")
    for name, kind in KINDS.items():
        kind.run(out=root / name)
    sim.run(SCENARIO | {"seed": 99}, out=root / "other")
    return root


@pytest.fixture
def copy_study(originals):
    def copy_directory(name, is_earlier_release=False):
        directory = Path(shutil.copytree(originals / name, "out"))
        if is_earlier_release:
            remove_file_records(directory)
        return directory

    return copy_directory


def read_files(directory):
    paths = filter(Path.is_file, directory.rglob("[!.]*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def assert_same_tables(directory, expected_directory):
    for path in expected_directory.glob("*.parquet"):
        assert pq.read_table(directory / path.name).to_pandas().equals(pd.read_parquet(path))
    for path in expected_directory.glob("*.csv"):
        assert (directory / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("is_earlier_release", [False, True])
@pytest.mark.parametrize("name", KINDS)
def test_every_table_is_checked_and_repaired(copy_study, originals, name, is_earlier_release):
    directory = copy_study(name, is_earlier_release)
    KINDS[name].read(directory)
    rng = random.Random(0)
    damaged_files = {}
    for table in sorted(directory.glob("*.parquet")):
        path = rng.choice(sorted(table.iterdir())) if table.is_dir() else table
        content = path.read_bytes()
        damaged_files[path] = content[: rng.randrange(len(content))]
        path.write_bytes(damaged_files[path])
        with pytest.raises(InputError, match=f"{path.relative_to(directory)} is truncated"):
            KINDS[name].read(directory)
        path.unlink()
        with pytest.raises(InputError, match=rf"out: {table.name}.*again to repair it"):
            KINDS[name].read(directory)
        path.write_bytes(content)

    for path, content in list(damaged_files.items())[::2]:
        path.write_bytes(content)
    for path in list(damaged_files)[1::2]:
        path.unlink()
    KINDS[name].run(out=directory)
    assert_same_tables(KINDS[name].read(directory).directory, originals / name)


@pytest.mark.parametrize("is_earlier_release", [False, True])
def test_a_task_that_is_lost_from_every_table_is_found(copy_study, originals, is_earlier_release):
    directory = copy_study("simulation", is_earlier_release)
    for path in list(directory.glob("*/part-0000001.parquet")):
        path.unlink()
    with pytest.raises(InputError, match=r"part-0000001.parquet is missing|lacks 2 of 4 runs"):
        sim.read_results(directory)
    assert_same_tables(sim.run(SCENARIO, out=directory).directory, originals / "simulation")


def test_a_repair_keeps_the_files_of_intact_tasks(copy_study):
    directory = copy_study("simulation")
    times = {path: path.stat().st_mtime_ns for path in directory.glob("*/part-0000000.parquet")}
    (directory / "trust.parquet/part-0000001.parquet").unlink()
    assert not sim.run(SCENARIO, out=directory, shard="0/2").finished
    assert sim.run(SCENARIO, out=directory, shard="1/2").finished
    assert {path: path.stat().st_mtime_ns for path in times} == times


def test_a_stopped_study_recomputes_a_task_with_a_damaged_part(originals):
    directory = sim.run(SCENARIO, out="out", shard="0/2").directory
    path = directory / "beliefs.parquet/part-0000000.parquet"
    pq.write_table(pq.read_table(path).slice(1), path)
    assert_same_tables(sim.run(SCENARIO, out=directory).directory, originals / "simulation")


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("other/runs.parquet/part-0000000.parquet", "runs.parquet/part-0000000.parquet"),
        ("other/trust.parquet/part-0000001.parquet", "trust.parquet/part-0000001.parquet"),
        ("other/runs.parquet/part-0000000.parquet", "runs.parquet/part-0000007.parquet"),
        ("simulation/runs.parquet/part-0000001.parquet", "runs.parquet/part-0000000.parquet"),
        ("simulation/agents.parquet/part-0000000.parquet", "agents.parquet/copy.parquet"),
    ],
)
def test_a_foreign_part_is_refused_and_kept(copy_study, originals, source, target, is_finished):
    if is_finished:
        directory = copy_study("simulation")
    else:
        directory = sim.run(SCENARIO, out="out", shard="0/2").directory
    shutil.copy(originals / source, directory / target)
    files = read_files(directory)
    message = f"{target} is not a file that this study wrote"
    with pytest.raises(InputError, match=message):
        sim.run(SCENARIO, out=directory)
    with pytest.raises(InputError, match=message if is_finished else "not finished"):
        sim.read_results(directory)
    assert read_files(directory) == files


@pytest.mark.parametrize("path", ["summary.parquet", "beliefs.parquet/part-0000000.parquet"])
def test_a_file_of_an_earlier_release_is_refused_in_a_new_study(copy_study, originals, path):
    other = Path(shutil.copytree(originals / "other", "other"))
    remove_file_records(other)
    shutil.copy(other / path, copy_study("simulation") / path)
    with pytest.raises(InputError, match=f"{path} is not a file that this study wrote"):
        sim.read_results("out")


def test_duplicate_runs_of_an_earlier_release_are_never_summarized(copy_study):
    directory = copy_study("simulation", is_earlier_release=True)
    shutil.copy(*sorted(directory.glob("runs.parquet/*")))
    summary = (directory / "summary.csv").read_bytes()
    with pytest.raises(InputError, match=r"lacks 2 of 4 runs.*choose another --out"):
        sim.run(SCENARIO, out=directory)
    assert (directory / "summary.csv").read_bytes() == summary


@pytest.mark.parametrize("is_earlier_release", [False, True])
def test_a_truncated_csv_file_is_named_and_rewritten(copy_study, originals, is_earlier_release):
    path = copy_study("simulation", is_earlier_release) / "summary.csv"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.warns(UserWarning, match="summary.csv is truncated"):
        assert len(sim.read_results("out").summary) == 2
    assert_same_tables(sim.run(SCENARIO, out="out").directory, originals / "simulation")


def test_a_table_whose_parts_were_merged_is_checked_by_its_row_count(copy_study):
    path = copy_study("evaluation") / "scores.parquet"
    scores = pd.read_parquet(path)
    shutil.rmtree(path)
    scores.to_parquet(path)
    assert bench.read_evaluation("out").scores.equals(scores)
    scores[1:].to_parquet(path)
    for open_study in (
        partial(bench.read_evaluation, "out"),
        partial(KINDS["evaluation"].run, out="out"),
    ):
        with pytest.raises(InputError, match=f"has {len(scores) - 1:,} rows, expected"):
            open_study()


@pytest.mark.parametrize(
    "directory", sorted(STORED_EVALUATIONS.glob("*/")), ids=lambda path: path.name
)
def test_stored_evaluations_are_intact(directory, recwarn):
    is_weighting = (directory / "replies.parquet").exists()
    assert KINDS["weighting" if is_weighting else "evaluation"].read(directory).finished
    assert not recwarn.list


def test_a_comparison_with_a_truncated_table_is_refused(monkeypatch):
    monkeypatch.setattr("relayloop.cli.reports.comparison._FIGURES", ())  # slow to render
    evaluations = [[STORED_EVALUATIONS / name] for name in ("task-only", "lqet")]
    write_comparison(bench.compare(*evaluations, replicates=100), "out")
    path = Path("out/effects.csv")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=r"effects\.csv is truncated"):
        read_comparison("out")


def test_report_and_compare_name_the_damaged_file(copy_study, data, relayloop):
    (copy_study("simulation") / "agents.parquet/part-0000001.parquet").unlink()
    Path(shutil.copytree(data / "format-1", "old"), "trust.parquet").unlink()
    Path(shutil.copytree(STORED_EVALUATIONS / "reader", "reader"), "readings.parquet").unlink()
    cases = [
        (["report", "out"], "out: agents.parquet/part-0000001.parquet is missing"),
        (["report", "old"], "old: trust.parquet is missing"),
        (
            ["bench", "compare", "reader", STORED_EVALUATIONS / "lqet"],
            "reader: readings.parquet is missing",
        ),
    ]
    for arguments, message in cases:
        process = relayloop(*arguments)
        assert (process.returncode, process.stdout) == (2, "")
        assert re.fullmatch(f"error: {message}; .*\n", process.stderr)
