"""Figures of beliefs, trust and relays by round."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from relayloop.bench.targets import logit
from relayloop.cli.figures.canvas import TargetAxes, add_shared_legend, create_panels, use_style
from relayloop.cli.figures.conditions import (
    build_condition_labels,
    build_panel_titles,
    get_agent_colors,
    get_agent_labels,
    list_series_keys,
    note_omitted_conditions,
    select_distinct_labels,
    select_even_indices,
    select_first_runs,
)
from relayloop.cli.figures.palette import LINE_STYLES, assign_agent_colors, list_series_colors
from relayloop.cli.figures.scales import hide_rounding_noise, limit_tick_count
from relayloop.cli.formatting import shorten_labels
from relayloop.sim.results.reader import Results

_MAX_BELIEF_PANELS = 12
_EPISODE_KEY = ["run", "episode"]
_SIGNED_COLUMNS = ["log_odds", "exact_log_odds", "reached_log_odds"]
_MAX_TRUST_MODELS = 6
_MAX_MARKED_ROUNDS = 12
"""With more rounds, lines have no markers and the probe has no tick."""
_WIDE_GRID_COLUMNS = {4: 4, 7: 4, 8: 4, 10: 5, 11: 4, 12: 4}
"""The number of columns for each panel count that 3 columns do not suit."""


@use_style
def plot_beliefs(results: Results, ax: TargetAxes = None) -> list[Axes]:
    """Plot the mean belief and the exact belief against the round.

    Each run's log odds are signed so that positive is the direction of its observations.

    Parameters
    ----------
    results
        A simulation study. Up to 12 evenly spaced conditions are drawn.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A panel for each condition.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    conditions = select_even_indices(len(results.summary), _MAX_BELIEF_PANELS)
    titles = build_panel_titles(results)
    column_count = _WIDE_GRID_COLUMNS.get(len(conditions), 3)
    axes = create_panels(len(conditions), ax, max_columns=column_count)
    for index, (panel, condition) in enumerate(zip(axes, conditions, strict=True)):
        _draw_beliefs(panel, results, condition)
        panel.set_title(titles[condition])
        panel.set_xlabel("Round")
        if index % column_count == 0:
            panel.set_ylabel("Log odds, toward\nthe observations")
    add_shared_legend(axes)
    note_omitted_conditions(axes, results, conditions)
    return axes


@use_style
def plot_trust(results: Results, ax: TargetAxes = None) -> list[Axes]:
    """Plot the mean trust and the mean number of relays against the round.

    Parameters
    ----------
    results
        A simulation study. Up to 6 models are drawn, each with up to 12 conditions.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A trust panel for each model, followed by a relay panel for each model.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    agent_labels = get_agent_labels(results)
    agent_colors = get_agent_colors(results)
    models = list(agent_labels.unique()[:_MAX_TRUST_MODELS])
    series_labels = pd.Series(
        shorten_labels(build_condition_labels(results, list_series_keys(results)), 60)
    )
    shown_series = select_distinct_labels(series_labels, len(LINE_STYLES))
    colors = list_series_colors(len(shown_series))
    styles = {
        label: {"color": color, **line_style._asdict()}
        for label, color, line_style in zip(shown_series, colors, LINE_STYLES, strict=False)
    }
    is_drawn = agent_labels.isin(models) & series_labels.isin(shown_series)
    axes = create_panels(
        2 * len(models), ax, max_columns=len(models), row_height=2.0, sharey="row", sharex=True
    )
    trust_panels = axes[: len(models)]
    relay_panels = axes[len(models) :]
    titles = dict(zip(models, shorten_labels(models, 32), strict=True))
    for model, trust_panel, relay_panel in zip(models, trust_panels, relay_panels, strict=True):
        for condition in np.flatnonzero((agent_labels == model) & is_drawn):
            runs = select_first_runs(results, "trust", int(condition))
            means = results.compute_means("trust", ["trust", "relays"], runs)
            means = means[means.index >= 0]  # without the feedback between episodes
            style = styles[series_labels[condition]]
            if len(styles) == 1:
                style = style | {"color": agent_colors[model]}
            trust_panel.plot(means["trust"], **style)
            relay_panel.plot(means["relays"], **style)
        trust_panel.set(title=textwrap.fill(titles[model], 16), ylim=(0, 1.03), yticks=[0, 0.5, 1])
        relay_panel.set_xlabel("Round")
        relay_panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    trust_panels[0].set_ylabel("Trust (0 to 1)")
    relay_panels[0].set_ylabel("Relays (reports\nper encounter)")
    relay_panels[0].set_ylim(bottom=0)
    handles = {label: Line2D([], [], **style) for label, style in styles.items() if label}
    add_shared_legend(axes, handles)
    note_omitted_conditions(axes, results, np.flatnonzero(is_drawn))
    return axes


def _draw_beliefs(panel: Axes, results: Results, condition: int) -> None:
    runs = select_first_runs(results, "beliefs", condition)
    agents = results.read_table("agents", runs, columns=["agent", "model"])
    columns = ["round", "world_log_odds", *_SIGNED_COLUMNS]
    has_models = agents["model"].notna().any()
    beliefs = results.read_table(
        "beliefs", runs, columns=[*columns, "agent"] if has_models else columns
    )
    if beliefs.empty:  # every run failed
        return
    has_probe = bool(results.read_table("runs", runs)["update_weight"].notna().any())
    last_round = int(beliefs["round"].max())
    pre_probe_round = last_round - 1 if has_probe else last_round
    signs = _compute_evidence_signs(beliefs, results.read_table("worlds", runs), pre_probe_round)
    signed = beliefs[_SIGNED_COLUMNS].mul(signs, axis=0)
    is_marked = last_round < _MAX_MARKED_ROUNDS

    models = pd.Series("human", beliefs.index, dtype="category")
    if has_models:
        models = (
            beliefs[[*_EPISODE_KEY, "agent"]].merge(agents, how="left")["model"].fillna("human")
        )
    # Colours are assigned over the whole study, so that a model has one colour in all panels.
    study_models = get_agent_labels(results).str.split("+").explode()
    colors = assign_agent_colors([*study_models, *models.unique()])
    labels = dict(zip(colors, shorten_labels(colors), strict=True))
    for model, log_odds in signed["log_odds"].groupby(models, observed=True):
        by_round = log_odds.groupby(beliefs["round"])
        color = colors[str(model)]
        quartiles = by_round.quantile(np.array([0.25, 0.75])).unstack()
        lower, upper = quartiles[0.25], quartiles[0.75]
        panel.fill_between(lower.index, lower, upper, color=color, alpha=0.15, linewidth=0)
        line_format = "o-" if is_marked else "-"
        panel.plot(by_round.mean(), line_format, color=color, label=labels[str(model)])
    is_human = models == "human"
    if is_human.any():  # humans and models are never averaged together
        signed = signed[is_human]
    _draw_exact_beliefs(panel, signed.groupby(beliefs["round"]).mean())
    hide_rounding_noise(panel, "y")
    limit_tick_count(panel, "y")

    ticks = list(range(0, pre_probe_round + 1, max(1, last_round // 5)))
    if has_probe and is_marked:
        panel.set_xticks([*ticks, last_round], [*map(str, ticks), "probe"])
    else:
        panel.set_xticks(ticks)


def _compute_evidence_signs(
    beliefs: pd.DataFrame, worlds: pd.DataFrame, round_index: int
) -> "pd.Series[int]":
    """Return, for each belief, -1 if its episode's evidence at `round_index` favours NO, else 1."""
    prior_log_odds = worlds.set_index(_EPISODE_KEY)["prior"].map(logit)
    round_beliefs = beliefs[beliefs["round"] == round_index]
    world_log_odds = round_beliefs.groupby(_EPISODE_KEY)["world_log_odds"].last()
    signs = world_log_odds.ge(prior_log_odds).map({True: 1, False: -1})
    return beliefs.join(signs.rename("sign"), on=_EPISODE_KEY)["sign"]


def _draw_exact_beliefs(panel: Axes, means: pd.DataFrame) -> None:
    panel.plot(means["exact_log_odds"], "k--", linewidth=1, label="exact belief")
    if not np.allclose(means["exact_log_odds"], means["reached_log_odds"]):
        panel.plot(means["reached_log_odds"], "k:", label="exact belief, by the true lineage")
    panel.axhline(0, color="0.8", linewidth=0.8, zorder=0)
