import pytest

from relayloop import bench, sim
from relayloop.bench.scorer import Failure, FallibleScorer, Score
from relayloop.cli.reports.simulation_notes import list_notes


class EchoCounter:
    def score(self, transcripts):
        return list(map(bench.naive_log_odds, transcripts))


class OffsetScorer:
    def score(self, transcripts):
        return [bench.exact_log_odds(transcript) + 1 for transcript in transcripts]


class RelayDependentScorer(FallibleScorer):
    """Fails on a transcript without relays once it has scored one with relays."""

    has_seen_relay = False

    def try_score(self, transcripts):
        self.has_seen_relay |= any(len(transcript.reports) > 1 for transcript in transcripts)
        return [
            Score.from_failure(Failure("no relay"))
            if self.has_seen_relay and len(transcript.reports) == 1
            else Score(0.5, outside_training=len(transcript.reports) > 1)
            for transcript in transcripts
        ]


def test_it_separates_counting_echoes_from_wrong_arithmetic():
    scenario = {
        "world": {"families": "validation", "count": 4},
        "models": {"echoes": {"kind": EchoCounter}, "offset": {"kind": OffsetScorer}},
        "sweep": {"model": ["echoes", "offset"]},
    }
    results = sim.run(scenario)
    summary = results.summary.set_index("model")
    assert summary.loc["echoes", "own_error"] > 2
    assert summary.loc["echoes", "relay_free_error"] == pytest.approx(0, abs=1e-9)
    assert summary.loc["offset", ["own_error", "relay_free_error"]].tolist() == pytest.approx(
        [1, 1]
    )
    assert results.beliefs.dropna(subset="relay_free_log_odds")["round"].unique().tolist() == [3]
    assert any("1.00 on the same evidence without relays" in note for note in list_notes(results))


def test_its_failure_stops_no_run_and_round_0_is_not_in_the_share_outside_the_ranges():
    model = sim.FeedbackModel({"model": "exact"}, scorers={"exact": RelayDependentScorer()})
    model.run_model()
    [episode] = model.finished_episodes
    assert {row.relay_free_log_odds for row in episode.beliefs} == {None}
    assert episode.endpoints["outside_training"] == 1
