from pathlib import Path

import pytest

from relayloop.bench import InputError
from relayloop.cli.viewer.controls import ScenarioControls
from relayloop.cli.viewer.session import ViewerSession

DESIGN = """
model = "exact"
world = { question = "Is it so?" }
sweep = { "trust.rule" = ["fixed", "confidence"], "lineage.pose" = [0.0, 0.2] }
conditions = [{ rounds = 1 }, { rounds = 2, activation = "random" }]
sample = { method = "lhs", count = 2, "trust.initial" = { from = 0, to = 1 }, "relay.shape" = [
    "chain", "star"
] }
"""


@pytest.fixture
def controls():
    Path("design.toml").write_text(DESIGN)
    return ScenarioControls("design.toml", {})


def test_the_controls_reach_every_condition_of_a_design(controls):
    names = ["trust.rule", "lineage.pose", "conditions", "trust.initial", "relay.shape", "model"]
    assert list(controls.controls) == names
    for index, condition in enumerate(controls.study.conditions):
        assert controls.compile_condition(controls.format_settings(index)) is condition.compiled


def test_a_value_outside_the_sweep_changes_only_its_own_key(controls):
    settings = controls.format_settings(15) | {"lineage.pose": "0.33"}
    expected_table = controls.study.conditions[15].compiled.to_resolved_table()
    expected_table["lineage"]["pose"] = 0.33
    assert controls.compile_condition(settings).to_resolved_table() == expected_table
    assert "lineage.pose = 0.33" in controls.list_applied_values(settings)


def test_trust_and_the_model_apply_to_every_group_only_once_changed():
    overrides = {
        "cast.people.trust.initial": 0.33,
        "cast.others": {"kind": "human"},
        "cast.assistants.mix.naive": 0.5,
    }
    controls = ScenarioControls("lost-citations", overrides)

    def compile_groups(changes):
        return controls.compile_condition(controls.format_settings(0) | changes).groups

    groups = compile_groups({"lineage.pose": "0.07"})
    assert [groups[name].config.initial_trust for name in ("people", "others")] == [0.33, 0.5]
    assert groups["assistants"].scorer_counts == {"naive": 1, "exact": 1}
    groups = compile_groups({"trust.initial": "0.9", "model": "1"})
    assert [groups[name].config.initial_trust for name in ("people", "others")] == [0.9, 0.9]
    assert groups["assistants"].scorer_counts["exact"] == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lineage.pose": "nan"}, "lineage.pose must be a finite number, got 'nan'"),
        ({"lineage.pose": "2"}, "lineage.pose"),
        ({"trust.rule": "my_rules:wary"}, "trust.rule must be an index from 0 to 1"),
        ({"belief.rule": "0"}, "unknown control 'belief.rule'"),
    ],
)
def test_an_invalid_setting_is_refused(controls, changes, message):
    with pytest.raises(InputError, match=message):
        controls.compile_condition(controls.format_settings(0) | changes)


def test_too_many_agents_and_an_unknown_world_are_refused(fetch_frame):
    with pytest.raises(InputError, match="at most 1,000 agents, got 1,001"):
        ViewerSession("cascade", {"cast.learners.count": 1001})
    with pytest.raises(InputError, match="world must be from 0 to 9999, got 10000"):
        fetch_frame(ViewerSession("cascade", {}), step=0, world=10_000)


@pytest.mark.parametrize(
    ("scenario", "overrides", "expected_value"),
    [
        ("lost-citations", {}, "lineage.pose = 0.2"),  # the headline
        ("lost-citations", {"lineage.pose": [0.4, 0], "lineage.drop": 0}, "lineage.pose = 0.4"),
        ("demo", {}, "model = naive"),
    ],
)
def test_a_scenario_opens_where_an_agent_is_first_misled(
    fetch_frame, scenario, overrides, expected_value
):
    session = ViewerSession(scenario, overrides)
    _, world, step = session.opening
    previous, frame = (fetch_frame(session, index, world=world) for index in (step - 1, step))
    assert expected_value in frame["applied"]
    assert any(group["misled_count"] for group in frame["groups"])
    assert not any(group["misled_count"] for group in previous["groups"])


def test_a_headline_that_removes_all_error_gives_way_to_its_baseline(fetch_frame, server):
    session = ViewerSession("telephone", {"models.writer": {"name": "smol", "url": server.url}})
    assert session.opening.step == 0
    applied = fetch_frame(session, step=0)["applied"]
    assert applied[:2] == ["wording.text_only = true", "remedy.infer = false"]
    assert server.requests == []


def test_opening_sends_no_request_to_a_served_model(server):
    overrides = {"models.served": {"name": "smol", "url": server.url}, "model": "served"}
    assert ViewerSession("lost-citations", overrides).opening.step == 0
    assert server.requests == []
