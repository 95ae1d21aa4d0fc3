import random
from collections import Counter

import pytest

from relayloop.bench import draw_families, exact_log_odds, naive_log_odds
from relayloop.bench.evidence.records import Calibration, EvidenceContext, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.training_ranges import REPEATS_FEATURE
from relayloop.train.accuracy import measure_ranges


def draw_transcripts(seed):
    rng = random.Random(seed)
    for _ in range(500):
        sources = {name: Calibration(rng.randint(0, 30), rng.randint(0, 9)) for name in "ABC"}
        context = EvidenceContext("Is it so?", rng.randint(1, 9) / 10, sources)
        reports = [
            Report(str(index), rng.choice("ABC"), observed=(rng.random() < 0.5,))
            for index in range(rng.randint(1, 10))
        ]
        yield Transcript.from_reports(context, reports)


@pytest.mark.parametrize("seed", range(3))
def test_ranges_end_where_a_planted_fault_begins(seed):
    rng = random.Random(seed)

    def compute_score(transcript):
        counts = Counter(root.source for root in transcript.roots)
        records = transcript.context.sources.values()
        is_faulty = max(counts.values()) > 4 or any(record.correct > 25 for record in records)
        return exact_log_odds(transcript) + rng.gauss(2 * is_faulty, 0.1)

    transcripts = list(draw_transcripts(seed))
    ranges, accuracy = measure_ranges(transcripts, lambda batch: [*map(compute_score, batch)], True)
    assert ranges.numbers[REPEATS_FEATURE] == (2, 4)
    assert ranges.numbers["correct"] == (0, 25)
    assert ranges.numbers["prior"] == (0.1, 0.9)
    assert accuracy.rmse == pytest.approx(0.1, abs=0.02)
    inside = [transcript for transcript in transcripts if not ranges.find_violations(transcript)]
    assert accuracy.transcripts_inside == len(inside)


def test_a_scorer_that_is_accurate_nowhere_has_empty_ranges():
    transcripts = list(draw_transcripts(0))
    ranges, accuracy = measure_ranges(
        transcripts, lambda batch: [exact_log_odds(each) + 1 for each in batch], True
    )
    assert accuracy.rmse is None
    assert all(map(ranges.find_violations, transcripts))


@pytest.mark.parametrize(("includes_relays", "expected_inside"), [(False, True), (True, False)])
def test_counting_relays_narrows_the_ranges_only_if_training_had_relays(
    includes_relays, expected_inside
):
    families = draw_families("validation", 30)
    transcripts = [view for family in families for view in family.views().values()]
    ranges, _ = measure_ranges(
        transcripts, lambda batch: [*map(naive_log_odds, batch)], includes_relays
    )
    assert (not ranges.find_violations(families[0].views()["h10"])) == expected_inside
    assert not ranges.find_violations(families[0].build_base_view())
