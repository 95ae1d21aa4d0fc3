"""Runs of several episodes, in models and in studies."""

import numpy as np
import pandas as pd
import pytest

from relayloop import bench, sim
from relayloop.sim.results.columns import TABLE_NAMES
from relayloop.sim.studies import batch_runner
from tests.sim.scenario_builders import run_conditions, run_model

SCENARIO = {
    "episodes": 3,
    "rounds": 2,
    "model": "naive",
    "activation": "random",
    "world": {"prior": 0.4, "reliability": {"uniform": [0.6, 0.9]}},
    "trust": {"rule": "beta"},
    "cast": {
        "sensor": {"kind": "source"},
        "assistant": {"kind": "model", "hub": "both", "learning": {"rule": "refit"}},
        "people": {
            "kind": "human",
            "count": 3,
            "observes": [0],
            "speaks": "belief",
            "bias": {"uniform": [-1, 1]},
        },
    },
    "network": {"kind": "random", "probability": 0.5},
}
STUDY = SCENARIO | {"replicates": 4, "sweep": {"trust.initial": [0.2, 0.9]}}
ROUND_COUNT = 4
"""In each episode: two of speech, one for the final belief and one for the probe."""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return sim.run(STUDY, out=tmp_path_factory.mktemp("episodes"))


def list_beliefs(models):
    return [
        (index, episode, row.round, row.agent, row.log_odds)
        for index, model in enumerate(models)
        for episode, record in enumerate(model.finished_episodes)
        for row in record.beliefs
    ]


def test_a_study_stores_every_episode_of_its_runs(results):
    models = [model for replicates in run_conditions(STUDY) for model in replicates]
    rows = results.beliefs[["run", "episode", "round", "agent", "log_odds"]]
    assert list(rows.itertuples(index=False, name=None)) == list_beliefs(models)
    for name in TABLE_NAMES:
        assert results.read_table(name).groupby(["run", "episode"]).ngroups == 8 * 3
    record = models[5].finished_episodes[2]
    assert len(results.graph(5, episode=2).reports) == len(record.messages)
    transcript = results.transcript(5, 3, "assistant", episode=2)
    [row] = [row for row in record.beliefs if (row.round, row.agent) == (3, "assistant")]
    agent = results.read_table("agents", 5, 2).set_index("agent").loc["assistant"]
    assert agent["bias"] + agent["slope"] * bench.naive_log_odds(transcript) == pytest.approx(
        row.log_odds
    )


def test_conditions_share_each_episode_and_episodes_share_the_agents(results):
    keys = results.runs[["run", "episode", "replicate"]]
    observations = results.reports[results.reports["observed"].map(len) > 0]
    worlds = observations.groupby(["run", "episode"])["observed"].agg(lambda rows: str(list(rows)))
    worlds = keys.merge(worlds.reset_index()).merge(results.read_table("worlds"))
    assert set(
        worlds.groupby(["replicate", "episode"])[["observed", "truth"]].nunique().stack()
    ) == {1}
    assert worlds.groupby("run")["observed"].nunique().min() > 1
    assert set(worlds.groupby("run")["setting"].nunique()) == {1}
    people = keys.merge(results.agents.query("group == 'people'"))
    people["hears"] = people["hears"].map(tuple)
    assert set(people.groupby(["replicate", "agent"])[["bias", "hears"]].nunique().stack()) == {1}
    assert people["bias"].nunique() == 4 * 3


def test_summaries_average_the_episodes_and_resample_whole_runs(results):
    columns = ["accuracy", "brier", "signed_bias"]
    runs = results.runs
    by_episode = runs.groupby(["trust.initial", "episode"])[columns].mean()
    pd.testing.assert_frame_equal(
        results.episodes.set_index(["trust.initial", "episode"])[columns], by_episode
    )
    expected = runs.groupby("condition")[columns].mean().to_numpy()
    np.testing.assert_allclose(results.summary[columns], expected)
    np.testing.assert_allclose(results.contrasts[columns], [expected[1] - expected[0]])
    assert list(results.summary["runs"]) == list(results.summary["units"]) == [4, 4]
    assert list(results.contrasts["paired_units"]) == [4]


def test_a_stopped_study_resumes_with_two_workers(results, monkeypatch):
    monkeypatch.setattr("relayloop.sim.studies.plan._MIN_RUNS_PER_TASK", 2)
    assert not sim.run(STUDY, out="out", shard="0/2").finished
    resumed = sim.run(STUDY, out="out", workers=2)
    for name in TABLE_NAMES:
        pd.testing.assert_frame_equal(resumed.read_table(name), results.read_table(name))
    pd.testing.assert_frame_equal(resumed.episodes, results.episodes)


def test_deduplicated_runs_have_their_own_trust_in_every_episode(monkeypatch):
    scenario = {
        "episodes": 4,
        "model": "naive",
        "world": {"prior": 0.4},
        "relay": {"rule": "random"},
        "cast": {
            "sensor": {"kind": "source"},
            "assistant": {"kind": "model"},
            "relayer": {"kind": "human", "belief": {"rule": "exact"}},
        },
        "sweep": {"trust.rule": ["beta", "fragile"], "trust.initial": [0.1, 0.5, 0.5001]},
    }
    simulated = []

    def create_model(*arguments, **options):
        simulated.append(arguments)
        return sim.FeedbackModel(*arguments, **options)

    monkeypatch.setattr(batch_runner, "FeedbackModel", create_model)
    results = sim.run(scenario)
    models = [model for [model] in run_conditions(scenario)]
    records = [record for model in models for record in model.finished_episodes]
    assert len(simulated) == 4
    assert list(results.trust["trust"]) == [value for item in records for value in item.trust.trust]
    assert list(results.beliefs["log_odds"]) == [row[-1] for row in list_beliefs(models)]


def test_lockstep_batches_runs_across_episode_boundaries():
    batch_sizes = []

    class CountingScorer:
        def score(self, transcripts):
            batch_sizes.append(len(transcripts))
            return list(map(bench.naive_log_odds, transcripts))

    scorers = {"naive": CountingScorer()}
    variants = [{"episodes": 3}, {"episodes": 2, "rounds": 1}]
    models = [sim.FeedbackModel(SCENARIO, scorers=scorers, **keys) for keys in variants]
    while any(model.running for model in models):
        sim.lockstep(models)
    # An episode's last round before the probe is also scored without relays.
    assert batch_sizes == [2, 3, 3, 2, 3, 2, 2, 1, 1, 1, 2, 1]
    assert list_beliefs(models) == list_beliefs([run_model(SCENARIO, keys) for keys in variants])


def test_the_data_collector_counts_steps_over_all_episodes():
    model = sim.FeedbackModel(SCENARIO)
    model.run_model()
    table = model.datacollector.get_model_vars_dataframe()
    expected_keys = [list(divmod(step, ROUND_COUNT)) for step in range(3 * ROUND_COUNT)]
    assert table[["episode", "round"]].to_numpy().tolist() == expected_keys
    expected_briers = [record.endpoints["brier"] for record in model.finished_episodes]
    assert table["brier"].dropna().to_dict() == dict(zip([3, 7, 11], expected_briers, strict=True))
    rows = model.datacollector.get_agent_vars_dataframe().dropna().reset_index()
    assert set(rows[["Step", "agent", "log_odds"]].itertuples(index=False, name=None)) == {
        (episode * ROUND_COUNT + round_index, agent, log_odds)
        for _, episode, round_index, agent, log_odds in list_beliefs([model])
    }


@pytest.mark.parametrize("step_count", [1, ROUND_COUNT], ids=["within", "between"])
def test_added_and_removed_agents_stay_so_in_later_episodes(step_count):
    model = sim.FeedbackModel(SCENARIO, **{"cast.assistant.audience": "private"})
    for _ in range(step_count):
        model.step()
    model.members["people-2"].remove()
    recruit = sim.HumanAgent(model, model.create_agent_config("people"))
    model.network.add_edge("assistant", recruit.name)
    model.run_model()
    expected = {"people-1", "people-3", "people-4"}
    assert "people-2" in [row.agent for row in model.finished_episodes[0].agents]
    for record in model.finished_episodes[1:]:
        assert {row.agent for row in record.agents} == {"sensor", "assistant", *expected}
        assert {row.listener for row in record.beliefs} == {None, *expected}
        observers = {item.speaker for item in record.messages if item.kind == "observation"}
        assert observers == {"sensor", "", *expected}
    assert recruit.mind.trust_in("assistant") != 0.5


def test_each_episode_of_each_run_has_a_family_of_its_own():
    models = [sim.FeedbackModel({"model": "exact", "episodes": 3}, family) for family in range(3)]
    for model in models:
        model.run_model()
    contexts = {repr(record.context) for model in models for record in model.finished_episodes}
    assert len(contexts) == 9
