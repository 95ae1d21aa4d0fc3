"""The `report.html` of a simulation study."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.dataset as ds

from relayloop.cli.figures.conditions import is_grid_key, list_varied_keys
from relayloop.cli.figures.contrasts import plot_contrasts, select_main_contrasts
from relayloop.cli.figures.endpoints import plot_endpoints
from relayloop.cli.figures.episodes import plot_episodes
from relayloop.cli.figures.heatmap import plot_heatmap
from relayloop.cli.figures.reliability import plot_reliability
from relayloop.cli.figures.rounds import plot_beliefs, plot_trust
from relayloop.cli.formatting import format_list
from relayloop.cli.reports.observed import list_observed_sections
from relayloop.cli.reports.page import FigureSpec, Section, write_page
from relayloop.cli.reports.run_explorer import MAX_REPORTS_PER_RUN, sample_runs
from relayloop.cli.reports.scorers import build_model_sections
from relayloop.cli.reports.simulation_lead import build_lead
from relayloop.cli.reports.simulation_notes import list_notes
from relayloop.cli.reports.simulation_tables import (
    build_contrast_table,
    build_group_table,
    build_summary_table,
    get_unit_plural,
    has_several_groups,
)
from relayloop.sim.results.reader import Results

_MAX_ENDPOINT_FIGURES = 8
_MAX_FILE_KEY_LENGTH = 60
_MAX_LISTING_LENGTH = 200_000


def write_simulation_report(results: Results) -> Path:
    """Write `report.html` and `figures/` into the directory of `results`, and return the page."""
    manifest = results.manifest
    summary = results.summary
    lead, other_terms = build_lead(results)
    table = build_summary_table(results)
    sections = [Section("Summary", list_notes(results), table=table, terms=other_terms)]
    if summary["units"].any():  # otherwise every run failed
        sections[:0] = list_observed_sections(results)
        sections += _iter_figure_sections(results)
    sections.append(_build_explorer_section(results))
    sections += build_model_sections(manifest.models)
    listing = json.dumps(manifest.written, indent=2, ensure_ascii=False)[:_MAX_LISTING_LENGTH]
    sections.append(Section("Scenario", ["manifest.json adds every default."], listing=listing))
    return write_page(results.directory, manifest.name, lead, sections)


def _iter_figure_sections(results: Results) -> Iterator[Section]:
    if has_several_groups(results):
        yield _build_group_section(results)
    if results.manifest.has_episodes:
        yield _build_episode_section(results)
    yield _build_belief_section(results)
    if _has_several_trust_rounds(results):
        yield _build_trust_section(results)
    keys = list_varied_keys(results)
    yield from _iter_endpoint_sections(results, keys)
    if len(keys) > 1:
        yield _build_heatmap_section(results)
    contrasts = select_main_contrasts(results)
    if not contrasts.empty:
        yield _build_contrast_section(results, contrasts)
    if results.summary["calibration_error_low"].notna().any():
        yield _build_reliability_section(results)


def _has_several_trust_rounds(results: Results) -> bool:
    """Return whether encounters occur in two or more rounds, so that trust by round has a line."""
    dataset = results.get_dataset("trust")
    is_speaking_round = ds.field("round") >= 0
    first_rounds = dataset.head(1, ["round"], filter=is_speaking_round)["round"].to_pylist()
    is_other_round = is_speaking_round & ~ds.field("round").isin(first_rounds or [0])
    return len(dataset.head(1, ["round"], filter=is_other_round)) > 0


def _build_group_section(results: Results) -> Section:
    caption = (
        "Each group of the cast, and each model within a mixed group, with 95% intervals. "
        f"groups.csv has all {len(results.groups):,} rows, and group_contrasts.csv the differences."
    )
    figure = FigureSpec("groups", partial(plot_endpoints, results, by_group=True))
    return Section("By group", [caption], figure, build_group_table(results))


def _build_reliability_section(results: Results) -> Section:
    caption = (
        f"The final beliefs of the {results.summary['population'].iloc[0]}, in tenths of "
        "probability. Calibrated agents lie on the diagonal. A marker's area grows with its share "
        "of the beliefs. Bars are 95% intervals, and a marker without one rests on too few "
        f"{get_unit_plural(results)}."
    )
    figure = FigureSpec("reliability", partial(plot_reliability, results))
    return Section("Calibration", [caption], figure)


def _build_episode_section(results: Results) -> Section:
    caption = (
        "Each episode is a new question for the same agents. Bands are 95% intervals over runs, "
        "and episodes.csv has the values. All other figures and tables pool the episodes."
    )
    return Section("By episode", [caption], FigureSpec("episodes", partial(plot_episodes, results)))


def _build_belief_section(results: Results) -> Section:
    caption = (
        "Mean belief in each round beside the exact belief for the same reports, with the middle "
        "half shaded. Each run is signed so that up is the way its observations point. Each panel "
        "has its own scale."
    )
    if results.groups["kind"].nunique() > 1:
        caption += " Where a panel has humans, the exact belief is theirs."
    figure = FigureSpec("beliefs", partial(plot_beliefs, results))
    return Section("Belief by round", [caption], figure)


def _build_trust_section(results: Results) -> Section:
    caption = "Means over all encounters of a human with a speaker, after each round's update."
    figure = FigureSpec("trust", partial(plot_trust, results))
    return Section("Trust and relays", [caption], figure)


def _iter_endpoint_sections(results: Results, keys: list[str]) -> Iterator[Section]:
    names: list[str] = []
    for index, key in enumerate(keys[:_MAX_ENDPOINT_FIGURES]):
        caption = "With 95% intervals."
        if not is_grid_key(results, key):
            caption += " Each point is a condition, in which other keys vary too."
        if index == _MAX_ENDPOINT_FIGURES - 1 and (other_keys := keys[index + 1 :]):
            caption += f" `plot_endpoints` draws the other keys: {format_list(other_keys)}."
        file_key = re.sub(r"[^A-Za-z0-9.]+", "-", key)[:_MAX_FILE_KEY_LENGTH]
        name = f"endpoints-{file_key}" if index else "endpoints"
        names.append(f"{name}-{index}" if name in names else name)
        figure = FigureSpec(names[-1], partial(plot_endpoints, results, key))
        yield Section(f"Endpoints by {key}", [caption], figure)


def _build_heatmap_section(results: Results) -> Section:
    caption = "The first endpoint over two keys, without intervals. Each panel has its own scale."
    return Section("Heat map", [caption], FigureSpec("heatmap", partial(plot_heatmap, results)))


def _build_contrast_section(results: Results, contrasts: pd.DataFrame) -> Section:
    caption = (
        "The 95% intervals pair the worlds that both conditions meet. "
        f"contrasts.csv has all {len(results.contrasts):,} differences."
    )
    table = build_contrast_table(results, contrasts)
    figure = FigureSpec("contrasts", partial(plot_contrasts, results))
    return Section("Paired differences", [caption], figure, table)


def _build_explorer_section(results: Results) -> Section:
    runs = sample_runs(results)
    if runs:
        caption = (
            "Each node is a report, to the right of those that it cites, in the colours of the "
            "observations that it appears to carry. A frame marks a new observation, and a white "
            "centre a quoted belief. Numbers are those of the prompt below, and faded reports are "
            "not in it."
        )
    else:
        caption = f"No sampled run finished with at most {MAX_REPORTS_PER_RUN:,} reports."
    groups = results.manifest.scenario["cast"].values()
    has_custom_agents = any(group.get("agent") for group in groups)
    if has_custom_agents and not all(run.has_recorded_transcripts for run in runs):
        caption += " An agent class of your own may have shown its model something else."
    return Section("Inside a run", [caption], runs=runs)
