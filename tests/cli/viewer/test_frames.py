import math
from pathlib import Path

import pandas as pd
import pytest

from relayloop import bench, sim
from relayloop.cli.viewer.session import ViewerSession

TOWN = """
rounds = 2
episodes = 2
replicates = 2
model = "naive"
world = { question = "Is it so?", reliability = 0.7 }
lineage = { drop = 0.2, pose = 0.3 }
network = { kind = "small-world", degree = 2 }
cast.inspector = { kind = "source" }
cast.people = { kind = "human", count = 4, observes = [0], memory = 6 }
cast.adviser = { kind = "model", audience = "private", hub = "both" }
"""
CHAIN = """
rounds = 1
model = "exact"
world = { question = "Is it so?", reliability = 0.8, probe = false }
network = { kind = "edges", edges = [["witness", "relayer"], ["relayer", "reader"]] }
cast.witness = { kind = "source" }
cast.relayer = { kind = "human", belief.rule = "exact", relay = { rule = "fixed", count = 3 } }
cast.reader = { kind = "model" }
"""
OBSERVATION_WEIGHT = math.log(0.8 / 0.2)


def create_session(text, overrides=()):
    Path("case.toml").write_text(text)
    return ViewerSession("case.toml", dict(overrides))


@pytest.mark.parametrize("collapse", [False, True])
def test_every_belief_prompt_and_trust_equals_that_of_the_stored_run(fetch_frame, collapse):
    overrides = {"remedy.collapse": collapse}
    session = create_session(TOWN, overrides)
    results = sim.run("case.toml", overrides)
    beliefs = results.beliefs.query("run == 1")
    assert len(beliefs) == 2 * 4 * 8
    # Each round is read as the latest one, and then again after the run has ended.
    for row in [*beliefs.itertuples(), *beliefs[::5].itertuples()]:
        listener = None if pd.isna(row.listener) else row.listener
        fields = {"step": 4 * row.episode + row.round + 1, "world": 1, "listener": listener}
        point = fetch_frame(session, agent=row.agent, **fields)["agent"]["curve"][-1]
        assert point == {
            "round": row.round,
            "belief": row.log_odds,
            "exact": row.exact_log_odds,
            "reached": row.reached_log_odds,
            "world": row.world_log_odds,
        }
        transcript = results.transcript(
            1, row.round, row.agent, episode=row.episode, listener=listener
        )
        prompt = fetch_frame(session, agent=row.agent, tab="prompt", **fields)["agent"]["prompt"]
        assert prompt == bench.render(transcript)
        frame = fetch_frame(session, agent=row.agent, tab="transcript", **fields)
        assert len(frame["agent"]["reports"]) == len(transcript.reports)
        for report in frame["agent"]["reports"]:
            cites = ", ".join(f"R{number}" for number in report["cites"]) or "none"
            line = f"[R{report['number']}] {report['author']}: Cites: {cites}. {report['text']}"
            assert line in prompt

    encounters = results.trust.query("run == 1 and round >= 0")
    assert encounters["trust"].nunique() > 5
    for row in encounters.itertuples():
        edges = fetch_frame(session, 4 * row.episode + row.round + 1, world=1)["network"]["edges"]
        assert (row.toward, row.agent, pytest.approx(row.trust, abs=1e-4)) in edges


@pytest.mark.parametrize(
    ("overrides", "error_weights", "sentence"),
    [
        ({}, 0, "0 of 1 agent misled."),
        ({"lineage.pose": 1}, 2, "(1 overconfident). Main cause: repeats that pose as new"),
        ({"lineage.drop": 1}, 1, "(1 underconfident). Main cause: lost citations."),
        ({"cast.relayer.speaks": "verdict"}, 1, "Main cause: verdicts that hide their evidence."),
        ({"model": "naive"}, 3, "of which some repeat the same observation."),
        ({"model": "scaled:0.5"}, 0.5, "(1 underconfident). Main cause: too little weight"),
        ({"model": "scaled:-1"}, 2, "(1 against the evidence). Main cause: the weight given"),
    ],
)
def test_an_error_has_its_closed_form_and_its_cause(
    fetch_frame, overrides, error_weights, sentence
):
    frame = fetch_frame(create_session(CHAIN, overrides), step=1)
    errors = {node["name"]: node.get("error") for node in frame["network"]["nodes"]}
    expected_error = pytest.approx(error_weights * OBSERVATION_WEIGHT)
    # The relayer has the same observation, and must not share the error of the reader.
    assert errors == {"witness": None, "relayer": 0, "reader": expected_error}
    assert sentence in frame["groups"][1]["sentence"]
    if error_weights:
        assert frame["agent"]["name"] == "reader"


def test_an_error_that_precedes_all_repeats_is_pointed_out(fetch_frame):
    session = create_session('model = "scaled:1,2"\ntrust.initial = 1')
    facts = fetch_frame(session, step=3)["agent"]["facts"]
    assert "It was already off by +2.00 in round 0, before it heard any repeat." in facts


def test_forgetting_is_named_as_a_cause(fetch_frame):
    overrides = {"cast.relayer.memory": 1, "cast.relayer.speaks": "nothing"}
    overrides |= {"cast.witness.observes": [0, 1], "rounds": 2}
    frame = fetch_frame(create_session(CHAIN, overrides), step=2)
    assert "Main cause: forgetting." in frame["groups"][0]["sentence"]


def test_a_long_transcript_has_pages_that_cover_every_report(fetch_frame):
    session = create_session(CHAIN, {"cast.relayer.relay.count": 149})
    pages = [
        fetch_frame(session, 1, agent="reader", tab="transcript", page=page)["agent"]["reports"]
        for page in (0, 7)
    ]
    assert [report["number"] for page in pages for report in page] == list(range(1, 151))


def test_a_failed_round_leaves_the_earlier_ones(fetch_frame):
    session = create_session(CHAIN, {"rounds": 3, "max_reports": 5})
    frame = fetch_frame(session, step=4)
    assert "exceeded max_reports" in frame["error"]
    assert frame["step"] == 1
    assert frame["agent"]["curve"][-1]["round"] == 0


def test_agents_that_leave_or_join_are_drawn_in_their_own_rounds(fetch_frame):
    Path("turnover.py").write_text(
        "from relayloop import sim\n"
        "class Leaver(sim.HumanAgent):\n"
        "    def step(self):\n"
        "        if self.model.round == 1:\n"
        "            sim.HumanAgent(self.model, self.model.create_agent_config('relayer', 'new'))\n"
        "            self.remove()\n"
    )
    session = create_session(CHAIN, {"rounds": 2, "cast.relayer.agent": "turnover:Leaver"})
    last, first = (fetch_frame(session, step, agent="relayer") for step in (3, 1))
    assert [node["name"] for node in first["network"]["nodes"]] == ["witness", "relayer", "reader"]
    assert [node["name"] for node in last["network"]["nodes"]] == ["witness", "reader", "new"]
    assert last["network"]["edges"] == []
    assert last["agent"]["is_default"]
