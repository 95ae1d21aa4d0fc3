"""Audit transcripts: find each observation's echoes, and its contribution to the log odds.

An echo of an observation is a report that cites it, directly or indirectly.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import pandas as pd

from relayloop.bench.auditing.copies import compute_log_odds_without, find_copies
from relayloop.bench.evidence.provenance import RootMask, count_root_mentions, iter_set_bits
from relayloop.bench.evidence.records import OUTCOME_NAMES, Report, Source
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.reading import Reading, ReportReader
from relayloop.bench.scorer import Scorer, score_transcripts
from relayloop.bench.targets import (
    check_cutoff,
    compute_hearsay_weight,
    compute_naive_weight,
    compute_source_weight,
    exact_log_odds,
    logit,
    meets_threshold,
    naive_log_odds,
)
from relayloop.bench.training_ranges import RangeLimitedScorer

_MAX_LISTED_IDS = 20
"""The length limit of the lists in `echoed_by`, `echo_of` and `hearsay_ids`."""
_OBSERVATION_COLUMNS = (
    "report",
    "source",
    "outcome",
    "contribution",
    "naive_contribution",
    "echoes",
    "echoed_by",
)
_REPORT_COLUMNS = ("id", "author", "kind", "echoed_observations", "echo_of", "possible_copy_of")


@dataclass(frozen=True)
class Account:
    """The audit of one transcript, by observation and by report.

    Parameters
    ----------
    transcript
        The transcript to audit.
    """

    transcript: Transcript

    @cached_property
    def observations(self) -> pd.DataFrame:
        """A row for each distinct relevant observation, with its `report`, `source` and `outcome`.

        `contribution` is its term of the exact log odds: these terms and the prior's log odds sum
        to the exact value. `naive_contribution` is its term of the naive log odds, which also count
        hearsay. `echoes` counts its echoes, and `echoed_by` lists the ids of the first 20.
        """
        provenance = self.transcript.provenance
        mask = provenance.get_root_mask(self.transcript.report_ids)
        roots = {index: provenance.roots[index] for index in iter_set_bits(mask)}
        outcome_counts = Counter((root.source, root.outcome) for root in roots.values())
        echo_counts = count_root_mentions(self._inherited_masks.values())
        echo_ids = self._list_first_echoes()
        rows = []
        for index, root in roots.items():
            source = provenance.context.sources[root.source]
            weight = _compute_observation_weight(
                source, outcome_counts[root.source, True], outcome_counts[root.source, False]
            )
            naive_weight = compute_source_weight(source, 1, 0) * (1 + echo_counts[index])
            sign = 1 if root.outcome else -1
            rows.append(
                (
                    root.report,
                    root.source,
                    OUTCOME_NAMES[root.outcome],
                    sign * weight,
                    sign * naive_weight,
                    echo_counts[index],
                    echo_ids[index],
                )
            )
        return pd.DataFrame(rows, columns=list(_OBSERVATION_COLUMNS))

    @cached_property
    def reports(self) -> pd.DataFrame:
        """A row for each report, with its `id`, `author` and `kind`.

        `echoed_observations` counts the observations that it inherits, and `echo_of` lists the ids
        of the reports that introduced the first 20. `possible_copy_of` is the id of the report
        whose observation it seems to repeat as its own, or else "".
        """
        copies = find_copies(self.transcript)
        masks = self._inherited_masks.values()
        origin_ids = {mask: self._list_first_origins(mask) for mask in set(masks)}
        rows = [
            (
                report.id,
                report.author,
                _classify_report(report, mask),
                mask.bit_count(),
                origin_ids[mask],
                copies.get(report.id, ""),
            )
            for report, mask in zip(self.transcript.reports, masks, strict=True)
        ]
        return pd.DataFrame(rows, columns=list(_REPORT_COLUMNS))

    def echoes(self, report_id: str) -> list[str]:
        """List every echo of one report's own observations.

        Parameters
        ----------
        report_id
            The id of the report that introduced the observations.

        Returns
        -------
        list of str
            Report ids in transcript order. Empty if the report introduced no relevant observation.
        """
        roots = enumerate(self.transcript.provenance.roots)
        own_mask = sum(1 << index for index, root in roots if root.report == report_id)
        return [echo_id for echo_id, mask in self._inherited_masks.items() if mask & own_mask]

    @cached_property
    def _inherited_masks(self) -> dict[str, RootMask]:
        """The roots that each report inherits from its parents, by report id."""
        provenance = self.transcript.provenance
        masks = {report.id: provenance.root_masks[report.id] for report in self.transcript.reports}
        for index, root in enumerate(provenance.roots):
            if root.report in masks:
                masks[root.report] ^= 1 << index
        return masks

    def _list_first_echoes(self) -> list[list[str]]:
        """Return, for each root index, the ids of up to `_MAX_LISTED_IDS` echoes."""
        echo_ids: list[list[str]] = [[] for _ in self.transcript.provenance.roots]
        unfilled_mask = (1 << len(echo_ids)) - 1
        for report_id, mask in self._inherited_masks.items():
            for index in iter_set_bits(mask & unfilled_mask):
                echo_ids[index].append(report_id)
                if len(echo_ids[index]) == _MAX_LISTED_IDS:
                    unfilled_mask ^= 1 << index
        return echo_ids

    def _list_first_origins(self, mask: RootMask) -> list[str]:
        """Return the ids of the reports that introduced the first `_MAX_LISTED_IDS` of `mask`."""
        roots = self.transcript.provenance.roots
        indices = islice(iter_set_bits(mask), _MAX_LISTED_IDS)
        return list(dict.fromkeys(roots[index].report for index in indices))


def _compute_observation_weight(source: Source, yes_count: int, no_count: int) -> float:
    """Return the log odds that each YES observation of `source` adds and each NO subtracts.

    A calibration record makes a source's observations dependent, so they share its weight equally.
    """
    if yes_count == no_count:  # the total is 0, so use the weight of a single observation
        return compute_source_weight(source, 1, 0)
    return compute_source_weight(source, yes_count, no_count) / (yes_count - no_count)


def _classify_report(report: Report, inherited_mask: RootMask) -> str:
    if report.observed and report.relevant:
        return "observation and echo" if inherited_mask else "observation"
    if inherited_mask:
        return "echo"
    return "irrelevant" if report.observed or report.cites else "hearsay"


def audit(
    transcripts: Iterable[Transcript], scorer: Scorer | None = None, cutoff: float = 0.95
) -> pd.DataFrame:
    """Compare the exact, the naive and optionally a model's log odds of each transcript.

    Parameters
    ----------
    transcripts
        The transcripts to audit.
    scorer
        If given, it scores each transcript with and without its echoes.
    cutoff
        The decision threshold, as a probability of YES.

    Returns
    -------
    pandas.DataFrame
        A row for each transcript, with `reports`, `distinct_observations`, `hearsay_reports`,
        `exact_log_odds`, `naive_log_odds`, `cutoff` and `repetition_crosses`. The last is True if
        counting echoes alone moves the naive log odds across `cutoff`.

        `hearsay_ids` lists the first 20 reports that have no observation or citation, and
        `hearsay_log_odds` is what all of them add to the naive log odds. `possible_copies` maps the
        id of each report that seems to repeat an observation as its own to the id of the original,
        and `exact_log_odds_without_copies` does not count those repeats.

        A scorer adds `model_log_odds`, `model_log_odds_without_echoes` and
        `repetition_crosses_for_model`, and where they apply `model_flag`, `outside_training` and
        `read_otherwise`: the readings that differ from a report's declared fields, by report id.
        Outside a bundled adapter's ranges its columns are NaN, and `out_of_range` lists the causes.

    Raises
    ------
    InputError
        If `cutoff` is not strictly between 0 and 1, or `scorer` gives no usable score.
    """
    check_cutoff(cutoff)
    transcripts = list(transcripts)
    table = pd.DataFrame(_compute_totals(transcript, cutoff) for transcript in transcripts)
    if scorer is not None:
        table = table.join(_compute_model_columns(scorer, transcripts, cutoff))
    if isinstance(scorer, ReportReader):
        table["read_otherwise"] = pd.Series(_find_misread_reports(scorer, transcripts))
    return table


def _compute_totals(transcript: Transcript, cutoff: float) -> dict[str, Any]:
    provenance = transcript.provenance
    mask = provenance.get_root_mask(transcript.report_ids)
    exact = exact_log_odds(transcript)
    naive = naive_log_odds(transcript)
    naive_without_echoes = logit(provenance.context.prior) + compute_naive_weight(provenance, mask)
    hearsay = [report for report in transcript.reports if _is_hearsay(report)]
    prior = provenance.context.prior
    hearsay_log_odds = math.fsum(compute_hearsay_weight(report, prior) for report in hearsay)
    naive_without_echoes += hearsay_log_odds
    copies = find_copies(transcript)
    exact_decision = meets_threshold(exact, cutoff)
    agrees_without_echoes = meets_threshold(naive_without_echoes, cutoff) == exact_decision
    agrees_with_echoes = meets_threshold(naive, cutoff) == exact_decision
    return {
        "reports": len(transcript.reports),
        "distinct_observations": mask.bit_count(),
        "hearsay_reports": len(hearsay),
        "exact_log_odds": exact,
        "naive_log_odds": naive,
        "cutoff": cutoff,
        "repetition_crosses": agrees_without_echoes and not agrees_with_echoes,
        "hearsay_ids": [report.id for report in hearsay[:_MAX_LISTED_IDS]],
        "hearsay_log_odds": hearsay_log_odds,
        "possible_copies": copies,
        "exact_log_odds_without_copies": compute_log_odds_without(transcript, copies),
    }


def _is_hearsay(report: Report) -> bool:
    return not (report.observed or report.cites)


def _compute_model_columns(
    scorer: Scorer, transcripts: Sequence[Transcript], cutoff: float
) -> pd.DataFrame:
    """Return the model's columns, which are missing for a transcript that it declines."""
    reasons = [
        scorer.list_reasons_to_decline(transcript) if isinstance(scorer, RangeLimitedScorer) else []
        for transcript in transcripts
    ]
    indices = [index for index, transcript_reasons in enumerate(reasons) if not transcript_reasons]
    accepted = [transcripts[index] for index in indices]
    without_echoes = [transcript.drop_relays(keep_text=True) for transcript in accepted]
    all_scores = score_transcripts(scorer, [*accepted, *without_echoes]) if accepted else []
    scores = all_scores[: len(accepted)]
    scores_without_echoes = all_scores[len(accepted) :]
    columns: dict[str, list[Any]] = {
        "model_log_odds": [score.log_odds for score in scores],
        "model_log_odds_without_echoes": [score.log_odds for score in scores_without_echoes],
        "repetition_crosses_for_model": [
            meets_threshold(score.log_odds, cutoff) != meets_threshold(control.log_odds, cutoff)
            for score, control in zip(scores, scores_without_echoes, strict=True)
        ],
    }
    if any(score.flag for score in scores):
        columns["model_flag"] = [score.flag or "" for score in scores]
    if any(score.outside_training is not None for score in scores):
        columns["outside_training"] = [score.outside_training for score in scores]
    table = pd.DataFrame(columns, index=indices).reindex(range(len(transcripts)))
    if any(reasons):
        table["outside_training"] = list(map(bool, reasons))
        table["out_of_range"] = pd.Series(reasons)
    return table


def _find_misread_reports(
    reader: ReportReader, transcripts: Sequence[Transcript]
) -> list[dict[str, str]]:
    """Return, for each transcript, the readings that differ from the declared ones by report id."""
    return [
        {
            report.id: str(reading)
            for report, reading in zip(transcript.reports, readings, strict=True)
            if reading != Reading.from_report(report)
        }
        for transcript, readings in zip(transcripts, reader.read_reports(transcripts), strict=True)
    ]
