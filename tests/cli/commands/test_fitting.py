"""`relayloop fit`, and the report of a scenario that restages an experiment."""

import tomllib
from pathlib import Path

import pandas as pd
import pytest

from perf.fitting import draw_judgments
from relayloop import sim
from relayloop.cli.reports.observed import list_observed_sections
from relayloop.sim.results.observed import compare_with_observed


def test_fit_prints_keys_that_a_scenario_accepts_and_writes_its_report(relayloop):
    draw_judgments(15, 8, seed=0).to_csv("judgments.csv", index=False)
    process = relayloop("fit", "judgments.csv", "--set=response.gain_spread=0.5", "--out=fit")
    assert process.returncode == 0, process.stderr
    assert "belief.discount is not identified" in process.stdout
    assert "by 5 held-out people" in process.stdout
    keys = Path("fit/keys.toml").read_text()
    assert keys in process.stdout
    people = tomllib.loads(keys)["cast"]["people"]
    study = sim.load_study({"cast": {"source": {"kind": "source"}, "people": people}})
    config = study.conditions[0].compiled.groups["people"].config
    estimates = pd.read_csv("fit/parameters.csv", index_col="key")["estimate"]
    assert config.initial_trust == pytest.approx(estimates["trust.initial"], rel=1e-3)
    assert config.response.gain_spread == 0.5
    assert "nobody moves" in Path("fit/report.html").read_text("utf-8")


def test_fit_refuses_a_missing_file_in_one_line(relayloop):
    process = relayloop("fit", "absent.csv", "--rule", "advice")
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "absent.csv" in process.stderr


def test_each_observed_figure_stands_beside_the_endpoint_of_its_condition():
    results = sim.run("experiment-consensus", {"replicates": 5})
    rows = compare_with_observed(results)
    updates = results.summary.set_index("label")["update"]
    fitted = rows[rows["status"] == "fitted"]
    assert list(fitted["observed"].round(1)) == [20.1, 18.5]
    assert list(fitted["simulated"]) == [updates["four sources"], updates["one source"]]
    [section] = list_observed_sections(results)
    assert set(section.table["Status"]) == {"fitted", "predicted"}
