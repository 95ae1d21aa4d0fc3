"""Format numbers and users' text for tables, sentences and figures."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

NOT_AVAILABLE = "n/a"
"""The text of a missing number."""

_MIN_SCIENTIFIC_VALUE = 1e6
_KEY_VALUE_DIGITS = 4
_MAX_RELIABLE_DIGITS = 15


def format_number(value: float, decimals: int = 3, *, signed: bool = False) -> str:
    """Format `value` with `decimals` decimal places, less one for each further integer digit.

    If `signed` is set, a positive value has a plus sign.

    >>> [format_number(value) for value in (0.12345, 123.456, -1e-17, math.nan)]
    ['0.123', '123.5', '0.000', 'n/a']
    """
    if math.isnan(value):
        return NOT_AVAILABLE
    sign = "+" if signed else ""
    if abs(value) >= _MIN_SCIENTIFIC_VALUE:
        return f"{value:{sign}.1e}"
    integer_digits = len(str(int(abs(value))))
    precision = max(0, decimals + 1 - integer_digits)
    return f"{value:{sign}z.{precision}f}"


def format_estimate_cell(row: Mapping[Any, Any], column: str) -> str:
    """Format `row[column]` for a table cell, with its interval, if any, on a second line."""
    estimate = format_number(row[column])
    if bounds := _format_bounds(row, column, decimals=2):
        return f"{estimate}\n{', '.join(bounds)}"
    return estimate


def format_estimate_inline(
    row: Mapping[Any, Any],
    column: str,
    notes: Sequence[str] = (),
    decimals: int = 3,
    unit: str = "",
) -> str:
    """Format `row[column]` for a sentence, with its interval and `notes` in parentheses.

    >>> format_estimate_inline({"x": 1, "x_low": 0.5, "x_high": 2}, "x")
    '1.000 (95% interval 0.500 to 2.000)'
    """
    estimate = f"{format_number(row[column], decimals)} {unit}".rstrip()
    details = list(notes)
    if interval := format_interval(row, column, decimals):
        details.insert(0, interval)
    return f"{estimate} ({'; '.join(details)})" if details else estimate


def format_interval(row: Mapping[Any, Any], column: str, decimals: int = 3) -> str:
    """Format the interval of `row[column]` for a sentence. Without one, return an empty string."""
    bounds = _format_bounds(row, column, decimals)
    return f"95% interval {' to '.join(bounds)}" if bounds else ""


def format_range(lower: str, upper: str) -> str:
    """Return "`lower` to `upper`", or only one of them if they are equal."""
    return lower if lower == upper else f"{lower} to {upper}"


def format_count(count: int, noun: str) -> str:
    """Return `count`, followed by `noun` or its regular plural."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(items: Sequence[str], max_count: int = 12, separator: str = ", ") -> str:
    """Join the first `max_count` of `items`, and count the others.

    >>> format_list(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    text = separator.join(items[:max_count])
    return f"{text} and {len(items) - max_count:,} more" if len(items) > max_count else text


def format_key_value(value: object, digits: int = _KEY_VALUE_DIGITS) -> str:
    """Format the `value` of a scenario key. A float gets `digits` significant digits."""
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def format_levels(values: Iterable[object], max_length: int = 40) -> list[str]:
    """Format the `values` of one key, so that different values have different texts.

    >>> format_levels([0.5, 0.10001, 0.10002, 0.5])
    ['0.5', '0.10001', '0.10002', '0.5']
    """
    values = list(values)
    exact_texts = list(map(str, values))
    level_count = len(set(exact_texts))
    for digits in range(_KEY_VALUE_DIGITS, _MAX_RELIABLE_DIGITS + 1):
        texts = [format_key_value(value, digits) for value in values]
        if len(set(texts)) == level_count:
            return shorten_labels(texts, max_length)
    return shorten_labels(exact_texts, max_length)


def shorten_labels(labels: Iterable[str], max_length: int = 40) -> list[str]:
    """Truncate `labels` to about `max_length` characters, so that different ones stay different.

    >>> shorten_labels(["checkpoint-step-100", "checkpoint-step-200", "base"], 12)
    ['chec…tep-100', 'chec…tep-200', 'base']
    """
    labels = list(labels)
    labels_by_truncation = defaultdict(list)
    for label in dict.fromkeys(labels):
        labels_by_truncation[truncate_text(label, max_length)].append(label)
    short_labels = {}
    for truncation, group in labels_by_truncation.items():
        if len(group) == 1:
            short_labels[group[0]] = truncation
        else:
            short_labels.update(zip(group, _elide_common_prefix(group, max_length), strict=True))
    counts = Counter(short_labels.values())
    for number, (label, short_label) in enumerate(short_labels.items(), start=1):
        if counts[short_label] > 1:
            short_labels[label] = f"{short_label} #{number}"
    return [short_labels[label] for label in labels]


def collapse_whitespace(text: str) -> str:
    """Return `text` on one line, with one space between words."""
    return " ".join(text.split())


def remove_control_characters(text: object) -> str:
    """Return `text` with a space in place of each unprintable character other than a newline."""
    string = str(text)
    if string.isprintable():
        return string
    return "".join(char if char.isprintable() or char == "\n" else " " for char in string)


def truncate_text(text: object, max_length: int = 40) -> str:
    """Return `text` as one printable line of at most `max_length` characters."""
    line = collapse_whitespace(remove_control_characters(text))
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def _elide_common_prefix(labels: list[str], max_length: int) -> list[str]:
    """Shorten `labels` to their first characters and the part from which they differ."""
    head_length = max_length // 3
    tail_length = max_length - head_length - 1
    prefix = os.path.commonprefix(labels)  # noqa: RUF071 (labels are not paths)
    start = min(len(prefix), max(map(len, labels)) - tail_length)
    if start <= head_length:
        return [truncate_text(label, max_length) for label in labels]
    return [truncate_text(f"{label[:head_length]}…{label[start:]}", max_length) for label in labels]


def _format_bounds(row: Mapping[Any, Any], column: str, decimals: int) -> list[str]:
    """Return the two bounds of the interval of `column`, or an empty list if it has none."""
    bounds = [row[f"{column}_low"], row[f"{column}_high"]]
    if math.isnan(bounds[0]):
        return []
    return [format_number(bound, decimals) for bound in bounds]
