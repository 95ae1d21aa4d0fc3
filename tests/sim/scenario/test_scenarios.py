"""Loading scenarios: sweeps, overrides, plug-ins and validation errors."""

import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from relayloop import sim
from relayloop.bench import InputError
from relayloop.scenarios import SCENARIOS

PLUGIN_SOURCE = """
from dataclasses import dataclass

from relayloop.bench import exact_log_odds
from relayloop.sim import ModelAgent


def create_asymmetric_rule(gain: float = 0.1, loss: float = 0.5):
    def update_trust(trust, encounter):
        rate = gain if encounter.confidence > trust else loss
        return trust + rate * (encounter.confidence - trust)

    return update_trust


def create_out_of_range_rule():
    return lambda trust, encounter: 2.0


@dataclass
class ScaledScorer:
    slope: float

    def score(self, transcripts):
        return [self.slope * exact_log_odds(transcript) for transcript in transcripts]


class ScalingAgent(ModelAgent):
    def __init__(self, model, config, *, factor: float = 1.0):
        super().__init__(model, config)
        self.factor = factor

    def step(self):
        self.report_belief(self.factor * self.mind.belief)
"""
CUSTOM_RULE = "custom:create_asymmetric_rule"


@pytest.fixture
def scenario_path(data):
    """The paper's loop, in a directory that also holds the plug-in module `custom`."""
    Path("study").mkdir()
    Path("study/custom.py").write_text(PLUGIN_SOURCE)
    Path("study/loop.toml").write_text((data / "loop.toml").read_text())
    return "study/loop.toml"


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_shipped_scenario_is_valid_and_its_first_line_is_a_question(name):
    assert sim.estimate(sim.load_study(name)).warnings == []
    assert SCENARIOS[name].read_text().partition("\n")[0].endswith("?")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"trust.intial": 0.5}, "trust: unknown key.* 'intial'; did you mean 'initial'"),
        ({"round": 2}, "unknown key 'round'; did you mean 'rounds'"),
        ({"trust.initial": 1.5}, "trust.initial: should be less than or equal to 1, not 1.5"),
        (
            {"trust.initial": {"uniform": [-1, 1]}},
            "trust.initial: should be greater than or equal to 0",
        ),
        ({"trust.memory": -1}, "trust: memory: should be greater"),
        (
            {"trust.rule": "confidense"},
            "unknown trust rule 'confidense'; did you mean 'confidence'",
        ),
        ({"trust.rule": "fixed", "trust.memory": 0.5}, "unknown key.*'memory'"),
        ({"trust.rule": "absent:rule"}, "No module named 'absent'"),
        ({"trust.rule": "custom:create_asymetric_rule"}, "did you mean 'create_asymmetric_rule'"),
        ({"trust.rule": CUSTOM_RULE, "trust.gain": "much"}, "gain: should be a valid number"),
        ({"model": "bse"}, "unknown model 'bse'; did you mean 'base'"),
        ({"models.base.nme": "x"}, "models.base: unknown key 'nme'"),
        ({"world.families": "recursiv"}, "unknown split"),
        ({"world.prior": 0.3}, "`count` conflicts with `prior`"),
        ({"rounds": True}, "rounds: must be a number, got true"),
        ({"sweep.rounds": []}, "sweep.rounds: must be a list"),
        ({"sweep.rounds": [1, 1]}, "listed twice"),
        (
            {"sweep.rounds": list(range(999)), "sweep.seed": list(range(999))},
            "the limit is 100,000",
        ),
        ({"replicates": 5, "model": "naive"}, "could not differ"),
        ({"show": ["drift"]}, "unknown endpoint"),
        ({"cast.assistant": {"kind": "model"}}, "no agent observes"),
        (
            {"cast.assistant": {"kind": "model", "trust": {}}},
            "cast.assistant: `trust` does not apply",
        ),
        ({"network": {"kind": "scale-free", "links": 5}}, "cannot be built on 3 agents"),
    ],
)
def test_a_validation_error_names_the_file_the_key_and_the_remedy(
    scenario_path, overrides, message
):
    with pytest.raises(InputError, match=f"^study/loop.toml: .*{message}"):
        sim.run(scenario_path, overrides)
    assert not Path("results").exists()


def test_letter_case_key_quoting_byte_order_mark_and_crlf_change_no_result(scenario_path):
    replacements = {
        "[trust]": "[Trust]",
        "rounds": "Rounds",
        '"confidence"': '"Confidence"',
        '"trust.initial"': "trust.initial",
    }
    text = Path(scenario_path).read_text()
    for original, replacement in replacements.items():
        text = text.replace(original, replacement)
    Path("variant.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    expected = sim.run(scenario_path, {"model": "naive"}).summary
    assert sim.run("variant.toml", {"model": "naive"}).summary.equals(expected)


def test_any_key_can_be_swept_and_each_rule_takes_its_own_parameters(scenario_path):
    overrides = {
        "model": "exact",
        "trust.initial": 0.3,
        "trust.gain": 0.2,
        "sweep.rounds": np.arange(1, 3),
        "sweep.trust.rule": ["fixed", "confidence", "asymmetric"],
    }
    results = sim.run(scenario_path, overrides)
    trust = results.trust.merge(results.runs, on="run")
    encounter_counts = trust.groupby(["run", "rounds"]).size().reset_index(name="count")
    assert set(encounter_counts["rounds"] - encounter_counts["count"]) == {0}
    assert set(trust.loc[trust["trust.rule"] == "fixed", "trust"]) == {0.3}
    assert trust.groupby("trust.rule")["trust"].mean().nunique() == 3


def test_all_models_are_swept_only_if_an_agent_uses_the_default_model():
    models = {"a": {"kind": "exact"}, "b": {"kind": "naive"}}
    assert sim.load_study({"models": models}).sweep == {"model": ["a", "b"]}
    assert list(sim.load_study("two-models").sweep) == ["cast.first.model", "cast.second.model"]
    with pytest.raises(InputError, match="no agent takes its scorer from this key"):
        sim.load_study("two-models", {"sweep.model": ["lqet"]})


def test_a_custom_rule_is_loaded_from_the_scenario_directory_and_reloaded_after_an_edit(
    scenario_path,
):
    overrides = {"model": "naive", "sweep.trust.gain": [0.1, 0.9]}
    custom = sim.run(scenario_path, overrides | {"trust.rule": CUSTOM_RULE})
    built_in = sim.run(scenario_path, overrides | {"trust.rule": "asymmetric"})
    assert custom.trust.equals(built_in.trust)
    assert custom.manifest.scenario["trust"]["loss"] == 0.5

    Path("study/custom.py").write_text(PLUGIN_SOURCE.replace("rate * (", "0 * ("))
    edited = sim.run(scenario_path, overrides | {"trust.rule": CUSTOM_RULE})
    assert edited.directory != custom.directory
    assert set(edited.trust["trust"]) == {0.2, 0.8}


def test_a_trust_value_out_of_range_fails_the_run(scenario_path):
    with pytest.raises(InputError, match="must return a value from 0 to 1, got 2"):
        sim.run(scenario_path, {"model": "exact", "trust.rule": "custom:create_out_of_range_rule"})


def test_a_custom_scorer_takes_swept_parameters(scenario_path):
    overrides = {
        "model": "custom",
        "models.custom.kind": "custom:ScaledScorer",
        "sweep.models.custom.slope": [0.1, 2.0],
    }
    summary = sim.run(scenario_path, overrides).summary
    assert list(summary["update_slope"]) == pytest.approx(list(summary["models.custom.slope"]))
    assert list(summary["responds"]) == list(summary["models.custom.slope"] > 1)


def test_a_custom_agent_class_takes_validated_parameters(scenario_path):
    cast = {
        "source": {"kind": "source"},
        "assistant": {"kind": "model", "agent": "custom:ScalingAgent"},
    }
    overrides = {"model": "exact", "cast": cast, "sweep.cast.assistant.parameters.factor": [0.0]}
    assert set(sim.run(scenario_path, overrides).reports["score"].dropna()) == {0.5}
    with pytest.raises(InputError, match="did you mean 'factor'"):
        sim.run(scenario_path, {"cast": cast, "cast.assistant.parameters.factr": 1})


def test_the_estimate_warns_of_the_context_length(tiny):
    study = sim.load_study({"rounds": 50, "models": {"m": {"name": str(tiny())}}})
    [warning] = sim.estimate(study).warnings
    assert "its context is 2,048" in warning


def test_redefining_a_rule_in_a_notebook_creates_a_new_study(monkeypatch):
    notebook = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    scenario = {"model": "exact", "world": {"count": 1}}
    for trust in (0.25, 0.5):
        exec(f"TRUST = {trust}\ndef create_rule(): return lambda *_: TRUST", vars(notebook))
        results = sim.run(scenario, {"trust.rule": notebook.create_rule})
        assert set(results.trust["trust"]) == {trust}
