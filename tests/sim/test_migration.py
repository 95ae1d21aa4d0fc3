"""Results of earlier releases, which lack newer tables and columns."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from relayloop import bench, sim
from tests.earlier_releases import remove_file_records

SCENARIO = {
    "replicates": 4,
    "activation": "random",
    "model": "naive",
    "world": {"prior": 0.4},
    "cast": {
        "sensors": {"kind": "source", "count": 2},
        "people": {"kind": "human", "count": 2, "observes": [1], "memory": 4},
        "assistant": {"kind": "model"},
    },
    "network": {"kind": "random", "probability": 0.5},
    "lineage": {"drop": 0.2, "pose": 0.2},
    "sweep": {"remedy.collapse": [False, True]},
}


@pytest.fixture(scope="module")
def current_results(tmp_path_factory):
    return sim.run(SCENARIO, out=tmp_path_factory.mktemp("current"))


def remove_endpoint(path, name):
    table = pq.read_table(path)
    columns = [column for column in table.column_names if column.startswith(name)]
    pq.write_table(table.drop_columns(columns), path)


def test_reconstructed_transcripts_equal_recorded_ones(current_results):
    shutil.copytree(current_results.directory, "old")
    remove_file_records(Path("old"), format=1)
    shutil.rmtree("old/transcripts.parquet")
    old_results = sim.read_results("old")
    for run in (0, 1, 5, 6):
        recorded, reconstructed = current_results.load_replay(run), old_results.load_replay(run)
        assert recorded.has_recorded_transcripts
        assert not reconstructed.has_recorded_transcripts
        for row in recorded.beliefs.itertuples():
            expected = bench.render(recorded.build_transcript(row.round, row.agent))
            assert bench.render(reconstructed.build_transcript(row.round, row.agent)) == expected


def test_an_endpoint_that_a_directory_lacks_reads_as_missing(current_results):
    directory = Path(shutil.copytree(current_results.directory, "old"))
    parts = list(directory.glob("runs.parquet/*"))
    for path in (*parts, directory / "summary.parquet", directory / "contrasts.parquet"):
        remove_endpoint(path, "brier")
    old_results = sim.read_results(directory)
    for name in ("runs", "summary", "contrasts"):
        table, expected = getattr(old_results, name), getattr(current_results, name)
        missing = [column for column in expected if column.startswith("brier")]
        assert table[missing].isna().all(axis=None)
        pd.testing.assert_frame_equal(table.drop(columns=missing), expected.drop(columns=missing))


def test_a_stopped_study_of_the_previous_release_is_another_study(data):
    manifest_path = Path(shutil.copytree(data / "format-1", "stopped"), "manifest.json")
    manifest = json.loads(manifest_path.read_text()) | {"finished": False}
    manifest_path.write_text(json.dumps(manifest))
    contents = {path: path.read_bytes() for path in Path("stopped").iterdir()}
    with pytest.raises(bench.InputError, match="holds another study"):
        sim.run(data / "loop.toml", {"model": "naive", "world.count": 1}, out="stopped")
    assert {path: path.read_bytes() for path in contents} == contents


def test_format_1_opens_whole_as_episode_0(data):
    results = sim.read_results(data / "format-1")
    for name in ("runs", "beliefs", "trust", "reports", "agents", "worlds"):
        stored = pd.read_parquet(data / "format-1" / f"{name}.parquet")
        table = results.read_table(name)
        pd.testing.assert_frame_equal(table[stored.columns], stored)
        assert set(table["episode"]) == {0}
        assert results.read_table(name, episode=0).equals(table)
        assert results.count_rows(name, episode=1) == 0
    assert results.episodes.drop(columns="episode").equals(results.summary)
    assert results.summary["signed_bias"].isna().all()
    assert results.failures.empty
    assert results.contrasts.empty
    for row in results.beliefs.itertuples():
        transcript = results.transcript(row.run, row.round, row.agent)
        assert bench.naive_log_odds(transcript) == pytest.approx(row.log_odds)
    for run, rows in results.reports.groupby("run"):
        for is_true in (False, True):
            assert list(results.graph(run, true=is_true).graph) == list(rows["id"])
    with pytest.raises(bench.InputError, match="episode 1 is not in these results"):
        results.graph(0, episode=1)
