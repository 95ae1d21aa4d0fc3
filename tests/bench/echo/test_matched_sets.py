import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relayloop import bench
from relayloop.bench.echo.matched_sets import CUES, MAX_ECHOES, SETS_VERSION, generate_cases
from relayloop.common.rng import hash_key
from tests.echo_pipelines import count_all_votes, count_distinct_votes


@settings(max_examples=12)
@given(st.integers(0, 1199), st.integers(1, MAX_ECHOES), st.integers(0, 2**32))
def test_the_text_of_a_case_agrees_with_its_lineage(set_index, echo_count, seed):
    for case in generate_cases(set_index, echo_count, seed):
        sign = 1 if case.outcome else -1
        agreeing_count = 1 + case.added if case.condition == "independent" else 1
        assert len(case.documents) == 1 + case.added + case.contrary
        assert count_all_votes(case.documents) == sign * (1 + case.added - case.contrary)
        assert count_distinct_votes(case.documents) == sign * (agreeing_count - case.contrary)
        assert bench.exact_log_odds(case.build_transcript()) == pytest.approx(
            sign * (agreeing_count - case.contrary) * bench.logit(0.7)
        )
        assert not re.search(r"[][{}|]", "".join(case.documents))


@pytest.mark.parametrize("set_index", range(12))
def test_echoes_replace_independent_observations_and_carry_only_their_cue(set_index):
    cases = {
        (case.condition, case.added): case
        for case in generate_cases(set_index, 4, seed=1)
        if case.outcome
    }
    baseline, independent = cases["independent", 0], cases["independent", 4]
    [original] = [report for report in baseline.reports if report.observed == (True,)]
    time = re.search(r"\d\d:\d\d", original.text)[0]
    reference = re.search(r"[A-Z]-\d+", original.text)[0]
    expected_features = {
        "citation": (True, True, False, False),
        "attribution": (True, False, False, False),
        "copy": (False, True, True, True),
        "details": (False, True, True, False),
        "none": (False, False, False, False),
    }
    for cue in CUES:
        reports = cases[cue, 4].reports
        assert [report.author for report in reports] == [
            report.author for report in independent.reports
        ]
        assert tuple(report for report in reports if not report.cites) == baseline.reports
        features = {
            tuple(part in echo.text for part in (original.author, reference, time, original.text))
            for echo in reports
            if echo.cites
        }
        assert features == {expected_features[cue]}


def test_a_change_to_the_text_needs_a_new_version():
    texts = [case.render_text() for index in range(24) for case in generate_cases(index, 8, 17)]
    assert (SETS_VERSION, f"{hash_key(texts):x}"[:12]) == (1, "f9e5350174e8")
