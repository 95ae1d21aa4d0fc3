import json
import re

import pytest

from relayloop import sim


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    scenario = {
        "world": {"count": 8},
        "trust": {"rule": "fixed"},
        "relay": {"rule": "threshold", "above": 0.3},
        "sweep": {"model": ["exact", "naive"], "trust.initial": [0, 0.25, 0.5]},
    }
    return sim.run(scenario, out=tmp_path_factory.mktemp("study"))


def test_plan_prints_the_key_to_set_and_its_caveats(relayloop, study):
    arguments = ["plan", study.directory, "--endpoint", "feedback_drift", "--width", 1]
    output = relayloop(*arguments).stdout
    rows = [json.loads(line) for line in relayloop(*arguments, "--json").stdout.splitlines()]
    assert len(rows) == 6 + 9
    count = max(row["recommended_count"] or 0 for row in rows[:6])
    assert re.search(rf"For the conditions .*: --set world.count={count}\n", output)
    assert "no_variance: all pilot units agree" in output


def test_plan_warns_of_a_count_beyond_the_limits(relayloop, study):
    process = relayloop("plan", study.directory, "--endpoint", "feedback_drift", "--width", 1e-4)
    assert "exceeds a study's limit" in process.stdout


def test_crossings_prints_each_model_and_shows_drift_with_the_update_slope(relayloop, study):
    output = relayloop("crossings", study.directory, "--endpoint", "human_relays", "--level", 1)
    assert re.search(r"naive +confirmed +rising +0.3333 +0.25 to 0.5", output.stdout)
    output = relayloop("crossings", study.directory, "--endpoint", "feedback_drift", "--level", 1)
    assert re.search(r"exact +below .* 1\.000 +0\.000", output.stdout)


def test_an_infinite_bound_is_null_in_json(relayloop, study):
    options = ["--endpoint", "human_relays", "--level", 0, "--json"]
    row = json.loads(relayloop("crossings", study.directory, *options).stdout.splitlines()[0])
    assert (row["status"], row["crossing_low"], row["crossing_high"]) == ("possible", None, 0.5)


def test_a_format_1_pilot_with_too_few_families_is_rejected(relayloop, data):
    process = relayloop("plan", data / "format-1", "--endpoint", "feedback_drift", "--width", 1)
    assert (process.returncode, process.stdout) == (2, "")
    assert "run it again with a larger world.count" in process.stderr
