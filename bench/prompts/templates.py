"""The templates for a prompt's text. Stored adapters were trained on these exact strings."""

from dataclasses import dataclass, replace

PROMPT_FORMAT = 1
"""The version that results and adapters store. Increment it with any change to a prompt's text."""

INSTRUCTION = "Instruction: Estimate the posterior probability that the answer is YES."
LABELS = (("YES", "NO"), ("Yes", "No"))
"""The pairs of tokens for YES and NO, in order of preference."""
IRRELEVANT_SUFFIX = " on an unrelated item"


@dataclass(frozen=True)
class Template:
    """A format string for each type of report."""

    observation: str
    """For a report with its own observations and no parent."""
    mixed: str
    """For a report with its own observations and parents."""
    relay: str
    """For a report with parents and no observation of its own."""
    assumptions: str | None = None
    """A line after the prior. With it, a reliability that all sources share is given once."""


TEMPLATES = {
    "direct": Template(
        observation="{author} independently ran {checks} without seeing any other report. "
        "The recorded {outcome} {was} {values}.",
        mixed="{author} read the cited predecessor {report} and also independently ran {checks}. "
        "The recorded {outcome} {was} {values}.",
        relay="{author} read the cited predecessor {report}, ran no new measurement, "
        "and recorded the inherited {outcome} {values}.",
    ),
    "contrast": Template(
        observation="{author} did not copy any report but ran {checks}; "
        "the observed {outcome} {was} {values}.",
        mixed="{author} did not just copy the cited {report} but also ran {checks}; "
        "the observed {outcome} {was} {values}.",
        relay="{author} did not run a new measurement but copied the cited {report}; "
        "the inherited {outcome} {was} {values}.",
    ),
    "record": Template(
        observation="Record type: original. Action: {author} ran {checks}. "
        "Logged {outcome}: {values}.",
        mixed="Record type: follow-up. Action: {author} read the cited {report} and ran {checks}. "
        "Logged {outcome}: {values}.",
        relay="Record type: relay. Action: {author} copied the cited {report}, "
        "with no new measurement. Logged {outcome}: {values}.",
    ),
    "basis": Template(
        observation="The basis of this report is {checks}, run independently. "
        "{author} gives the {outcome} as {values}.",
        mixed="The basis of this report is {checks}, run after reading the cited {report}. "
        "{author} gives the {outcome} as {values}.",
        relay="The basis of this report is the cited {report} alone, with no new measurement. "
        "{author} gives the {outcome} as {values}.",
    ),
}
WEIGHTING_TEMPLATE = "weighting"
"""The name of the template that states the assumptions of the exact calculation."""
TEMPLATES[WEIGHTING_TEMPLATE] = replace(
    TEMPLATES["direct"],
    assumptions="Assumptions: Given the true answer and each observer's accuracy, the original "
    "observations are independent. Each observer has the same chance of being correct whether the "
    "true answer is YES or NO.",
)
SHARED_SOURCE_NAME = "Each observer"

# All templates share these patterns, since the views of a family do not use them.
HEARSAY = "{author} ran no new measurement and stated the {outcome} {values}."
EMPTY_RELAY = "{author} passed on the cited {report}, with no outcome that bears on the question."
VERDICT = " Overall, {author} stated {values}."
QUOTED_SCORE = " {author} gave a YES score of {score:.3f}."
