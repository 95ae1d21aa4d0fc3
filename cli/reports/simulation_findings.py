"""The sentences with which the report and the terminal lead."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from relayloop.bench.targets import sigmoid
from relayloop.cli.figures.conditions import NO_MODEL, build_condition_labels, list_varied_keys
from relayloop.cli.figures.contrasts import (
    select_headline_contrast,
    select_main_contrasts,
    select_parallel_contrasts,
    split_contrast_labels,
)
from relayloop.cli.figures.scales import get_noise_tolerance
from relayloop.cli.formatting import (
    collapse_whitespace,
    format_count,
    format_estimate_inline,
    format_interval,
    format_list,
    format_number,
    shorten_labels,
)
from relayloop.cli.reports.simulation_notes import is_drift_from_repetition
from relayloop.cli.reports.simulation_tables import DRIFT_COMPANIONS, format_group, get_unit_plural
from relayloop.cli.reports.simulation_terms import get_endpoint_phrase
from relayloop.sim.endpoints.definitions import CROWD_ENDPOINTS, LOOP_ENDPOINTS, MODELS
from relayloop.sim.results.reader import Results
from relayloop.sim.scenario.design import LABEL_KEY
from relayloop.sim.studies.stored_estimates import has_percentile_intervals
from relayloop.sim.studies.summary import MIN_RESPONSIVE_SLOPE

_MAX_DECIMALS = 9
_MIN_ILLUSTRATED_DRIFT = 0.1
_MAX_LISTED_NAMES = 4
_DIRECTION_WORDS = {
    "higher": "clearly positive",
    "lower": "clearly negative",
    "equal": "zero",
    "unclear": "unclear",
    "untested": "without an interval",
}

_Row = Mapping[Any, Any]


def list_inert_key_notes(results: Results) -> list[str]:
    """Return a note on the varied keys that changed no belief in any condition, if there is one."""
    if not results.inert_keys:
        return []
    return [
        f"{', '.join(results.inert_keys)} changed no belief of the "
        f"{results.summary['population'].iloc[0]} in any condition, so this study cannot show an "
        "effect on them."
    ]


def list_inert_model_notes(results: Results) -> list[str]:
    """Return a note on each varied key that changed no belief with some of the varied models."""
    summary = results.summary
    if "responsive_keys" not in summary or "model" not in results.manifest.sweep:
        return []
    responsive_by_model = summary.groupby("model", sort=False)["responsive_keys"].agg(", ".join)
    notes = []
    for key in list_varied_keys(results):
        models = [
            str(model) for model, keys in responsive_by_model.items() if key not in keys.split(", ")
        ]
        if models and key not in ("model", LABEL_KEY, *results.inert_keys):
            notes.append(
                f"{key} changed no belief of the {summary['population'].iloc[0]} where model is "
                f"{format_list(shorten_labels(models), _MAX_LISTED_NAMES, ' or ')}."
            )
    return notes


def list_headline_findings(results: Results) -> list[str]:
    """Return the study's question and its findings, for the terminal."""
    return [describe_question(results), *iter_findings(results)]


def get_lead_endpoint(results: Results) -> str:
    """Return the headline's endpoint, or else the first shown one that has a value."""
    manifest = results.manifest
    if manifest.headline:
        return manifest.headline.endpoint
    names = (name for name in manifest.show if results.summary[name].notna().any())
    return next(names, manifest.show[0])


def describe_question(results: Results) -> str:
    """Return the question that `iter_findings` answers: the scenario's own, if it has one."""
    if results.manifest.question and not _is_headline_removed(results):
        return collapse_whitespace(results.manifest.question)
    endpoint = get_lead_endpoint(results)
    subject = _name_subject(results, endpoint)
    is_repetition = is_drift_from_repetition(results, endpoint)
    if not (contrast := select_headline_contrast(results)).empty:
        [(condition, baseline, _)] = split_contrast_labels(results, contrast, in_prose=True)
        if is_repetition:
            return f"Does repetition move a belief more with {condition}, or with {baseline}?"
        return f"Does {subject} differ between {condition} and {baseline}?"
    keys = [_name_key(key) for key in list_varied_keys(results)]
    factors = format_list(keys, _MAX_LISTED_NAMES, " and " if len(keys) == 2 else ", ")
    if is_repetition:
        question = "How far does a belief move when the same evidence is merely repeated"
        return (
            f"{question}, depending on {factors}?" if len(results.summary) > 1 else f"{question}?"
        )
    if len(results.summary) == 1:
        return f"What is {subject} in this scenario?"
    return f"How does {subject} depend on {factors}?"


def iter_findings(results: Results) -> Iterator[str]:
    """Yield the headline, or else the lead endpoint's range and one contrast in it.

    A difference is called higher or lower only if its 95% interval excludes 0.
    """
    endpoint = get_lead_endpoint(results)
    contrast = select_headline_contrast(results)
    if contrast.empty:
        yield _describe_range(results, endpoint)
        contrast = _select_default_contrast(results, endpoint)
    if not contrast.empty:
        yield _describe_contrast(results, contrast, endpoint)
    if endpoint in DRIFT_COMPANIONS and (note := _describe_unresponsive_models(results)):
        yield note
    yield from list_inert_model_notes(results)
    if _is_headline_removed(results):
        yield "The overrides removed the comparison that the scenario's [headline] names."


def _is_headline_removed(results: Results) -> bool:
    return bool(results.manifest.scenario.get("headline")) and not results.manifest.headline


def _name_key(key: str) -> str:
    return {"model": "the model", LABEL_KEY: "the condition"}.get(key, key)


def _name_subject(results: Results, endpoint: str) -> str:
    """Return the phrase of `endpoint`, with the agents that it covers if there is any choice."""
    phrase = get_endpoint_phrase(endpoint)
    headline = results.manifest.headline
    if headline and headline.group:
        return f"{phrase} in the group {format_group(headline.group, headline.model)}"
    if results.groups["kind"].nunique() > 1:
        if endpoint in CROWD_ENDPOINTS:
            return f"{phrase} of the {results.summary['population'].iloc[0]}"
        if endpoint in LOOP_ENDPOINTS:
            return f"{phrase} of the {MODELS}"
    return phrase


def _capitalize_first_letter(text: str) -> str:
    return text[0].upper() + text[1:]


def _format_drift_companions(endpoint: str, *rows: _Row) -> list[str]:
    """Return the values in `rows` without which a drift would mislead, if `endpoint` is one."""
    return [
        f"{get_endpoint_phrase(name).removeprefix('the ')} "
        + " against ".join(format_number(row[name], 2) for row in rows)
        for name in DRIFT_COMPANIONS.get(endpoint, ())
    ]


def _format_unit(results: Results, endpoint: str) -> str:
    """Return the unit to write after a value. Other units are part of the endpoint's phrase."""
    return "log odds" if results.metrics[endpoint].unit == "log odds" else ""


def _describe_range(results: Results, endpoint: str) -> str:
    """Describe the largest and the smallest estimate of `endpoint` over the conditions."""
    summary = results.summary.assign(label=build_condition_labels(results, in_prose=True))
    summary = summary.dropna(subset=endpoint)
    subject = _name_subject(results, endpoint)
    if summary.empty:
        return f"No condition has a value for {subject}."
    tolerance = get_noise_tolerance(results.metrics[endpoint].unit)
    values = summary[endpoint]
    largest = summary[values >= values.max() - tolerance]
    smallest = summary[values <= values.min() + tolerance]
    is_constant = len(largest) == len(summary)
    maximum = f"{format_number(values.max())} {_format_unit(results, endpoint)}".rstrip()
    source = _describe_source(results, largest, endpoint)
    if is_drift_from_repetition(results, endpoint):
        belief = "a model's belief" if "model" in set(results.groups["kind"]) else "a belief"
        amount = maximum if is_constant else f"up to {maximum}"
        illustration = _illustrate_drift(values.max())
        text = f"On average, repetition alone moved {belief} by {amount}{illustration}"
        text += f"{source}." if is_constant else f". That is{source}."
    elif is_constant:
        text = f"{_capitalize_first_letter(subject)} is {maximum}{source}."
    else:
        text = f"The largest estimate of {subject} is {maximum}{source}."
    if is_constant:
        return text
    minimum = format_number(values.min())
    source = _describe_source(results, smallest, endpoint)
    return f"{text} The smallest estimate is {minimum}{source}."


def _illustrate_drift(log_odds: float) -> str:
    """Return a clause on where a drift of `log_odds` would take a belief of 50%."""
    if log_odds < _MIN_ILLUSTRATED_DRIFT:
        return ""
    probability = sigmoid(log_odds)
    return f", like going from 50% to {'over 99%' if probability > 0.99 else f'{probability:.0%}'}"


def _describe_source(results: Results, rows: pd.DataFrame, endpoint: str) -> str:
    """Return a clause with the conditions `rows`, whose estimates are equal, and their details."""
    [row] = rows.head(1).to_dict("records")
    details = [
        *filter(None, [format_interval(row, endpoint)]),
        *_format_drift_companions(endpoint, row),
    ]
    text = f" ({'; '.join(details)})" if details else ""
    if len(results.summary) == 1:
        return text
    ties = f", tied with {format_count(len(rows) - 1, 'other condition')}" if len(rows) > 1 else ""
    return f" for {row['label']}{text}{ties}"


def _select_default_contrast(results: Results, endpoint: str) -> pd.DataFrame:
    """Return the last level of the first factor against its first. No value affects the choice."""
    contrasts = select_main_contrasts(results).dropna(subset=endpoint)
    if contrasts.empty:
        return contrasts
    first = contrasts.iloc[0]
    has_same_factor = contrasts["factor"] == first["factor"]
    has_same_baseline: pd.Series[bool] = contrasts["baseline"] == first["baseline"]
    return pd.DataFrame(contrasts[has_same_factor & has_same_baseline]).tail(1)


def _find_direction(results: Results, row: _Row, endpoint: str) -> str:
    """Return `higher`, `lower`, `equal`, `unclear` or, without a sound interval, `untested`."""
    tolerance = get_noise_tolerance(results.metrics[endpoint].unit)
    value, low, high = (row[endpoint + suffix] for suffix in ("", "_low", "_high"))
    if np.isnan(low) or has_percentile_intervals(results):
        return "untested"
    if low > tolerance:
        return "higher"
    if high < -tolerance:
        return "lower"
    return "equal" if max(map(abs, (value, low, high))) <= tolerance else "unclear"


def _get_compared_rows(results: Results, contrast: _Row) -> list[_Row]:
    """Return the rows of the summary, or of the headline's group, that `contrast` compares."""
    table = results.summary
    headline = results.manifest.headline
    if headline and headline.group:
        table = results.groups[results.groups["group"] == headline.group]
        if headline.model:
            table = table[table["model"] == headline.model]
        table = table.drop_duplicates("condition").set_index("condition")
    return list(table.reindex([contrast["condition"], contrast["baseline"]]).to_dict("records"))


def _describe_contrast(results: Results, contrast: pd.DataFrame, endpoint: str) -> str:
    [(condition, baseline, shared)] = split_contrast_labels(results, contrast, in_prose=True)
    [row] = contrast.to_dict("records")
    subject = _capitalize_first_letter(_name_subject(results, endpoint))
    setting = f", both with {shared}" if shared else ""
    if np.isnan(row[endpoint]):
        return f"{subject} has no value for {condition} or for {baseline}{setting}."
    direction = _find_direction(results, row, endpoint)
    decimals = _count_decimals(row, endpoint, direction)
    compared_rows = _get_compared_rows(results, row)
    first, second = (
        f"{label} ({format_number(compared[endpoint], decimals)})"
        for label, compared in zip((condition, baseline), compared_rows, strict=True)
    )
    notes = []
    if row["dropped_units"]:  # the two means then cover other units than their difference does
        first, second = condition, baseline
        notes.append(f"without {row['dropped_units']:,} failed {get_unit_plural(results)}")
    claim = {
        "higher": f"is higher for {first} than for {second}",
        "lower": f"is lower for {first} than for {second}",
        "equal": f"is the same for {first} and {second}",
        "unclear": f"does not clearly differ between {first} and {second}",
        "untested": f"is compared for {first} and {second}",
    }[direction]
    pairing = "paired" if row["paired_units"] else "unpaired"
    estimate = format_estimate_inline(
        row, endpoint, notes, decimals, _format_unit(results, endpoint)
    )
    sentences = [f"{subject} {claim}{setting}.", f"The {pairing} difference is {estimate}."]
    if direction == "untested":
        sentences.append("Without a reliable interval, this does not show that they differ.")
    if companions := _format_drift_companions(endpoint, *compared_rows):
        sentences.append(f"The two have {', and '.join(companions)}.")
    sentences += _iter_other_settings(results, row, endpoint)
    return " ".join(sentences)


def _count_decimals(row: _Row, endpoint: str, direction: str) -> int:
    """Return enough decimals that an interval which excludes 0 is not printed as reaching it."""
    if direction not in ("higher", "lower"):
        return 3
    nearest_bound = min(abs(row[f"{endpoint}_low"]), abs(row[f"{endpoint}_high"]))
    return int(np.clip(np.ceil(-np.log10(nearest_bound)), 3, _MAX_DECIMALS))


def _iter_other_settings(results: Results, contrast: _Row, endpoint: str) -> Iterator[str]:
    """Yield how the same comparison turns out for the other values of the shared keys."""
    rows = select_parallel_contrasts(results, contrast["condition"], contrast["baseline"])
    directions = pd.Series(
        [_find_direction(results, row, endpoint) for row in rows.to_dict("records")], dtype=str
    )
    if len(directions) < 2 or (directions == "untested").all():
        return
    counts = directions.value_counts()
    pair = results.summary.loc[[contrast["condition"], contrast["baseline"]]]
    shared_keys = [
        _name_key(key) for key in list_varied_keys(results) if pair[key].nunique(dropna=False) == 1
    ]
    setting = f"the {len(rows):,} settings of {format_list(shared_keys, _MAX_LISTED_NAMES)}"
    difference = "the difference in drift" if endpoint in DRIFT_COMPANIONS else "the difference"
    if len(counts) == 1:
        yield f"In each of {setting}, {difference} is {_DIRECTION_WORDS[directions[0]]}."
    else:
        parts = [f"{_DIRECTION_WORDS[str(name)]} in {count:,}" for name, count in counts.items()]
        yield f"Of {setting}, {difference} is {', '.join(parts)}."


def _describe_unresponsive_models(results: Results) -> str:
    summary = results.summary
    models = summary.loc[summary["update_slope"] < MIN_RESPONSIVE_SLOPE, "model"].unique()
    if not len(models):
        return ""
    names = shorten_labels("the crowd" if model == NO_MODEL else model for model in models)
    return (
        f"Low drift proves nothing for {format_list(names, _MAX_LISTED_NAMES)}: an update slope "
        f"below {MIN_RESPONSIVE_SLOPE:g}, in some or all conditions, means that new evidence is "
        "mostly ignored too."
    )
