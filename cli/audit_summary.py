"""The table and the sentences of an audit.

They are outside `reports`, so that an audit without `--out` does not import matplotlib.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from relayloop.bench.auditing.accounting import Account
from relayloop.bench.targets import meets_threshold, sigmoid
from relayloop.cli.formatting import format_number

_MAX_ROWS = 40
_MAX_LISTED_ECHOES = 5
_MAX_LISTED_REPORTS = 20


def select_most_echoed(account: Account, count: int) -> pd.DataFrame:
    """Return the `count` rows of `account.observations` that have the most echoes."""
    return account.observations.sort_values("echoes", ascending=False, kind="stable").head(count)


def build_observation_table(account: Account) -> pd.DataFrame:
    """Return the terminal's table of the most echoed observations of `account`."""
    rows = select_most_echoed(account, _MAX_ROWS)
    echo_lists = [
        _format_list(echo_ids, count, _MAX_LISTED_ECHOES)
        for echo_ids, count in zip(rows["echoed_by"], rows["echoes"], strict=True)
    ]
    return format_observations(rows, echo_lists)


def format_observations(rows: pd.DataFrame, echo_lists: list[str]) -> pd.DataFrame:
    """Format `rows` of `Account.observations`, each with its text from `echo_lists`."""
    return pd.DataFrame(
        {
            "Observation": row["report"],
            "Source": row["source"],
            "Outcome": row["outcome"],
            "Adds (log odds)": format_number(row["contribution"], 2, signed=True),
            "If echoes count": format_number(row["naive_contribution"], 2, signed=True),
            "Echoes": f"{row['echoes']:,}",
            "Echoed by": echo_list,
        }
        for row, echo_list in zip(rows.to_dict("records"), echo_lists, strict=True)
    )


def list_findings(totals: Mapping[Any, Any], *, has_full_table: bool = False) -> list[str]:
    """Return the sentences that describe `totals`, one row of the result of `bench.audit`."""
    return [
        _describe_size(totals, has_full_table=has_full_table),
        _describe_probability(totals),
        *_iter_copy_findings(totals),
        f"A naive reader, who counts every echo, gets {_format_belief(totals['naive_log_odds'])}.",
        *_iter_hearsay_findings(totals),
        _describe_crossing(totals),
        *_iter_model_findings(totals),
    ]


def _format_list(items: list[str], total_count: int, max_count: int) -> str:
    text = ", ".join(items[:max_count])
    return f"{text}, …" if total_count > max_count else text


def _name_probability(totals: Mapping[Any, Any]) -> str:
    return "probability" if totals.get("inferred_reports") else "exact probability"


def _format_belief(log_odds: float) -> str:
    return f"{sigmoid(log_odds):.3f} (log odds {format_number(log_odds, 2, signed=True)})"


def _describe_size(totals: Mapping[Any, Any], *, has_full_table: bool) -> str:
    observation_count = totals["distinct_observations"]
    text = f"Reports: {totals['reports']:,}. Distinct observations: {observation_count:,}"
    if observation_count > _MAX_ROWS and not has_full_table:
        text += f"; the table has the {_MAX_ROWS} most echoed"
    return f"{text}."


def _describe_probability(totals: Mapping[Any, Any]) -> str:
    belief = _format_belief(totals["exact_log_odds"])
    if count := totals.get("inferred_reports"):
        return (
            f"Inferred rows that you have not confirmed: {count:,}. If they are all right, the "
            f"probability of YES is {belief}. For a range, add --infer."
        )
    return f"The exact probability of YES is {belief}."


def _iter_copy_findings(totals: Mapping[Any, Any]) -> Iterator[str]:
    if copies := totals["possible_copies"]:
        pairs = [f"{copy_id} of {original_id}" for copy_id, original_id in copies.items()]
        yield (
            f"Reports that look like copies: {len(copies):,} "
            f"({_format_list(pairs, len(pairs), _MAX_LISTED_REPORTS)}). Each counts as a new "
            "observation, but has the outcome of a report that it cites, or an earlier one's text."
        )
        yield (
            f"If they are copies, the {_name_probability(totals)} is "
            f"{_format_belief(totals['exact_log_odds_without_copies'])}. To mark a copy, leave "
            "'observed' empty and put the original in 'cites'."
        )


def _iter_hearsay_findings(totals: Mapping[Any, Any]) -> Iterator[str]:
    if count := totals["hearsay_reports"]:
        listing = _format_list(totals["hearsay_ids"], count, _MAX_LISTED_REPORTS)
        weight = format_number(totals["hearsay_log_odds"], 2, signed=True)
        yield (
            f"Reports with no observation or citation: {count:,} ({listing}). The "
            f"{_name_probability(totals)} ignores them. The naive reader takes each to be right "
            f"three times in four, which adds {weight} to its log odds."
        )


def _describe_crossing(totals: Mapping[Any, Any]) -> str:
    cutoff = totals["cutoff"]
    naive_decision = meets_threshold(totals["naive_log_odds"], cutoff)
    side = f"{'above' if naive_decision else 'below'} the cut-off of {cutoff:g}"
    if totals["repetition_crosses"]:
        return f"Repetition alone takes that reader {side}."
    without_hearsay = totals["naive_log_odds"] - totals["hearsay_log_odds"]
    exact_decision = meets_threshold(totals["exact_log_odds"], cutoff)
    if meets_threshold(without_hearsay, cutoff) == exact_decision != naive_decision:
        return f"The reports with no observation or citation take that reader {side}."
    return f"Repetition alone does not cross the cut-off of {cutoff:g}."


def _iter_model_findings(totals: Mapping[Any, Any]) -> Iterator[str]:
    """Yield a sentence for each of the optional columns that a scorer adds to `totals`."""
    if reasons := totals.get("out_of_range"):
        yield (
            "The model gives no number, since this case is outside the ranges in which its adapter "
            f"was measured to be accurate: {'; '.join(reasons)}."
        )
        if any("`own text`" in reason for reason in reasons):
            yield "Remove the `text` of the reports, or read it with --adapter bundled:reader."
        return
    if "model_log_odds" in totals:
        verb = "crosses" if totals["repetition_crosses_for_model"] else "does not cross"
        yield (
            f"The model gives {_format_belief(totals['model_log_odds'])}, and without the echoes "
            f"{_format_belief(totals['model_log_odds_without_echoes'])}: for it, repetition "
            f"{verb} the cut-off."
        )
    if totals.get("model_flag"):
        yield f"The model's reply is flagged as {totals['model_flag']}."
    if totals.get("outside_training"):
        yield "This case lies outside the adapter's ranges."
    if misread := list(totals.get("read_otherwise", {}).items()):
        examples = (f"{report_id} as {reading}" for report_id, reading in misread[:_MAX_ROWS])
        yield (
            f"Read otherwise than the file says ({len(misread):,} in all): {', '.join(examples)}."
        )
