"""The figure of endpoints against one varied key."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from relayloop.bench.metrics.definitions import Metric
from relayloop.cli.figures.canvas import (
    MAX_VECTOR_POINTS,
    TargetAxes,
    add_note,
    add_shared_legend,
    create_panels,
    list_row_positions,
    use_style,
)
from relayloop.cli.figures.conditions import (
    build_condition_labels,
    check_endpoints,
    check_varied_key,
    get_agent_labels,
    is_grid_key,
    is_numeric_key,
    list_series_keys,
    list_varied_keys,
    note_omitted_conditions,
    select_distinct_labels,
)
from relayloop.cli.figures.palette import (
    LINE_STYLES,
    LineStyle,
    assign_agent_colors,
    list_series_colors,
)
from relayloop.cli.figures.scales import configure_value_axis
from relayloop.cli.formatting import format_levels, format_list, shorten_labels, truncate_text
from relayloop.common.errors import InputError
from relayloop.sim.results.reader import Results

_MAX_MARKER_SERIES = 6
"""The number of series that markers alone can distinguish, when colours identify the agents."""
_MAX_CATEGORIES = 24
_MAX_MARKED_POINTS = 15
_MAX_PANEL_HEIGHT = 6
_MIN_LEVEL_GAP = 0.02
"""The share of a numeric axis below which the markers of two levels overlap."""
_CATEGORY_SPREAD = 0.7
"""The share of a category's row over which its points are spread."""
_MAX_LINE_SCALE = 2.0


class _SeriesEncoding:
    """The colours and line styles for a table with `agent` and `series` labels.

    Colours identify the agents, unless there is only one or `has_agent_axis` is set.
    """

    def __init__(self, table: pd.DataFrame, *, has_agent_axis: bool) -> None:
        self._agent_colors = assign_agent_colors(table["agent"])
        self._has_agent_legend = len(self._agent_colors) > 1 and not has_agent_axis
        max_count = _MAX_MARKER_SERIES if self._has_agent_legend else len(LINE_STYLES)
        self.labels = select_distinct_labels(table["series"], max_count)
        """The series that are drawn."""
        self._styles = dict(zip(self.labels, LINE_STYLES, strict=False))
        self._series_colors: dict[str, str] = {}
        # Markers suffice for a few series, and agents then keep the colours of other figures.
        max_uncolored_count = 1 if len(self._agent_colors) == 1 else 3
        if not self._has_agent_legend and len(self.labels) > max_uncolored_count:
            colors = list_series_colors(len(self.labels))
            self._series_colors = dict(zip(self.labels, colors, strict=True))

    def iter_series(self, table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, str, LineStyle]]:
        """Yield the rows, the colour and the style of each agent and series in `table`."""
        for (agent, label), rows in table.groupby(["agent", "series"], sort=False):
            color = self._series_colors.get(str(label), self._agent_colors[str(agent)])
            yield rows, color, self._styles[str(label)]

    def get_line_scale(self, agent: str) -> float:
        """Return a size factor that falls with each agent, so that none hides an earlier one."""
        agents = list(self._agent_colors)
        if len(agents) == 1:
            return 1.0
        return float(np.linspace(_MAX_LINE_SCALE, 0.7, len(agents))[agents.index(agent)])

    def create_legend_handles(self, *, show_lines: bool) -> dict[str, Line2D]:
        """Return a handle for each agent and each series by label, where there are several."""
        handles = {}
        if self._has_agent_legend:
            colors = self._agent_colors
            for label, color in zip(shorten_labels(colors), colors.values(), strict=True):
                handles[label] = Line2D([], [], color=color)
        if len(self._styles) > 1:
            for label, style in self._styles.items():
                handles[label] = Line2D(
                    [],
                    [],
                    color=self._series_colors.get(label, "0.3"),
                    marker=style.marker,
                    linestyle=style.linestyle if show_lines else "",
                )
        return handles


@use_style
def plot_endpoints(
    results: Results,
    key: str | None = None,
    endpoints: list[str] | None = None,
    ax: TargetAxes = None,
    *,
    by_group: bool = False,
) -> list[Axes]:
    """Plot endpoints with their 95% intervals against one varied key.

    Parameters
    ----------
    results
        A simulation study. Up to 12 combinations of its other varied keys are drawn as series, or
        6 if colours identify the agents.
    key
        The varied key. By default the one with the most values.
    endpoints
        The endpoints' names. By default those of the scenario's `show`.
    ax
        The axes to draw into, one for each panel. By default a new figure.
    by_group
        Draw each group, and each model within a group, apart.

    Returns
    -------
    list of Axes
        A panel for each endpoint.

    Raises
    ------
    InputError
        If `key` is not varied, an endpoint is unknown, `by_group` is set for results of format 1,
        or `ax` holds the wrong number of axes.
    """
    key = key or max(list_varied_keys(results), key=lambda name: results.summary[name].nunique())
    endpoints = endpoints or results.manifest.show
    check_varied_key(results, key)
    check_endpoints(results, endpoints)
    metrics = {name: results.metrics[name] for name in endpoints}
    all_rows = _label_series(results, key, by_group=by_group)
    encoding = _SeriesEncoding(all_rows, has_agent_axis=key == "model" and not by_group)
    table = all_rows[all_rows["series"].isin(encoding.labels)]
    is_numeric = is_numeric_key(results, key) and not _has_overlapping_levels(results, key)
    if is_numeric:
        axes = _plot_numeric(table, encoding, key, metrics, ax, is_grid=is_grid_key(results, key))
    else:
        table = table[table["level"].isin(select_distinct_labels(table["level"], _MAX_CATEGORIES))]
        axes = _plot_categorical(table, encoding, key, metrics, ax)
    add_shared_legend(axes, encoding.create_legend_handles(show_lines=is_numeric))
    note_omitted_conditions(axes, results, table["condition"])
    if by_group and (omitted_groups := sorted(set(all_rows["group"]) - set(table["group"]))):
        add_note(axes, f"Groups not drawn: {format_list(shorten_labels(omitted_groups))}.")
    elif by_group and len(table) < len(all_rows):
        add_note(axes, f"{len(table):,} of the {len(all_rows):,} rows of groups.csv are drawn.")
    return axes


def _label_series(results: Results, key: str, *, by_group: bool) -> pd.DataFrame:
    """Return the summary or the groups, with `condition`, `agent`, `series` and `key`'s `level`."""
    summary = results.summary
    series_keys = list_series_keys(results, key) if is_grid_key(results, key) else []
    labels = pd.Series(build_condition_labels(results, series_keys), index=summary.index)
    levels = pd.Series(format_levels(summary[key], 28), index=summary.index)
    table = summary.assign(agent=get_agent_labels(results), condition=summary.index)
    if by_group:
        groups = results.groups
        if groups.empty:
            raise InputError(f"{results.directory}: these results have no table by group")
        table = groups.assign(agent=groups["model"].fillna("human"))
        table[key] = groups["condition"].map(summary[key])
        labels = groups["condition"].map(labels)
        if table.duplicated(["condition", "agent"]).any():  # colour does not identify the group
            labels = (groups["group"] + ", " + labels).str.removesuffix(", ")
    return table.assign(series=shorten_labels(labels, 60), level=table["condition"].map(levels))


def _has_overlapping_levels(results: Results, key: str) -> bool:
    """Return whether a linear axis would merge some of the few levels of the numeric `key`."""
    levels = np.unique(results.summary[key])
    if len(levels) > _MAX_MARKED_POINTS or not is_grid_key(results, key):
        return False
    return bool(np.diff(levels).min() < _MIN_LEVEL_GAP * np.ptp(levels))


def _plot_numeric(
    table: pd.DataFrame,
    encoding: _SeriesEncoding,
    key: str,
    metrics: Mapping[str, Metric],
    ax: TargetAxes,
    *,
    is_grid: bool,
) -> list[Axes]:
    """Put `key` on the x axis. Draw lines if `is_grid` is set, and otherwise separate points."""
    table = table.sort_values(key, kind="stable")
    axes = create_panels(len(metrics), ax)
    for panel, (endpoint, metric) in zip(axes, metrics.items(), strict=True):
        for rows, color, style in encoding.iter_series(table):
            x, y = rows[key], rows[endpoint]
            bounds = rows[f"{endpoint}_low"], rows[f"{endpoint}_high"]
            if is_grid:
                panel.fill_between(x, *bounds, color=color, alpha=0.15, linewidth=0)
                marker = style.marker if len(rows) <= _MAX_MARKED_POINTS else None
                scale = encoding.get_line_scale(rows["agent"].iloc[0])
                line_options = {"lw": 1.3 * scale, "ms": 4 * scale, "ls": style.linestyle}
                panel.plot(x, y, marker=marker, color=color, **line_options)
            else:
                rasterized = len(rows) > MAX_VECTOR_POINTS
                panel.vlines(x, *bounds, color=color, alpha=0.25, rasterized=rasterized)
                panel.plot(x, y, ".", color=color, rasterized=rasterized)
        panel.set_xlabel(truncate_text(key))
        if table[key].dtype.kind == "i":
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        configure_value_axis(panel, "y", table[endpoint], metric.unit)
        panel.set_title(metric.title)
    return axes


def _plot_categorical(
    table: pd.DataFrame,
    encoding: _SeriesEncoding,
    key: str,
    metrics: Mapping[str, Metric],
    ax: TargetAxes,
) -> list[Axes]:
    """Give each level of `key` a row on the y axis."""
    categories = list(table["level"].unique())
    category_indices = table["level"].map(categories.index)
    positions = -(category_indices + _compute_offsets(table, key))
    category_height = max(0.3, 0.09 * len(table) / len(categories))
    height = min(0.9 + category_height * len(categories), _MAX_PANEL_HEIGHT)
    axes = create_panels(len(metrics), ax, row_height=height, sharey=True)
    for panel, (endpoint, metric) in zip(axes, metrics.items(), strict=True):
        for rows, color, style in encoding.iter_series(table):
            y = positions[rows.index]
            panel.hlines(y, rows[f"{endpoint}_low"], rows[f"{endpoint}_high"], color=color)
            panel.plot(rows[endpoint], y, marker=style.marker, linestyle="", color=color)
        panel.set_yticks(list_row_positions(len(categories)), categories)
        panel.set_ylim(0.5 - len(categories), 0.5)
        panel.grid(axis="y", color="0.92")
        configure_value_axis(panel, "x", table[endpoint], metric.unit)
        panel.set_title(metric.title)
    axes[0].set_ylabel(truncate_text(key, 24))
    return axes


def _compute_offsets(table: pd.DataFrame, key: str) -> "pd.Series[float]":
    """Return an offset for each row, so that the points with one value of `key` do not overlap."""
    groups = table.groupby(key, dropna=False, sort=False)
    fractions = (groups.cumcount() + 0.5) / groups["series"].transform("size")
    return _CATEGORY_SPREAD * (fractions - 0.5)
