import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relayloop.models.readouts.probability import convert_to_score

REPLY_FORMATS = [
    "{value}",
    " {value}.\n",
    "P(YES) = {value}",
    "**{percent}%**",
    "<think>Maybe 0.2, or 0.9.\nNO?</think>\n\n{value}",
    "<|channel|>analysis<|message|>0.1<|end|><|start|>assistant<|channel|>final<|message|>{value}",
    "The prior is 0.65, and R2 is not independent. Therefore, the probability is {value}.",
    "R2 adds no evidence, as 1 of 2 reports is a copy.\n\n**Final answer:** {value}",
    "By Bayes' rule, the probability of YES is:\n\n$$\n\\boxed{{{value}}}\n$$",
    "P(NO) = 0.5\nP(YES) = {value}",
    "0.65 * 0.8 / 0.59 = 0.881\n\n{value}",
]


@given(st.integers(1, 999), st.sampled_from(REPLY_FORMATS))
def test_a_stated_probability_is_converted_to_log_odds(thousandths, reply_format):
    reply = reply_format.format(value=thousandths / 1000, percent=thousandths / 10)
    expected = math.log(thousandths / (1000 - thousandths))
    assert convert_to_score(reply, certainty=0.9995).log_odds == pytest.approx(expected)


@pytest.mark.parametrize(
    "reply",
    [
        "0.3 or 0.4",
        "P(NO) = 0.3",
        "0,75",
        "-0.2",
        "> 0.5",
        "1. YES",
        "3/4",
        "The probability of NO is:\n0.3",
        "Answer: NO\nProbability: 0.9",
        "No. 0.9",
        "It is less than\n0.5",
        "0.3\n0.4",
        "0.3 vs. 0.4",
        "The prior is\n0.65",
        "0.7\nBut that is wrong.",
        "0.7" + " " * 1000 + "is wrong",
        "<think>The prior is 0.6. So 0.7",
    ],
)
def test_an_ambiguous_reply_is_an_ambiguous_failure(reply):
    assert convert_to_score(reply, certainty=0.9995).error.is_ambiguous


@pytest.mark.parametrize(
    "reply", ["<think>0.7</think>", "", "Yes", "75", "101%", None, True, math.nan, 1.2]
)
def test_an_invalid_reply_is_an_unambiguous_failure(reply):
    assert not convert_to_score(reply, certainty=0.9995).error.is_ambiguous
