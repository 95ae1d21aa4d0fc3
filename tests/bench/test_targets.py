import json
import math
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import betaln

from relayloop import bench
from relayloop.bench import Calibration, EvidenceContext, KnownReliability, Report, Transcript
from relayloop.bench.prompts.templates import TEMPLATES

REFERENCE_LINES = (Path(__file__).parents[1] / "data/exact-cases.jsonl").read_text().splitlines()
CALIBRATIONS = st.builds(Calibration, st.integers(0, 40), st.integers(0, 40))
KNOWN_RELIABILITIES = st.builds(KnownReliability, st.floats(0.01, 0.99))


@st.composite
def generate_transcripts(draw):
    sources = {name: draw(CALIBRATIONS | KNOWN_RELIABILITIES) for name in ("Ava", "Lab 7", "Björn")}
    outcomes = draw(st.sampled_from([("YES", "NO"), ("worn out", "sound")]))
    template = draw(st.sampled_from(list(TEMPLATES)))
    reports = []
    for index in range(draw(st.integers(0, 9))):
        parent_ids = set()
        if reports:
            earlier_ids = st.sampled_from([report.id for report in reports])
            parent_ids = draw(st.sets(earlier_ids, max_size=3))
        observed = draw(st.lists(st.booleans(), min_size=0 if parent_ids else 1, max_size=3))
        reports.append(
            Report(
                f"n{index}",
                author=draw(st.sampled_from(list(sources))),
                cites=tuple(sorted(parent_ids)),
                observed=tuple(observed),
                relevant=draw(st.booleans()) if observed else True,
                states=draw(st.none() | st.booleans()),
                score=draw(st.none() | st.floats(0, 1)),
            )
        )
    prior = draw(st.floats(0.001, 0.999))
    context = EvidenceContext("Is it so?", prior, sources, outcomes, template=template)
    return Transcript.from_reports(context, reports)


@pytest.mark.parametrize(
    "case", [json.loads(line) for line in REFERENCE_LINES], ids=lambda case: case["name"]
)
def test_exact_log_odds_match_rational_arithmetic(case):
    transcript = bench.parse_transcript(case["transcript"])
    assert bench.exact_log_odds(transcript) == pytest.approx(case["exact_log_odds"], abs=1e-9)
    assert len(transcript.roots) == case["distinct_observations"]


@given(generate_transcripts())
def test_exact_log_odds_match_equation_15(transcript):
    expected = math.log(transcript.context.prior / (1 - transcript.context.prior))
    for name, source in transcript.context.sources.items():
        outcomes = [
            outcome
            for report in transcript.reports
            if report.author == name and report.relevant
            for outcome in report.observed
        ]
        yes_count = outcomes.count(True)
        no_count = outcomes.count(False)
        if isinstance(source, Calibration):
            alpha = source.correct + 1
            beta = source.incorrect + 1
            expected += betaln(alpha + yes_count, beta + no_count)
            expected -= betaln(alpha + no_count, beta + yes_count)
        else:
            weight = math.log(source.reliability / (1 - source.reliability))
            expected += (yes_count - no_count) * weight
    assert bench.exact_log_odds(transcript) == pytest.approx(expected, abs=1e-9)


@given(generate_transcripts())
def test_naive_log_odds_count_an_observation_again_for_each_descendant(transcript):
    graph = transcript.graph
    assert nx.is_directed_acyclic_graph(graph)
    expected = bench.logit(transcript.context.prior)
    for report in transcript.reports:
        if report.relevant:
            reliability = transcript.context.sources[report.author].reliability
            net_yes_count = report.observed.count(True) - report.observed.count(False)
            mention_count = 1 + len(nx.descendants(graph, report.id))
            expected += mention_count * net_yes_count * math.log(reliability / (1 - reliability))
    observations = {
        report.id for report in transcript.reports if report.observed and report.relevant
    }
    for report in transcript.reports:
        if report.observed or observations & nx.ancestors(graph, report.id):
            continue
        # Hearsay adds log(3) on the side of its quoted score, or else of its stated outcome.
        if report.score is not None:
            score_gap = report.score - transcript.context.prior
            if abs(score_gap) >= 1e-9:
                expected += math.copysign(math.log(3), score_gap)
        elif report.states is not None:
            expected += math.log(3) if report.states else -math.log(3)
    assert bench.naive_log_odds(transcript) == pytest.approx(expected, abs=1e-9)


@given(generate_transcripts())
def test_prompt_determines_the_exact_log_odds(transcript):
    assert bench.calculate(bench.render(transcript)) == bench.exact_log_odds(transcript)


@given(generate_transcripts())
def test_json_round_trip_preserves_the_transcript(transcript):
    parsed = bench.parse_transcript(json.loads(json.dumps(bench.serialize_transcript(transcript))))
    assert parsed.context == transcript.context
    assert parsed.reports == transcript.reports


def test_long_calibration_record_converges_to_a_known_reliability():
    context = EvidenceContext("?", 0.5, {"Lab": Calibration(3 * 10**14, 10**14)})
    transcript = Transcript.from_reports(context, [Report("R1", "Lab", observed=(True,) * 3)])
    assert bench.exact_log_odds(transcript) == pytest.approx(3 * math.log(3), abs=1e-12)


def test_chain_may_be_deeper_than_the_recursion_limit():
    relays = [Report(str(index + 1), "Cleo", cites=(str(index),)) for index in range(20_000)]
    context = EvidenceContext("?", 0.5, {"Ava": KnownReliability(0.75)})
    chain = Transcript.from_reports(context, [Report("0", "Ava", observed=(True,)), *relays])
    transcript = Transcript(chain.provenance, report_ids=("20000",))
    assert bench.exact_log_odds(transcript) == pytest.approx(math.log(3))
    assert bench.naive_log_odds(transcript) == pytest.approx(20_001 * math.log(3))
