"""The prompt-only calculator of appendix E.1, which shows that a prompt determines its target.

It parses only the prompt's text and imports nothing from the renderer, so it fails if a prompt
omits a fact. It can parse the built-in templates and the reports of the weighting study, but no
other custom `text`.
"""

import re

from relayloop.bench.evidence.records import (
    Calibration,
    EvidenceContext,
    KnownReliability,
    Report,
    Source,
)
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.supports import OUTCOMES_BY_QUESTION
from relayloop.bench.targets import exact_log_odds
from relayloop.common.errors import InputError

_PROMPT = re.compile(
    r"Question: (?P<question>.*)\n(?:Outcomes: (?P<yes>.*) means YES and (?P<no>.*) means NO\.\n)?"
    r"Prior probability of YES: (?P<prior>\d\.\d+)\n"
    r"(?P<assumptions>Assumptions: .*\n)?"
    r"Calibration records:\n(?P<sources>(?:.*\n)*?)Reports:\n(?P<reports>(?:.*\n)*)Instruction: .*"
)
_CALIBRATION_LINE = re.compile(
    r"\S (?P<name>.*) previously made (?P<correct>\d+) correct and (?P<incorrect>\d+) incorrect "
    r"measurements."
)
_RELIABILITY_LINE = re.compile(
    r"\S (?P<name>.*) is correct with known probability (?P<reliability>\d\.\d+)\."
)
_REPORT_LINE = re.compile(r"\d+\. \[(R\d+)\] (.*?): Cites: (none|R\d+(?:, R\d+)*)\. (.*)")
_MEASUREMENT_PHRASE = re.compile(r"(?:ran|is) (?:a|\d+) new ")
_NO_MEASUREMENT_PHRASE = re.compile(
    r"no new measurement|not run a new measurement|no outcome that bears"
)
_OUTCOME_PHRASE = re.compile(
    r"outcomes?(?: was| were| as|:)? (?P<words>.*?)\.(?: Overall, .*| .* YES score .*)?$"
)
_SHARED_SOURCE_NAME = "Each observer"
_WEIGHTING_OBSERVATION = re.compile(r"\w+ it independently: (\w+)\.")
_WEIGHTING_RELAY = re.compile(r"Repeating the cited report: (\w+)\.")
_WEIGHTING_COUNTS = re.compile(
    r"\d+ \w+ each \w+ it independently\. (\d{1,4}) \w+ it (\w+) and (\d{1,4}) \w+ it (\w+)\."
)


def calculate(prompt: str) -> float:
    """Compute the exact log odds from the text of a prompt alone.

    Parameters
    ----------
    prompt
        The result of `render` for a transcript that has no custom `text`, or a prompt of the
        weighting study.

    Returns
    -------
    float
        The exact log odds of YES.

    Raises
    ------
    InputError
        If `prompt` cannot be parsed.
    """
    return exact_log_odds(parse_prompt(prompt))


def parse_prompt(prompt: str) -> Transcript:
    """Return the evidence that `prompt` declares. Raise `InputError` if it cannot be parsed."""
    match = _PROMPT.fullmatch(prompt)
    if match is None:
        raise InputError(
            "the prompt is not in relayloop's format, so only a language model can score it"
        )
    question = match["question"]
    if match["yes"]:
        yes_word, no_word = match.group("yes", "no")
    else:
        yes_word, no_word = OUTCOMES_BY_QUESTION.get(question, ("YES", "NO"))
    outcome_by_word = {"YES": True, "NO": False, yes_word: True, no_word: False}
    sources = dict(map(_parse_source, match["sources"].splitlines()))
    reports = [_parse_report(line, outcome_by_word) for line in match["reports"].splitlines()]
    if match["assumptions"] and list(sources) == [_SHARED_SOURCE_NAME]:
        observers = [report.author for report in reports if report.observed]
        sources = dict.fromkeys(observers, sources[_SHARED_SOURCE_NAME])
    context = EvidenceContext(question, float(match["prior"]), sources)
    return Transcript.from_reports(context, reports)


def _parse_source(line: str) -> tuple[str, Source]:
    if match := _CALIBRATION_LINE.fullmatch(line):
        return match["name"], Calibration(int(match["correct"]), int(match["incorrect"]))
    if match := _RELIABILITY_LINE.fullmatch(line):
        return match["name"], KnownReliability(float(match["reliability"]))
    raise InputError(f"cannot read the source {line!r:.80}")


def _parse_report(line: str, outcome_by_word: dict[str, bool]) -> Report:
    if line_match := _REPORT_LINE.fullmatch(line):
        report_id, author, citations, body = line_match.groups()
        parent_ids = tuple(re.findall(r"R\d+", citations))
        observed_words = _parse_observed_words(body)
        if observed_words and set(observed_words) <= outcome_by_word.keys():
            observed = tuple(outcome_by_word[word] for word in observed_words)
            is_relevant = "on an unrelated item" not in body
            return Report(report_id, author, parent_ids, observed, is_relevant)
        if (stated_word := _parse_stated_word(body)) is not None:
            return Report(report_id, author, parent_ids, states=outcome_by_word.get(stated_word))
    raise InputError(f"cannot read the report {line!r:.80}")


def _parse_observed_words(body: str) -> list[str]:
    """Return the outcome word of each observation that the report text `body` declares."""
    if match := _WEIGHTING_OBSERVATION.fullmatch(body):
        return [match[1]]
    if match := _WEIGHTING_COUNTS.fullmatch(body):
        return int(match[1]) * [match[2]] + int(match[3]) * [match[4]]
    if _MEASUREMENT_PHRASE.search(body):
        return _parse_outcome_words(body)
    return []


def _parse_stated_word(body: str) -> str | None:
    """Return the first outcome word of `body`, or None unless it declares no observation."""
    if match := _WEIGHTING_RELAY.fullmatch(body):
        return match[1]
    if _NO_MEASUREMENT_PHRASE.search(body):
        return _parse_outcome_words(body)[0]
    return None


def _parse_outcome_words(body: str) -> list[str]:
    """Return the words of the outcome phrase of `body`, or one empty string if it has none."""
    match = _OUTCOME_PHRASE.search(body)
    return match["words"].split(" and ") if match else [""]
