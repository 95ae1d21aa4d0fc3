"""A model that each person consults in their own conversation."""

import networkx as nx
import pytest

from relayloop import bench, sim
from relayloop.models.loading import load_scorers
from tests.sim.scenario_builders import run_model
from tests.tiny_models import compute_reference_scores

PEOPLE = ["people-1", "people-2", "people-3"]
SCENARIO = {
    "rounds": 2,
    "model": "exact",
    "activation": "synchronous",
    "world": {"prior": 0.4, "reliability": {"uniform": [0.6, 0.9]}, "probe": False},
    "cast": {
        "sensors": {"kind": "source", "count": 2},
        "people": {"kind": "human", "count": 3, "observes": [0], "speaks": "nothing"},
        "assistant": {"kind": "model", "audience": "private", "hub": "both"},
    },
    "network": {"kind": "random", "probability": 0},
}


class RecordingScorer:
    def __init__(self):
        self.batches = []

    def score(self, transcripts):
        self.batches.append(transcripts)
        return list(map(bench.exact_log_odds, transcripts))


def run_recorded(overrides=None):
    """Return the model, and each round's transcripts without their relay-free copies."""
    scorer = RecordingScorer()
    model = run_model(SCENARIO, overrides, scorers={"exact": scorer})
    batches = scorer.batches
    for index in range(model.settings.rounds, len(batches), model.last_round + 1):
        batches[index] = batches[index][: len(batches[index]) // 2]
    return model, batches


def list_origins(model, transcript):
    """Return the speaker and the private listener of each report of `transcript`."""
    messages = {message.report.id: message for message in model.ledger.messages}
    ordered = [messages[report.id] for report in transcript.reports]
    return [(message.speaker, message.listener) for message in ordered]


def test_a_prompt_has_the_public_reports_and_then_only_the_listeners_own():
    model, batches = run_recorded()
    assert [len(batch) for batch in batches] == [3, 3, 3]
    public = list_origins(model, model.minds["assistant"].transcript)
    assert sorted(public) == [("sensors-1", None), ("sensors-2", None)]
    for round_index, batch in enumerate(batches):
        for person, transcript in zip(PEOPLE, batch, strict=True):
            conversation = [(person, None)] + [("assistant", person)] * round_index
            assert list_origins(model, transcript) == public + conversation
    for person in PEOPLE:
        expected = {*public, (person, None), ("assistant", person)}
        assert set(list_origins(model, model.minds[person].transcript)) == expected


def test_a_conversation_reaches_the_others_once_its_listener_posts():
    poster = {"kind": "human", "observes": [0], "speaks": "belief"}
    model, batches = run_recorded({"cast.poster": poster})
    origins = [set(list_origins(model, batch[0])) for batch in batches]
    assert [("poster", None) in items for items in origins] == [False, True, True]
    assert [("assistant", "poster") in items for items in origins] == [False, False, True]
    assert {speaker for speaker, _ in origins[-1]}.isdisjoint(PEOPLE[1:])


@pytest.mark.parametrize("activation", ["synchronous", "sequential"])
@pytest.mark.parametrize("speaks", ["belief", "verdict", "relays"])
def test_an_answer_cites_exactly_the_reports_that_were_scored(activation, speaks):
    model, batches = run_recorded({"activation": activation, "cast.people.speaks": speaks})
    graph = model.ledger.seen.graph
    answers = [message for message in model.ledger.messages if message.listener]
    for answer, transcript in zip(answers, batches[0] + batches[1], strict=True):
        expected = {report.id for report in transcript.reports}
        assert nx.ancestors(graph, answer.report.id) == expected


def test_results_return_the_transcript_of_each_consultation():
    overrides = {
        "episodes": 2,
        "activation": "random",
        "world.probe": True,
        "cast.people.speaks": "relays",
        "cast.people.memory": 3,
        "cast.assistant.memory": 4,
        "lineage": {"drop": 0.2, "pose": 0.2},
    }
    _, batches = run_recorded(overrides)
    expected = [bench.render(transcript) for batch in batches for transcript in batch]
    results = sim.run(SCENARIO, overrides)
    replays = [results.load_replay(0, episode) for episode in range(2)]
    rows = results.beliefs[results.beliefs["agent"] == "assistant"].itertuples()
    transcripts = [
        replays[row.episode].build_transcript(row.round, row.agent, row.listener) for row in rows
    ]
    assert list(map(bench.render, transcripts)) == expected
    last = results.transcript(0, 3, "assistant", episode=1, listener="people-3")
    assert bench.render(last) == expected[-1]
    with pytest.raises(bench.InputError, match="no belief of 'assistant' for 'sensors-1'"):
        results.transcript(0, 0, "assistant", listener="sensors-1")


def test_a_language_model_computes_the_shared_prefix_once(tiny):
    overrides = {"rounds": 0, "cast.sensors.count": 6}
    _, [transcripts] = run_recorded(overrides)
    prompts = list(map(bench.render, transcripts))
    overrides |= {"model": "tiny", "models.tiny.name": str(tiny()), "models.tiny.readout": "logits"}
    [condition] = sim.load_study(SCENARIO, overrides).conditions
    specs = condition.compiled.model_specs

    single = load_scorers(specs, cache=False)["tiny"]
    single.score(transcripts[:1])
    single_count = single.model.engine.computed_token_count
    model = run_model(condition.compiled, scorers=load_scorers(specs, cache=False))
    count = model.scorers["tiny"].model.engine.computed_token_count
    assert len(set(prompts)) == 3
    assert single_count < count < 1.25 * single_count  # it would be 3 times without sharing
    beliefs = [row.log_odds for row in model.log.beliefs if row.listener]
    assert beliefs == pytest.approx(compute_reference_scores(tiny(), prompts), abs=1e-4)
