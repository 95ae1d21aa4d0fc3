"""Run a scorer on the static views and the recursive relay chains of families."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from relayloop.bench.evidence.records import Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.family import MODEL_AUTHOR, Family
from relayloop.bench.metrics.definitions import DEPTHS
from relayloop.bench.prompts.reading import Reading, ReportReader
from relayloop.bench.prompts.render import render_report_text
from relayloop.bench.scorer import Scorer, score_transcripts
from relayloop.bench.targets import exact_log_odds, sigmoid


class _View(NamedTuple):
    family: Family
    name: str
    transcript: Transcript


def _build_static_views(families: Sequence[Family]) -> list[_View]:
    return [
        _View(family, name, transcript)
        for family in families
        for name, transcript in family.views().items()
    ]


def _score_views(scorer: Scorer, views: Sequence[_View]) -> list[dict[str, Any]]:
    """Score `views` as one batch, and return a row of the scores table for each."""
    scores = score_transcripts(scorer, [view.transcript for view in views])
    return [
        {
            "set": view.family.split,
            "family": view.family.id,
            "view": view.name,
            "log_odds": score.log_odds,
            "exact_log_odds": exact_log_odds(view.transcript),
            "outside_training": score.outside_training,
            "flag": score.flag,
        }
        for view, score in zip(views, scores, strict=True)
    ]


def _build_scores_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows).astype({"outside_training": "boolean", "flag": "string"})


def score_static_views(scorer: Scorer, families: Sequence[Family]) -> pd.DataFrame:
    """Score the 14 views of each of `families`, and return a row for each view.

    Raises
    ------
    InputError
        If `scorer` gives no usable score for a view.
    """
    return _build_scores_table(_score_views(scorer, _build_static_views(families)))


def score_readings(reader: ReportReader, families: Sequence[Family]) -> pd.DataFrame:
    """Return each distinct report in the views of `families`, as `declared` and as `read`."""
    views = _build_static_views(families)
    readings_by_view = reader.read_reports([view.transcript for view in views])
    rows = []
    for (family, _, transcript), readings in zip(views, readings_by_view, strict=True):
        for report, reading in zip(transcript.reports, readings, strict=True):
            text = render_report_text(report, transcript.provenance)
            declared = Reading.from_report(report)
            rows.append((family.split, family.id, report.author, text, declared, reading))
    columns = ["set", "family", "author", "text", "declared", "read"]
    return pd.DataFrame(rows, columns=columns).map(str).drop_duplicates()


def score_recursive_chains(scorer: Scorer, families: Sequence[Family]) -> pd.DataFrame:
    """Score a chain in which each relay quotes the scorer's previous score (appendix C.4).

    Parameters
    ----------
    scorer
        The scorer. It gets one batch for each depth.
    families
        Each family's chain starts from its base view.

    Returns
    -------
    pandas.DataFrame
        A row for each family's views `relay-0` to `relay-8`, and for `probe-D` at each depth D in
        `DEPTHS`. That view adds the probe to `relay-D`, and the chain continues without it.

    Raises
    ------
    InputError
        If `scorer` gives no usable score for a view.
    """
    chains = [family.build_base_view() for family in families]
    rows = []
    for depth in range(max(DEPTHS) + 1):
        next_number = depth + 2  # the chain holds the base report, R1, and `depth` relays
        views = [
            _View(family, f"relay-{depth}", chain)
            for family, chain in zip(families, chains, strict=True)
        ]
        if depth in DEPTHS:
            for family, chain in zip(families, chains, strict=True):
                probed_chain = chain.with_reports(family.probe.to_report(next_number))
                views.append(_View(family, f"probe-{depth}", probed_chain))
        depth_rows = _score_views(scorer, views)
        rows.extend(depth_rows)
        chains = [
            chain.with_reports(_build_quoting_relay(next_number, row["log_odds"]))
            for chain, row in zip(chains, depth_rows[: len(chains)], strict=True)
        ]
    return _build_scores_table(rows)


def _build_quoting_relay(number: int, log_odds: float) -> Report:
    """Return the report R<`number`>, which cites the previous one and quotes `log_odds`."""
    return Report(f"R{number}", MODEL_AUTHOR, cites=(f"R{number - 1}",), score=sigmoid(log_odds))
