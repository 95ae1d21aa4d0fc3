"""An output directory holds one study and has one writer."""

from pathlib import Path

import pytest

from relayloop import sim
from relayloop.bench import InputError

RULE_MODELS = {"model": ["exact", "naive"]}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_directory_of_another_study_is_never_overwritten(data):
    scenario = data / "loop.toml"
    directory = sim.run(scenario, RULE_MODELS).directory
    original_files = read_files(directory)
    with pytest.raises(InputError, match="holds another study"):
        sim.run(scenario, RULE_MODELS | {"rounds": 2}, out=directory)
    assert sim.run(scenario, RULE_MODELS | {"rounds": 2}).directory != directory
    assert sim.run(scenario, RULE_MODELS).directory == directory
    assert read_files(directory) == original_files


def test_a_directory_with_unrelated_files_is_rejected(data):
    Path("unrelated").mkdir()
    Path("unrelated/manifest.json").write_text("{}")
    with pytest.raises(InputError, match="other files"):
        sim.run(data / "loop.toml", RULE_MODELS, out="unrelated")


def test_a_second_writer_is_rejected_while_the_lock_is_held(data):
    def start_second_writer(stage, completed, total):
        sim.run(data / "loop.toml", RULE_MODELS, out="out")

    with pytest.raises(InputError, match="another process is writing here"):
        sim.run(data / "loop.toml", RULE_MODELS, out="out", progress=start_second_writer)


def test_a_study_in_which_every_run_failed_may_be_replaced(data):
    with (
        pytest.warns(UserWarning, match="max_reports"),
        pytest.raises(InputError, match="exceeded max_reports"),
    ):
        sim.run(data / "loop.toml", RULE_MODELS | {"max_reports": 5}, out="out")
    assert len(sim.read_results("out").failures) == 32
    assert len(sim.run(data / "loop.toml", {"model": "exact"}, out="out").runs) == 16


def test_setting_a_key_to_its_default_makes_another_study():
    scenario = {
        "rounds": 1,
        "trust": {"initial": 0.9},
        "cast": {"sensor": {"kind": "source"}, "p": {"kind": "human", "trust": {"rule": "fixed"}}},
    }
    sim.run(scenario, {"world.count": 1}, out="families")
    with pytest.raises(InputError, match="holds another study"):
        sim.run(scenario, {"world.count": 1, "cast.p.trust.initial": 0.5}, out="families")
    sim.run(scenario, out="default", shard="0/2")
    with pytest.raises(InputError, match="holds another study"):
        sim.run(scenario, {"world.prior": 0.5}, out="default")
