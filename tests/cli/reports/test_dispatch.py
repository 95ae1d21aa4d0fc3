import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from relayloop import bench, sim
from tests.earlier_releases import remove_file_records

DROPPED_ENDPOINTS = ("flagged", "outside_training", "misses")


def assert_report_states_a_finding(directory):
    assert re.search(r'"findings"><p>[^<]*\d\.\d{3}', Path(directory, "report.html").read_text())


def drop_endpoint_columns(table_path):
    """Remove `DROPPED_ENDPOINTS` and their intervals from a parquet file or directory."""
    paths = list(table_path.glob("*.parquet")) if table_path.is_dir() else [table_path]
    for path in paths:
        table = pq.read_table(path)
        columns = [name for name in table.column_names if name.startswith(DROPPED_ENDPOINTS)]
        assert set(DROPPED_ENDPOINTS) <= set(columns)
        pq.write_table(table.drop_columns(columns), path)


def test_results_of_format_1_can_be_reported_and_replayed(relayloop, data, monkeypatch):
    # Every figure is drawn from the old tables. Saving, which costs most, does not read them.
    Path("empty.png").touch()
    monkeypatch.setattr("relayloop.cli.reports.page.save", lambda *_: Path("empty.png"))
    shutil.copytree(data / "format-1", "old")
    assert relayloop("report", "old").returncode == 0
    assert_report_states_a_finding("old")
    results = sim.read_results("old")
    stored_log_odds = results.read_table("beliefs", 1)["log_odds"][4]
    assert bench.naive_log_odds(results.transcript(1, 4)) == pytest.approx(stored_log_odds)


def test_results_without_some_endpoints_and_transcripts_get_every_figure(relayloop):
    scenario = {
        "world": {"count": 2},
        "sweep": {"model": ["exact", "naive"], "trust.initial": [0.2, 0.5, 0.8]},
        "rounds": 2,
        "show": ["misses", "final_mae"],  # so that each figure has to draw a missing endpoint
    }
    directory = sim.run(scenario).directory
    for table_name in ("runs", "summary", "contrasts"):
        drop_endpoint_columns(directory / f"{table_name}.parquet")
    remove_file_records(directory, format=1)
    shutil.rmtree(directory / "transcripts.parquet")

    process = relayloop("report", directory)
    assert (process.returncode, process.stderr) == (0, "")
    stems = ["beliefs", "trust", "endpoints", "endpoints-trust.initial", "heatmap", "contrasts"]
    expected_files = {f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "png")}
    assert {path.name for path in (directory / "figures").iterdir()} == expected_files
    html = (directory / "report.html").read_text()
    assert html.count("<img ") == len(stems)
    assert "<td>n/a</td>" in html
    assert "The prompt:" in html


def test_the_report_of_a_weighting_study_is_rebuilt(relayloop):
    sim.weighting("exact", quick=True, out="weighting")
    assert relayloop("report", "weighting").returncode == 0
    assert_report_states_a_finding("weighting")


def test_an_evaluation_gets_a_report_with_its_primary_endpoints(relayloop, data):
    shutil.copytree(data.parents[1] / "docs/evaluations/lqet", "evaluation")
    assert relayloop("report", "evaluation").returncode == 0
    metrics = pd.read_csv("evaluation/metrics.csv").set_index(["set", "metric"])
    expected = f"Depth-8 drift is {metrics['value']['recursive', 'drift_8']:.4f} over"
    assert expected in Path("evaluation/report.html").read_text()


def test_the_report_of_a_comparison_is_rebuilt_identically(relayloop, data):
    evaluations = [data.parents[1] / "docs/evaluations" / name for name in ("task-only", "lqet")]
    relayloop("bench", "compare", *evaluations, "--replicates", 100, "--out", "comparison")
    original_report = Path("comparison/report.html").read_text()
    assert relayloop("report", "comparison").returncode == 0
    assert_report_states_a_finding("comparison")
    assert Path("comparison/report.html").read_text() == original_report
