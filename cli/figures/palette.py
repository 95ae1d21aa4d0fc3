"""Colours, markers and line styles. Both palettes are safe for colour-blind readers."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex


class LineStyle(NamedTuple):
    """A matplotlib marker and line style."""

    marker: str
    linestyle: Any


AGENT_COLORS = {
    "lqet": "#0072B2",
    "task-only": "#D55E00",
    "exact": "#009E73",
    "naive": "#E69F00",
    "base": "#777777",
    "human": "#CC79A7",
    "reader": "#56B4E9",
}
"""The fixed colour of each standard agent, from Okabe and Ito's palette."""
SERIES_COLORS = (
    "#332288",
    "#44AA99",
    "#CC6677",
    "#999933",
    "#882255",
    "#88CCEE",
    "#117733",
    "#AA4499",
)
"""The colours of everything else, from Tol's palette."""
LINE_STYLES = tuple(map(LineStyle, "os^Dv*PX<>ph", cycle(["-", "--", ":", "-."])))
"""They distinguish conditions in a figure whose colours distinguish agents."""

# The colours that differ most from LQET's blue are first.
_FALLBACK_AGENT_COLORS = [SERIES_COLORS[index] for index in (4, 3, 1, 0, 2, 5, 6, 7)]


def list_series_colors(count: int) -> list[str]:
    """Return `count` different colours: those of `SERIES_COLORS`, or a gradient if it has fewer."""
    if count <= len(SERIES_COLORS):
        return list(SERIES_COLORS[:count])
    return [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 0.9, count))]


def assign_agent_colors(names: Iterable[str]) -> dict[str, str]:
    """Return a colour for each of `names`: its fixed colour, or else one that no other has."""
    distinct_names = dict.fromkeys(names)
    fallback_count = sum(name.lower() not in AGENT_COLORS for name in distinct_names)
    fallback_colors = iter(_FALLBACK_AGENT_COLORS)
    if fallback_count > len(_FALLBACK_AGENT_COLORS):
        fallback_colors = iter(list_series_colors(fallback_count))
    return {
        name: AGENT_COLORS.get(name.lower()) or next(fallback_colors) for name in distinct_names
    }
