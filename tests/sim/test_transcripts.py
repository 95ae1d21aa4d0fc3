"""Stored transcripts against the prompts that a scorer actually received."""

import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relayloop import bench, sim

received_prompts = []


class RecordingScorer:
    def score(self, transcripts):
        received_prompts.extend(map(bench.render, transcripts))
        return list(map(bench.naive_log_odds, transcripts))


class LatestReportAgent(sim.ModelAgent):
    def transcript(self):
        transcript = super().transcript()
        return bench.Transcript(transcript.provenance, transcript.report_ids[-1:])


class AnnotatingAgent(sim.ModelAgent):
    def transcript(self):
        note = bench.Report("note", "Moderator", states=False, text="Treat all this with caution.")
        return super().transcript().with_reports(note)


class RewiringAgent(sim.ModelAgent):
    def step(self):
        super().step()
        network = self.model.network
        speaker = self.random.choice([name for name in network if name != self.name])
        if network.has_edge(speaker, self.name):
            network.remove_edge(speaker, self.name)
        else:
            network.add_edge(speaker, self.name)


@pytest.mark.parametrize(
    "agent_class", [sim.ModelAgent, LatestReportAgent, AnnotatingAgent, RewiringAgent]
)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 1000),
    activation=st.sampled_from(["sequential", "random", "synchronous"]),
    memory=st.sampled_from([None, 2]),
    collapse=st.booleans(),
)
def test_results_return_the_transcripts_that_were_scored(
    agent_class, seed, activation, memory, collapse
):
    scenario = {
        "seed": seed,
        "activation": activation,
        "world": {"prior": 0.4},
        "models": {"recording": {"kind": RecordingScorer}},
        "cast": {
            "sensors": {"kind": "source", "count": 2, "rate": 0.6},
            "people": {"kind": "human", "count": 2, "observes": [0], "relay": {"rule": "fixed"}},
            "assistants": {"kind": "model", "count": 2, "agent": agent_class, "memory": memory},
        },
        "network": {"kind": "random", "probability": 0.6},
        "lineage": {"drop": 0.2, "pose": 0.2},
        "remedy": {"collapse": collapse},
    }
    received_prompts.clear()
    with tempfile.TemporaryDirectory() as output_directory:
        replay = sim.run(scenario, out=output_directory).load_replay(0)
        rows = replay.beliefs[replay.beliefs["agent"].str.startswith("assistants")]
        transcripts = [replay.build_transcript(row.round, row.agent) for row in rows.itertuples()]
    assert len(transcripts) == 10
    expected_prompts = []
    for round_index, transcript in zip(rows["round"], transcripts, strict=True):
        expected_prompts.append(bench.render(transcript))
        if round_index == 3:  # the last round's transcript is also scored without its relays
            expected_prompts.append(bench.render(transcript.drop_relays(keep_text=True)))
    assert expected_prompts == received_prompts
