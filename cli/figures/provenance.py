"""Figures of one transcript: its provenance graph, and each observation's contribution."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection, PathCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Rectangle, Wedge
from matplotlib.path import Path

from relayloop.bench.auditing.accounting import Account
from relayloop.bench.evidence.transcript import Transcript
from relayloop.cli.audit_summary import select_most_echoed
from relayloop.cli.figures.canvas import (
    TargetAxes,
    add_note,
    add_shared_legend,
    clamp_figure_width,
    create_panels,
    use_style,
)
from relayloop.cli.figures.layout import (
    MAX_NODES,
    NODE_RADIUS,
    Layout,
    Node,
    compute_layout,
    label_reports,
)
from relayloop.cli.figures.palette import AGENT_COLORS
from relayloop.cli.figures.scales import set_symlog_scale
from relayloop.cli.formatting import shorten_labels

_MAX_BARS = 20
_MAX_LINEAR_ECHOES = 100
"""With more echoes, the exact bars would be invisible on a linear axis."""
_LARGE_REPORT_COUNT = 5000
_LARGE_MAX_NODES = 30
"""The graph of a large transcript is only an excerpt, and a small one keeps its labels legible."""
_MAX_CELL_INCHES = 0.7
_MAX_GRAPH_HEIGHT = 14
_MIN_LABELED_CELL_INCHES = 0.3
"""In smaller cells, node labels would overlap."""
_CURVE_CODES = (Path.MOVETO, Path.CURVE3, Path.CURVE3)


@use_style
def plot_provenance(transcript: Transcript, ax: TargetAxes = None) -> Axes:
    """Draw the citation graph from left to right, with each report in the colours of its roots.

    Parameters
    ----------
    transcript
        The reports. Above 120, relays of the same roots are merged into one node. If an id has
        more than 8 characters, nodes show their reports' numbers.
    ax
        The axes to draw into. By default a new figure.

    Returns
    -------
    Axes
        The graph.
    """
    is_large = len(transcript.reports) > _LARGE_REPORT_COUNT
    layout = compute_layout(transcript, max_nodes=_LARGE_MAX_NODES if is_large else MAX_NODES)
    width = clamp_figure_width(_MAX_CELL_INCHES * layout.column_count)
    cell_inches = min(
        _MAX_CELL_INCHES, width / layout.column_count, _MAX_GRAPH_HEIGHT / layout.row_count
    )
    height = 0.7 + layout.row_count * cell_inches
    [panel] = create_panels(1, ax, row_height=height, width=width)
    _draw_graph(panel, layout, has_labels=cell_inches >= _MIN_LABELED_CELL_INCHES)
    panel.set(
        xlim=(-0.5, layout.column_count - 0.5), ylim=(0.3 - layout.row_count, 0.45), aspect="equal"
    )
    panel.set_axis_off()
    if layout.omitted_count:
        panel.set_title(f"{layout.omitted_count:,} later reports are not drawn")
    add_shared_legend([panel], _create_legend_handles(layout))
    return panel


@use_style
def plot_contributions(transcript: Transcript, ax: TargetAxes = None) -> Axes:
    """Draw each observation's contribution to the exact and to the naive log odds, as bars.

    Parameters
    ----------
    transcript
        The reports. The 20 most echoed observations are drawn.
    ax
        The axes to draw into. By default a new figure.

    Returns
    -------
    Axes
        The bar chart.
    """
    return plot_account_contributions(Account(transcript), ax)


@use_style
def plot_account_contributions(account: Account, ax: TargetAxes = None) -> Axes:
    """Draw `plot_contributions` from an `account`, whose tables may already be computed."""
    rows = select_most_echoed(account, _MAX_BARS)
    positions = -np.arange(len(rows))
    [panel] = create_panels(1, ax, row_height=0.9 + 0.32 * len(rows))
    for label, column, offset in (
        ("exact", "contribution", 0.2),
        ("naive", "naive_contribution", -0.2),
    ):
        panel.barh(
            positions + offset, rows[column], height=0.38, color=AGENT_COLORS[label], label=label
        )
    tick_labels = [
        f"{label}: {source}"
        for label, source in zip(
            label_reports(account.transcript, list(rows["report"])),
            shorten_labels(rows["source"], 24),
            strict=True,
        )
    ]
    panel.set_yticks(positions, tick_labels)
    panel.axvline(0, color="0.4", linewidth=0.8)
    panel.set_xlabel("Contribution (log odds of YES)")
    if rows["echoes"].max() > _MAX_LINEAR_ECHOES:
        set_symlog_scale(panel, "x")
        panel.xaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
        panel.set_xlabel("Contribution (log odds of YES, logarithmic above 1)")
    add_shared_legend([panel])
    if len(rows) < len(account.observations):
        add_note(
            [panel], f"The {len(rows)} most echoed of {len(account.observations):,} observations."
        )
    return panel


def _draw_graph(panel: Axes, layout: Layout, *, has_labels: bool) -> None:
    """Draw the labels, edges and nodes. A node is at x = column and y = -row."""
    nodes = layout.nodes.values()
    if has_labels:
        for node in nodes:
            label_y = -node.row - 1.5 * NODE_RADIUS
            panel.text(
                node.column, label_y, node.label, ha="center", va="top", fontsize=7, in_layout=False
            )
    curves = [
        Path([(column, -row) for column, row in edge.points], _CURVE_CODES) for edge in layout.edges
    ]
    panel.add_collection(PathCollection(curves, fc="none", ec="0.6", linewidths=0.8, zorder=0))
    patches = [patch for node in nodes for patch in _create_node_patches(node)]
    panel.add_collection(PatchCollection(patches, match_original=True))


def _create_node_patches(node: Node) -> list[Patch]:
    """Return a wedge for each colour, with a frame for an observation or a hole for a belief."""
    x, y = node.column, -node.row
    patches: list[Patch] = []
    if node.kind == "observation":
        side = 2.6 * NODE_RADIUS
        patches.append(Rectangle((x - side / 2, y - side / 2), side, side, fc="white", ec="black"))
    wedge_degrees = 360 / len(node.colors)
    for index, color in enumerate(node.colors):
        start_angle = 90 + index * wedge_degrees
        end_angle = 90 + (index + 1) * wedge_degrees
        patches.append(Wedge((x, y), NODE_RADIUS, start_angle, end_angle, fc=color))
    if node.kind == "belief":
        patches.append(Circle((x, y), NODE_RADIUS / 2.5, fc="white"))
    return patches


def _create_legend_handles(layout: Layout) -> dict[str, Line2D]:
    handles = {}
    for label, color, report_id in layout.legend:
        if report_id is not None:
            label += f" ({layout.nodes[report_id].label})"
        handles[label] = Line2D([], [], color=color, marker="o", ms=8, ls="")
    handles["own observation"] = Line2D([], [], color="black", marker="s", mfc="white", ms=9, ls="")
    if any(node.kind == "belief" for node in layout.nodes.values()):
        handles["quotes a score"] = Line2D(
            [], [], color="0.4", marker="o", mfc="white", mew=2.5, ms=6, ls=""
        )
    return handles
