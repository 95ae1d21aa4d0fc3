"""The steps from a relay-free prompt to its posterior, as targets inside the network.

They guide the first training stage only. A finished adapter sees the prompt and nothing else.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from relayloop.bench.evidence.records import Calibration, Report, Source
from relayloop.bench.targets import compute_source_weight, logit
from relayloop.train.wide.worlds import LEGEND_PREFIX, Example

CODE_TARGETS = {"word": 1, "name": 2, "outcome": 2, "yes_word": 2}
"""The block after which the hidden state should hold each spelling code."""
NUMBER_TARGETS = {
    "record_weight": 2,
    "record_spread": 2,
    "prior": 3,
    "relevance": 3,
    "author_weight": 3,
    "author_spread": 3,
    "sign": 3,
    "repeats": 4,
}
"""The block after which the hidden state should hold each number."""
ATTENTION_TARGETS = {
    "word_attention": (1, 0),
    "relevance_attention": (1, 1),
    "name_attention": (2, 0),
    "outcome_attention": (2, 1),
    "yes_word_attention": (2, 2),
    "record_attention": (3, 0),
    "legend_attention": (3, 1),
    "repeats_attention": (4, 0),
}
"""The block and the head that should attend uniformly to some tokens."""
TERM = "term"
"""What a line adds to the exact log odds. Only the prior and relevant observations have one."""
FIRST_TOKEN = -(10**6)
"""A character offset that precedes every prompt, and so stands for the first token."""
_IRRELEVANCE_WORDS = ("unrelated", "unconnected", "different", "wrong", "else", "another", "other")


class AuxiliaryTarget(NamedTuple):
    """A value that the network should compute at one token."""

    kind: str
    offset: int
    """A character of the prompt, which stands for the token that contains it."""
    value: Sequence[int] | float
    """Character offsets for a code or an attention target, and otherwise a number."""


def generate_targets(example: Example) -> Iterator[AuxiliaryTarget]:
    """Yield the targets of `example`, which must have no relays. Most are at the ends of lines."""
    return _TargetGenerator(example).generate()


class _TargetGenerator:
    def __init__(self, example: Example) -> None:
        self._context = example.transcript.context
        self._reports = example.transcript.reports
        self._lines = example.prompt.split("\n")
        self._line_ends = [end - 1 for end in accumulate(len(line) + 1 for line in self._lines)]
        self._first_record_line = self._lines.index("Calibration records:") + 1
        self._first_report_line = self._lines.index("Reports:") + 1
        self._has_legend = self._lines[1].startswith(LEGEND_PREFIX)
        record_lines = range(self._first_record_line, self._first_report_line - 1)
        self._record_lines = {
            name: record_lines[index % len(record_lines)]  # sources may share one line
            for index, name in enumerate(self._context.sources)
        }
        self._outcome_spans = self._find_outcome_definitions()
        self._earlier_ends: dict[tuple[str, bool], list[int]] = defaultdict(list)

    def generate(self) -> Iterator[AuxiliaryTarget]:
        for span in filter(None, self._outcome_spans.values()):
            yield from _generate_word_targets(span)
        prior_end = self._line_ends[1 + self._has_legend]
        for kind in ("prior", TERM):
            yield AuxiliaryTarget(kind, prior_end, logit(self._context.prior))
        sources_by_line = {line: name for name, line in self._record_lines.items()}
        for line, name in sources_by_line.items():
            if self._lines[line][2:].startswith(f"{name} "):
                yield from self._generate_name_targets(line, 2, name)
            yield from _generate_source_targets(
                "record", self._line_ends[line], self._context.sources[name]
            )
        for line, report in enumerate(self._reports, self._first_report_line):
            yield from self._generate_report_targets(line, report)

    def _generate_report_targets(self, line: int, report: Report) -> Iterator[AuxiliaryTarget]:
        end = self._line_ends[line]
        [outcome] = report.observed
        source = self._context.sources[report.author]
        sign = 1 if outcome else -1
        yield from self._generate_name_targets(
            line, self._lines[line].index("] ") + 2, report.author
        )
        yield AuxiliaryTarget(
            "record_attention", end, [self._line_ends[self._record_lines[report.author]]]
        )
        yield from _generate_source_targets("author", end, source)
        if span := self._find_last(line, self._context.outcomes[not outcome]):
            yield from _generate_word_targets(span)
            yield from _generate_copy_targets("outcome", end, span)
        if yes_span := self._outcome_spans[True]:
            yield from _generate_copy_targets("yes_word", end, yes_span)
        if self._has_legend:
            yield AuxiliaryTarget("legend_attention", end, [self._outcome_spans[outcome].stop])
        yield AuxiliaryTarget("sign", end, sign)
        marker = self._find_relevance_marker(line, report.relevant)
        yield AuxiliaryTarget("relevance_attention", end, marker[-1:])
        yield AuxiliaryTarget("relevance", end, 1 if report.relevant else -1)
        if report.relevant:
            # A calibrated source's term depends on how often it has reported this outcome before.
            ends = self._earlier_ends[report.author, outcome]
            ends.append(end)
            yield AuxiliaryTarget("repeats_attention", end, [FIRST_TOKEN, *ends])
            yield AuxiliaryTarget("repeats", end, math.log(len(ends)))
            yield AuxiliaryTarget(
                TERM, end, sign * compute_source_weight(source, len(ends), len(ends) - 1)
            )

    def _generate_name_targets(
        self, line: int, column: int, name: str
    ) -> Iterator[AuxiliaryTarget]:
        span = self._get_span(line, column, len(name))
        yield from _generate_word_targets(span)
        yield from _generate_copy_targets("name", self._line_ends[line], span)

    def _find_outcome_definitions(self) -> dict[bool, range]:
        """Return the span of each outcome's word in the legend, or else in the question."""
        yes_word, no_word = self._context.outcomes
        if not self._has_legend:
            return {True: self._find_last(0, yes_word), False: range(0)}
        no_column = len(self._lines[1]) - len(f"{no_word} means NO.")
        return {
            True: self._get_span(1, len(LEGEND_PREFIX), len(yes_word)),
            False: self._get_span(1, no_column, len(no_word)),
        }

    def _find_relevance_marker(self, line: int, is_relevant: bool) -> range:
        """Return the span of the word that calls an item unrelated, or else that of "Cites"."""
        words = () if is_relevant else _IRRELEVANCE_WORDS
        return next(filter(None, (self._find_last(line, word) for word in (*words, "Cites"))))

    def _find_last(self, line: int, word: str) -> range:
        """Return the span of the last occurrence of `word` in `line`, or an empty range."""
        matches = list(re.finditer(rf"\b{re.escape(word)}\b", self._lines[line], re.IGNORECASE))
        return self._get_span(line, matches[-1].start(), len(word)) if matches else range(0)

    def _get_span(self, line: int, column: int, length: int) -> range:
        start = self._line_ends[line] - len(self._lines[line]) + column
        return range(start, start + length)


def _generate_word_targets(span: range) -> Iterator[AuxiliaryTarget]:
    """A word's code forms at the next token, since none of its own shows that it has ended."""
    yield AuxiliaryTarget("word_attention", span.stop, span)
    yield AuxiliaryTarget("word", span.stop, span)


def _generate_copy_targets(kind: str, offset: int, span: range) -> Iterator[AuxiliaryTarget]:
    yield AuxiliaryTarget(f"{kind}_attention", offset, [span.stop])
    yield AuxiliaryTarget(kind, offset, span)


def _generate_source_targets(prefix: str, offset: int, source: Source) -> Iterator[AuxiliaryTarget]:
    """The weight of a first observation, and a measure of how uncertain the reliability is."""
    spread = 0.0
    if isinstance(source, Calibration):
        spread = 4 / math.sqrt(source.correct + source.incorrect + 2)
    yield AuxiliaryTarget(f"{prefix}_weight", offset, compute_source_weight(source, 1, 0))
    yield AuxiliaryTarget(f"{prefix}_spread", offset, spread)
