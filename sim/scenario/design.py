"""Experimental designs: a grid, crossed with a list of conditions and with a sample."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations, product
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.validation import CaseInsensitive, Integer, Number, Schema, validate_data

LABEL_KEY = "label"
"""The key that names a listed condition, and has no effect on its runs."""
MAX_CONDITIONS = 100_000
_MAX_LEVELS_FOR_ALL_PAIRS = 8  # a larger factor is contrasted with its first level only


class Range(Schema):
    """Numbers between two bounds, both included."""

    start: Number = Field(alias="from")
    """The lower bound."""
    to: Number
    """The upper bound."""
    step: Annotated[Number, Field(gt=0)] | None = None
    """The distance between values. A sample needs neither this nor `count`."""
    count: Annotated[Integer, Field(ge=2, le=MAX_CONDITIONS)] | None = None
    """The number of evenly spaced values, as an alternative to `step`."""
    log: bool = False
    """Space the values, or sample them, evenly in the logarithm."""

    def interpolate_value(self, fraction: float) -> float:
        """Return the value at `fraction` of the range, to 12 significant digits."""
        if self.log:
            value = self.start * (self.to / self.start) ** fraction
        else:
            value = self.start + fraction * (self.to - self.start)
        return float(f"{value:.12g}")

    def list_values(self) -> list[float] | None:
        """Return the values, or None for a continuous range. Raise `InputError` for bad bounds.

        Steps use decimal arithmetic, so that 0.1 + 0.2 is 0.3.

        >>> validate_data(Range, {"from": 0.1, "to": 0.3, "step": 0.1}).list_values()
        [0.1, 0.2, 0.3]
        """
        if self.to <= self.start or (self.log and self.start <= 0):
            raise InputError(
                "`to` must be above `from`, and with `log` both must be above 0, got "
                f"from={self.start:g} and to={self.to:g}"
            )
        if self.step and (self.count or self.log):
            raise InputError("`step` conflicts with `count` or `log`; remove one")
        if self.step:
            start, stop, step = (Decimal(str(value)) for value in (self.start, self.to, self.step))
            count = int((stop - start) / step) + 1
            _check_condition_count(count)
            values = [float(start + index * step) for index in range(count)]
        elif self.count:
            last_index = self.count - 1
            values = [self.interpolate_value(index / last_index) for index in range(self.count)]
        else:
            return None
        if all(value.is_integer() for value in values):
            return [int(value) for value in values]
        return values


class Sample(Schema):
    """A space-filling sample. The other keys name its axes, each with a range or a list."""

    model_config = ConfigDict(extra="allow")

    method: Annotated[Literal["lhs", "sobol"], CaseInsensitive]
    """A Latin hypercube, or a scrambled Sobol sequence."""
    count: Annotated[Integer, Field(ge=2, le=MAX_CONDITIONS)]
    """The number of points. For `sobol`, a power of 2."""

    def draw_points(self, seed: int) -> list[dict[str, Any]]:
        """Return each point's values by dotted key. Raise `InputError` for an invalid axis."""
        from scipy.stats import qmc  # slow to import

        axes = {}
        for key, value in flatten_table(self.model_extra or {}).items():
            with prefix_errors(key):
                axes[key] = _parse_axis(value)
        if not axes:
            raise InputError('name what to sample, as in "trust.initial" = { from = 0, to = 1 }')
        if self.method == "sobol" and self.count.bit_count() > 1:
            raise InputError(f"count must be a power of 2 for Sobol points, got {self.count}")
        sampler = qmc.Sobol if self.method == "sobol" else qmc.LatinHypercube
        return [
            dict(zip(axes, map(_select_value, axes.values(), point), strict=True))
            for point in sampler(len(axes), rng=abs(seed)).random(self.count).tolist()
        ]


@dataclass(frozen=True)
class Factor:
    """One dimension of a design."""

    name: str
    """A swept key, `conditions` or `sample`."""
    levels: list[dict[str, Any]]
    """The values that each level sets, by dotted key."""


class Contrast(NamedTuple):
    """The indices of two conditions that differ in one factor only."""

    factor: str
    condition: int
    baseline: int


@dataclass(frozen=True)
class Design:
    """The full cross of some factors. The last factor varies fastest."""

    factors: list[Factor]

    def __post_init__(self) -> None:
        _check_condition_count(self.condition_count)
        factor_by_key: dict[str, str] = {}
        for factor in self.factors:
            for key in {key for level in factor.levels for key in level}:
                if factor_by_key.setdefault(key.lower(), factor.name) != factor.name:
                    raise InputError(f"{key}: it is varied in two of sweep, conditions and sample")

    @property
    def condition_count(self) -> int:
        """The product of the factors' numbers of levels."""
        return math.prod(len(factor.levels) for factor in self.factors)

    @property
    def varied_keys(self) -> list[str]:
        """The dotted keys that any condition sets, in order of first occurrence."""
        return list(dict.fromkeys(key for values in self.iter_conditions() for key in values))

    def iter_conditions(self) -> Iterator[dict[str, Any]]:
        """Yield the values that each condition sets, by dotted key."""
        for levels in product(*(factor.levels for factor in self.factors)):
            yield {key: value for level in levels for key, value in level.items()}

    def iter_contrasts(self) -> Iterator[Contrast]:
        """Yield the pairs of conditions that the summary compares.

        >>> design = Design([create_grid_factor("a", [1, 2]), create_grid_factor("b", [1, 2])])
        >>> [tuple(contrast) for contrast in design.iter_contrasts()]
        [('a', 2, 0), ('a', 3, 1), ('b', 1, 0), ('b', 3, 2)]
        """
        total = stride = self.condition_count
        for factor in self.factors:
            level_count = len(factor.levels)
            stride //= level_count
            offsets = [index for index in range(total) if index // stride % level_count == 0]
            level_pairs: Iterable[tuple[int, int]]
            if level_count <= _MAX_LEVELS_FOR_ALL_PAIRS:
                level_pairs = combinations(range(level_count), 2)
            else:
                level_pairs = product([0], range(1, level_count))
            for baseline, level in level_pairs:
                for offset in offsets:
                    yield Contrast(factor.name, offset + level * stride, offset + baseline * stride)


def create_grid_factor(key: str, axis: Any) -> Factor:
    """Return the factor that sweeps `key` over the list or range `axis`, or raise `InputError`."""
    with prefix_errors(f"sweep.{key}"):
        values = _parse_axis(axis)
        if isinstance(values, Range):
            raise InputError("give the range a `step` or a `count`")
        if len(remove_duplicates(values)) < len(values):
            raise InputError("a value is listed twice; keep one")
    return Factor(key, [{key: value} for value in values])


def create_listed_factor(tables: Any) -> Factor:
    """Return the factor of the `[[conditions]]` `tables`, or raise `InputError`."""
    if not (isinstance(tables, list) and tables and all(isinstance(t, dict) for t in tables)):
        raise InputError("conditions: write each as a [[conditions]] table of the keys it sets")
    levels = list(map(flatten_table, tables))
    if len(remove_duplicates(levels)) < len(levels):
        raise InputError("conditions: one is listed twice; keep one")
    return Factor("conditions", levels)


def create_sampled_factor(table: Any, seed: int) -> Factor:
    """Return the factor of the `[sample]` `table`, drawn with `seed`, or raise `InputError`."""
    with prefix_errors("sample"):
        return Factor("sample", validate_data(Sample, table).draw_points(seed))


def flatten_table(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the values of the nested `table` by dotted key. A range counts as one value."""
    values = {}
    for key, value in table.items():
        if isinstance(value, dict) and not _is_range(value):
            values.update(flatten_table(value, f"{prefix}{key}."))
        else:
            values[f"{prefix}{key}"] = value
    return values


def is_axis(value: Any) -> bool:
    """Return whether `value` is a list or a range, and so can be swept."""
    return isinstance(value, list) or _is_range(value)


def remove_duplicates(values: list[Any]) -> list[Any]:
    """Return the distinct JSON-serializable `values`, in order of first occurrence."""
    return list({json.dumps(value, sort_keys=True): value for value in values}.values())


def _is_range(value: Any) -> bool:
    return isinstance(value, dict) and any(
        key.lower() in ("from", "to") and not isinstance(bound, list)
        for key, bound in value.items()
    )


def _parse_axis(axis: Any) -> list[Any] | Range:
    """Return the values of a list or a discrete range, or else the continuous range."""
    if _is_range(axis):
        value_range = validate_data(Range, axis)
        return value_range.list_values() or value_range
    if not (isinstance(axis, list) and axis):
        raise InputError(
            "must be a list of one or more values, or a range such as "
            f"{{ from = 0, to = 1, step = 0.1 }}, got {axis!r:.60}"
        )
    return axis


def _select_value(axis: list[Any] | Range, fraction: float) -> Any:
    if isinstance(axis, Range):
        return axis.interpolate_value(fraction)
    return axis[int(fraction * len(axis))]


def _check_condition_count(count: int) -> None:
    if count > MAX_CONDITIONS:
        raise InputError(f"sweep: {count:,} conditions, and the limit is {MAX_CONDITIONS:,}")
