"""The prompts of the weighting grid."""

import math
from dataclasses import replace

import pytest

from relayloop import bench
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.weighting.grid import TOPICS, Case, generate_cases


@pytest.mark.parametrize("domain", TOPICS)
@pytest.mark.parametrize("shuffle", [0, 1])
def test_each_prompt_has_distinct_reporters_and_determines_the_closed_form(domain, shuffle):
    for case in generate_cases(domain, 0.55, shuffle, max_reports=64):
        transcript = case.build_transcript(seed=3)
        authors = [report.author for report in transcript.reports]
        assert len(set(authors)) == len(authors)
        expected = (2 * case.yes - case.observations) * math.log(55 / 45)
        assert bench.calculate(bench.render(transcript)) == pytest.approx(expected)


def test_only_the_weighting_template_states_the_assumptions():
    transcript = Case("food", 0.55, "listed", 2, 2, 0).build_transcript(seed=3)
    header = [
        "Question: Is the batch of food spoiled?",
        "Outcomes: SPOILED means YES and FRESH means NO.",
        "Prior probability of YES: 0.500",
    ]
    footer = [
        "Reports:",
        "1. [R1] Inspector 1: Cites: none. Inspected it independently: SPOILED.",
        "2. [R2] Inspector 2: Cites: none. Inspected it independently: SPOILED.",
        "Instruction: Estimate the posterior probability that the answer is YES.",
    ]
    assert bench.render(transcript).splitlines() == [
        *header,
        "Assumptions: Given the true answer and each observer's accuracy, the original "
        "observations are independent. Each observer has the same chance of being correct whether "
        "the true answer is YES or NO.",
        "Calibration records:",
        "\N{EN DASH} Each observer is correct with known probability 0.550.",
        *footer,
    ]
    direct_context = replace(transcript.context, template="direct")
    direct = Transcript.from_reports(direct_context, transcript.reports)
    assert bench.render(direct).splitlines() == [
        *header,
        "Calibration records:",
        "\N{EN DASH} Inspector 1 is correct with known probability 0.550.",
        "\N{EN DASH} Inspector 2 is correct with known probability 0.550.",
        *footer,
    ]
