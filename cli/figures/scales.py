"""Choose the scale and the limits of an axis."""

from typing import Literal

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

AxisName = Literal["x", "y"]

ZERO_TOLERANCE = 1e-9
"""A smaller magnitude counts as zero, as the exact scorer's rounding errors must."""
TICK_FORMAT = "{x:g}"

_SCORE_UNITS = ("log odds", "ratio")
_SCORE_TOLERANCE = 1e-4
"""A language model's float32 scores differ by less than this between batches."""
_FLAT_HALF_RANGE = 0.1
_MIN_OUTLIER = 5
_MIN_OUTLIER_RATIO = 8
_MIN_LOG_SCALE_RATIO = 5
_MIN_DECADE_TICKS_RATIO = 30


def get_noise_tolerance(unit: str) -> float:
    """Return the largest difference between two values in `unit` that counts as rounding noise."""
    return _SCORE_TOLERANCE if unit in _SCORE_UNITS else ZERO_TOLERANCE


def widen_flat_range(low: float, high: float, unit: str) -> tuple[float, float] | None:
    """Return limits around `low` and `high` if they differ by rounding noise only, or else None."""
    if not 0 <= high - low <= get_noise_tolerance(unit):
        return None
    half_range = _FLAT_HALF_RANGE * max(1, abs(low))
    return low - half_range, high + half_range


def hide_rounding_noise(panel: Axes, axis: AxisName, unit: str = "log odds") -> None:
    """Widen `axis` if all data in `panel` are equal but for rounding, so that they look equal."""
    low, high = panel.dataLim.intervalx if axis == "x" else panel.dataLim.intervaly
    if limits := widen_flat_range(low, high, unit):
        panel.set(**{f"{axis}lim": limits})


def limit_tick_count(panel: Axes, axis: AxisName) -> None:
    """Give the linear `axis` at most 5 ticks. Ticks are the largest cost of drawing a panel."""
    _get_axis(panel, axis).set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def has_outliers(values: "pd.Series[float]") -> bool:
    """Return whether a magnitude in `values` exceeds both 5 and 8 times their lower quartile."""
    magnitudes = values.abs()
    lower_quartile = magnitudes[magnitudes > _SCORE_TOLERANCE].quantile(0.25)
    return bool(magnitudes.max() > max(_MIN_OUTLIER, _MIN_OUTLIER_RATIO * lower_quartile))


def set_symlog_scale(panel: Axes, axis: AxisName) -> None:
    """Make `axis` of `panel` linear from -1 to 1, and logarithmic beyond."""
    set_scale = panel.set_xscale if axis == "x" else panel.set_yscale
    set_scale("symlog", linthresh=1)
    _get_axis(panel, axis).set_major_formatter(TICK_FORMAT)


def configure_value_axis(
    panel: Axes, axis: AxisName, values: "pd.Series[float]", unit: str
) -> None:
    """Label `axis` with `unit`, and give it a symlog scale if `values` has outliers.

    On a linear scale, an agent such as `naive` would hide the differences between the others.
    """
    label = unit
    if has_outliers(values):
        set_symlog_scale(panel, axis)
        panel.autoscale(axis=axis)
        label += "\n(logarithmic above 1)"
    else:
        limit_tick_count(panel, axis)
    panel.set(**{f"{axis}label": label})
    hide_rounding_noise(panel, axis, unit)


def choose_linear_or_log_scale(
    panel: Axes, axis: AxisName, values: pd.DataFrame, unit: str = "log odds"
) -> None:
    """Give `axis` a logarithmic scale if `values` span a wide range and none of them is zero."""
    minimum = values.min().min()
    maximum = values.max().max()
    axis_artist = _get_axis(panel, axis)
    if minimum > get_noise_tolerance(unit) and maximum > _MIN_LOG_SCALE_RATIO * minimum:
        panel.set(**{f"{axis}scale": "log"})
        tick_multiples = (1,) if maximum > _MIN_DECADE_TICKS_RATIO * minimum else (1, 3)
        axis_artist.set_major_locator(LogLocator(subs=tick_multiples))
        axis_artist.set_major_formatter(TICK_FORMAT)
        axis_artist.set_minor_formatter(NullFormatter())
    else:
        axis_artist.set_major_locator(MaxNLocator(3))
        hide_rounding_noise(panel, axis, unit)


def _get_axis(panel: Axes, axis: AxisName) -> Axis:
    return panel.xaxis if axis == "x" else panel.yaxis
