"""Select, label and plot the paired differences between conditions."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from relayloop.cli.figures.canvas import (
    MAX_FIGURE_WIDTH,
    TargetAxes,
    add_note,
    create_panels,
    list_row_positions,
    use_style,
)
from relayloop.cli.figures.conditions import (
    build_condition_labels,
    check_endpoints,
    get_agent_colors,
    get_agent_labels,
    list_varied_keys,
    note_omitted_conditions,
    select_even_indices,
)
from relayloop.cli.figures.scales import hide_rounding_noise
from relayloop.cli.formatting import shorten_labels
from relayloop.common.errors import InputError
from relayloop.sim.results.manifest import Headline
from relayloop.sim.results.reader import Results

_MAX_CONTRASTS = 24
_MAX_LABEL_LENGTH = 170
_LABEL_LINE_LENGTH = 64


@use_style
def plot_contrasts(
    results: Results, endpoints: list[str] | None = None, ax: TargetAxes = None
) -> list[Axes]:
    """Plot up to 24 paired differences with their 95% intervals.

    Parameters
    ----------
    results
        A simulation study. With a headline, only the differences in its factor are drawn. Without
        one, only those of `lqet` minus `task-only`, if it has models with these names.
    endpoints
        The endpoints' names. By default those of the scenario's `show`.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A panel for each endpoint.

    Raises
    ------
    InputError
        If there is no paired difference, an endpoint is unknown, or `ax` holds the wrong number
        of axes.
    """
    contrasts = select_main_contrasts(results)
    if contrasts.empty:
        raise InputError(f"{results.directory}: these results have no paired differences")
    endpoints = endpoints or results.manifest.show
    check_endpoints(results, endpoints)
    rows = contrasts.iloc[select_even_indices(len(contrasts), _MAX_CONTRASTS)]
    positions = list_row_positions(len(rows))
    labels = shorten_labels(build_contrast_labels(results, rows), _MAX_LABEL_LENGTH)
    tick_labels = [
        textwrap.fill(label, _LABEL_LINE_LENGTH, break_on_hyphens=False) for label in labels
    ]
    line_count = max(label.count("\n") + 1 for label in tick_labels)
    agent_colors = get_agent_colors(results)
    colors = [agent_colors[agent] for agent in get_agent_labels(results)[rows["condition"]]]
    axes = create_panels(
        len(endpoints),
        ax,
        row_height=1.0 + (0.04 + 0.16 * line_count) * len(rows),
        width=MAX_FIGURE_WIDTH,
        sharey=True,
    )
    for panel, endpoint in zip(axes, endpoints, strict=True):
        metric = results.metrics[endpoint]
        panel.axvline(0, color="0.6", linewidth=0.8)
        panel.hlines(positions, rows[f"{endpoint}_low"], rows[f"{endpoint}_high"], colors=colors)
        panel.scatter(rows[endpoint], positions, s=16, c=colors)
        panel.set_yticks(positions, tick_labels)
        panel.set(title=metric.title.replace(" against", "\nagainst"), ylim=(0.4 - len(rows), 0.6))
        panel.xaxis.set_major_locator(MaxNLocator(3))
        panel.set_xlabel(f"Difference\n({metric.unit})")
        hide_rounding_noise(panel, "x", metric.unit)
    if len(rows) < len(results.contrasts):
        count = len(results.contrasts)
        add_note(axes, f"{len(rows)} of {count:,} differences are drawn; contrasts.csv has all.")
    note_omitted_conditions(axes, results, [*rows["condition"], *rows["baseline"]])
    return axes


def select_main_contrasts(results: Results) -> pd.DataFrame:
    """Return the contrasts that the report shows.

    They are those in the factor of the headline, or else LQET minus task-only, or else all. The
    table has the columns `factor`, `condition`, `baseline`, `paired_units` and `dropped_units`, and
    those of the endpoints.
    """
    # The first point of a sample is arbitrary, so it is not a meaningful baseline.
    contrasts = results.contrasts.query("factor != 'sample'")
    if contrasts.empty:
        return contrasts
    models = results.summary["model"].str.lower()
    directed = _add_reversed_contrasts(results, contrasts)
    is_lqet = directed["condition"].map(models) == "lqet"
    selected = directed[is_lqet & (directed["baseline"].map(models) == "task-only")]
    headline = results.manifest.headline
    if headline:
        factors = _select_pair(directed, headline)["factor"]
        selected = contrasts[
            contrasts["factor"].isin(factors) & (contrasts["factor"] != "headline")
        ]
    if selected.empty:
        selected = contrasts
    return selected[list(directed.columns)].reset_index(drop=True)


def select_headline_contrast(results: Results) -> pd.DataFrame:
    """Return the headline's row, if any, with the columns of `select_main_contrasts`."""
    headline = results.manifest.headline
    if headline is None:
        return pd.DataFrame()
    return _select_pair(_list_directed_contrasts(results), headline)


def select_parallel_contrasts(results: Results, condition: int, baseline: int) -> pd.DataFrame:
    """Return the contrasts between the values in which `condition` and `baseline` differ.

    There is one for each setting of the other keys, within the headline's group if it has one.
    """
    contrasts = _list_directed_contrasts(results)
    is_parallel = pd.Series(data=True, index=contrasts.index)
    for key in list_varied_keys(results):
        labels = pd.Series(build_condition_labels(results, [key]))
        first, second = contrasts["condition"].map(labels), contrasts["baseline"].map(labels)
        if labels[condition] == labels[baseline]:
            is_parallel &= first == second
        else:
            is_parallel &= (first == labels[condition]) & (second == labels[baseline])
    return contrasts[is_parallel].drop_duplicates(["condition", "baseline"])


def split_contrast_labels(
    results: Results, contrasts: pd.DataFrame, *, in_prose: bool = False
) -> list[tuple[str, str, str]]:
    """Return, for each of `contrasts`, the values of its condition, of its baseline and of both."""
    labels_by_key = [
        build_condition_labels(results, [key], in_prose=in_prose)
        for key in list_varied_keys(results)
    ]
    parts = []
    for condition, baseline in zip(contrasts["condition"], contrasts["baseline"], strict=True):
        differing = [labels for labels in labels_by_key if labels[condition] != labels[baseline]]
        shared = [labels for labels in labels_by_key if labels[condition] == labels[baseline]]
        separator = " with " if in_prose else ", "
        parts.append(
            (
                separator.join(labels[condition] for labels in differing),
                separator.join(labels[baseline] for labels in differing),
                ", ".join(labels[condition] for labels in shared),
            )
        )
    return parts


def build_contrast_labels(results: Results, contrasts: pd.DataFrame) -> list[str]:
    """Label each of `contrasts` with the values that differ, and in parentheses the shared ones."""
    return [
        f"{condition} \N{MINUS SIGN} {baseline}" + (f" ({shared})" if shared else "")
        for condition, baseline, shared in split_contrast_labels(results, contrasts)
    ]


def _list_directed_contrasts(results: Results) -> pd.DataFrame:
    """Return every contrast in both directions, within the headline's group if it has one."""
    headline = results.manifest.headline
    contrasts = results.contrasts
    if headline and headline.group:
        contrasts = results.group_contrasts[results.group_contrasts["group"] == headline.group]
    if headline and headline.model:
        contrasts = contrasts[contrasts["model"] == headline.model]
    return _add_reversed_contrasts(results, contrasts)


def _select_pair(contrasts: pd.DataFrame, headline: Headline) -> pd.DataFrame:
    is_match = contrasts["condition"] == headline.condition
    return contrasts[is_match & (contrasts["baseline"] == headline.baseline)]


def _add_reversed_contrasts(results: Results, contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return `contrasts`, followed by each with its condition and baseline swapped."""
    columns = {name: contrasts[name] for name in ("factor", "paired_units", "dropped_units")}
    columns |= {"condition": contrasts["baseline"], "baseline": contrasts["condition"]}
    for name in results.metrics:
        columns[name] = -contrasts[name]
        columns[f"{name}_low"] = -contrasts[f"{name}_high"]
        columns[f"{name}_high"] = -contrasts[f"{name}_low"]
    return pd.concat([contrasts[list(columns)], pd.DataFrame(columns)], ignore_index=True)
