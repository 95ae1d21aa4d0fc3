"""Create, style and save matplotlib figures."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from relayloop.cli.figures.fonts import add_fallback_fonts, uses_cff_font
from relayloop.common.atomic_write import write_atomically
from relayloop.common.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")
TargetAxes = Axes | Sequence[Axes] | None
"""The user's axes to draw into, one for each panel. None creates a new figure."""

MIN_FIGURE_WIDTH = 6
MAX_FIGURE_WIDTH = 10
"""Like every figure size in this package, these are in inches."""
MAX_VECTOR_POINTS = 500
"""A plot with more points is rasterized, to limit the size of its PDF."""

_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # automatic placement measures every tick label again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.markersize": 4,
    "text.parse_math": False,  # users' names may contain dollar signs
    "text.usetex": False,
    "pdf.fonttype": 42,  # journals reject the default, Type 3
}
_PANEL_WIDTH = 3.4
_LEGEND_HEIGHT = 0.5
_LEGEND_CHARACTERS_PER_INCH = 14
_LEGEND_HANDLE_CHARACTERS = 8
_LEGEND_ROW_HEIGHT = 0.2
_NOTE_CHARACTERS_PER_INCH = 15
_NOTE_LINE_HEIGHT = 0.15
_DPI = 160
_FIGURE_GID = "relayloop"
"""Marks the figures that `create_panels` creates, as opposed to the user's."""

_is_offscreen = ContextVar("relayloop_offscreen", default=False)


def use_style(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate `function` to run with relayloop's rcParams, and then restore the user's.

    If it returns axes, their figure gets fonts for all of its characters.
    """

    @wraps(function)
    def call_with_style(*args: P.args, **kwargs: P.kwargs) -> R:
        with mpl.rc_context(_RC_PARAMS):
            result = function(*args, **kwargs)
            if isinstance(result, Axes | list):
                add_fallback_fonts(get_figure(result))
        return result

    return call_with_style


@contextmanager
def draw_offscreen() -> Iterator[None]:
    """Create figures without pyplot, so that none opens a window or appears in a notebook."""
    token = _is_offscreen.set(True)
    try:
        yield
    finally:
        _is_offscreen.reset(token)


def create_panels(
    count: int,
    ax: TargetAxes = None,
    *,
    max_columns: int = 3,
    row_height: float = 2.4,
    width: float | None = None,
    **subplot_options: Any,
) -> list[Axes]:
    """Create a figure with a grid of panels, unless the user supplies the axes.

    Parameters
    ----------
    count
        The number of panels.
    ax
        The user's axes. If given, they are returned and the other arguments are ignored.
    max_columns
        The number of panels in a full row.
    row_height
        The height of each row, in inches.
    width
        The figure's width, in inches. By default it follows from the number of columns.
    **subplot_options
        Passed to `Figure.subplots`.

    Returns
    -------
    list of Axes
        The panels, row by row.

    Raises
    ------
    InputError
        If `ax` does not hold `count` axes.
    """
    if ax is not None:
        user_axes = list(np.ravel(cast(Any, ax)))
        if len(user_axes) != count:
            raise InputError(
                f"this figure has {count} panels, so `ax` must hold {count} axes, "
                f"got {len(user_axes)}"
            )
        return user_axes
    column_count = min(count, max_columns)
    row_count = math.ceil(count / column_count)
    figure = _create_figure(
        width or clamp_figure_width(_PANEL_WIDTH * column_count),
        row_height * row_count + _LEGEND_HEIGHT,
    )
    axes = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for unused_panel in axes[count:]:
        unused_panel.remove()
    return axes[:count]


def clamp_figure_width(width: float) -> float:
    """Return `width`, limited to the range from `MIN_FIGURE_WIDTH` to `MAX_FIGURE_WIDTH`."""
    return max(MIN_FIGURE_WIDTH, min(MAX_FIGURE_WIDTH, width))


def add_shared_legend(
    axes: Sequence[Axes], extra_handles: Mapping[str, Artist] | None = None
) -> None:
    """Add one legend for the labelled artists of all `axes`, and for `extra_handles` by label.

    It is above a figure from `create_panels`, or inside the first of the user's axes.
    """
    handles: dict[str, Artist] = {}
    for panel in axes:
        panel_handles, labels = panel.get_legend_handles_labels()
        handles.update(zip(labels, panel_handles, strict=True))
    handles.update(extra_handles or {})
    if not handles:
        return
    figure = get_figure(axes)
    if figure.get_gid() != _FIGURE_GID:
        axes[0].legend(handles.values(), handles.keys())
        return
    entry_length = max(map(len, handles)) + _LEGEND_HANDLE_CHARACTERS
    max_columns = int(_LEGEND_CHARACTERS_PER_INCH * figure.get_figwidth() / entry_length)
    column_count = max(1, min(len(handles), max_columns))
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=column_count)
    row_count = math.ceil(len(handles) / column_count)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_HEIGHT * (row_count - 1))


def add_note(axes: Sequence[Axes], text: str) -> None:
    """Write `text` below a figure from `create_panels`, or below the last of the user's axes."""
    figure = get_figure(axes)
    style: dict[str, Any] = {"fontsize": 8, "color": "0.3", "ha": "left"}
    if figure.get_gid() == _FIGURE_GID:
        lines = textwrap.wrap(text, int(_NOTE_CHARACTERS_PER_INCH * figure.get_figwidth()))
        figure.supxlabel("\n".join([*figure.get_supxlabel().splitlines(), *lines]), x=0.01, **style)
        figure.set_figheight(figure.get_figheight() + _NOTE_LINE_HEIGHT * len(lines))
        return
    panel = axes[-1]
    panel_width = panel.get_position().width * figure.get_figwidth()
    wrapped_text = textwrap.fill(text, max(20, int(_NOTE_CHARACTERS_PER_INCH * panel_width)))
    anchor = panel.texts[-1] if panel.texts and panel.texts[-1].get_gid() else panel.xaxis.label
    panel.annotate(
        wrapped_text, (0, -0.2), xycoords=(panel, anchor), va="top", gid=_FIGURE_GID, **style
    )


def list_row_positions(row_count: int) -> range:
    """Return the y coordinates of `row_count` rows from top to bottom: 0, -1, -2 and so on."""
    return range(0, -row_count, -1)


def get_figure(axes: Axes | Sequence[Axes]) -> Figure:
    """Return the figure that contains `axes`."""
    panel = axes if isinstance(axes, Axes) else axes[0]
    return cast(Figure, panel.get_figure(root=True))


@use_style
def save(axes: Axes | Sequence[Axes], stem: str | Path) -> Path:
    """Write a figure as `STEM.pdf` and `STEM.png`.

    Parameters
    ----------
    axes
        The result of a `plot_` function, or any other axes of the figure.
    stem
        The files' path without a suffix. Its directory is created if necessary.

    Returns
    -------
    Path
        The PNG file.
    """
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    figure = get_figure(axes)
    if uses_cff_font(figure):  # matplotlib would embed it as TrueType, which makes an invalid PDF
        mpl.rcParams["pdf.fonttype"] = 3
    with warnings.catch_warnings():
        # `add_fallback_fonts` has issued one warning for all missing characters.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if _is_offscreen.get():
            _freeze_layout(figure)
        for file_format in ("pdf", "png"):
            with write_atomically(Path(f"{stem}.{file_format}")) as temporary_path:
                figure.savefig(temporary_path, format=file_format, dpi=_DPI)
    return Path(f"{stem}.png")


def _freeze_layout(figure: Figure) -> None:
    """Compute the layout once. With any layout engine, `savefig` draws each file twice."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)


def _create_figure(width: float, height: float) -> Figure:
    if _is_offscreen.get():
        figure = Figure(figsize=(width, height), dpi=_DPI, layout="constrained")
        FigureCanvasAgg(figure)  # it keeps one renderer, by which text metrics are cached
    else:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(width, height), layout="constrained")
    figure.set_gid(_FIGURE_GID)
    return figure
