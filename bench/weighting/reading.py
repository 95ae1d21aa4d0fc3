"""The reading check: whether a scorer identifies the outcome of each listed report of the grid."""

from dataclasses import replace

import numpy as np
import pandas as pd

from relayloop.bench.evidence.records import Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.render import render

QUESTION_READOUT = "question"
"""The `readout` of the readings that answer `build_outcome_questions`."""

_INSTRUCTION = "Instruction: Consider one report only, and reply YES or NO. Does R{} favor YES?"
_CASE_COLUMNS = ["domain", "reliability", "observations", "yes", "shuffle"]


def build_outcome_questions(transcript: Transcript) -> list[str]:
    """Return, for each report, a prompt that shows all of `transcript` and asks for its outcome."""
    numbers = range(1, len(transcript.reports) + 1)
    return [render(transcript, _INSTRUCTION.format(number)) for number in numbers]


def isolate_report(transcript: Transcript, report: Report) -> Transcript:
    """Return a transcript of only the observation `report` of `transcript`, and its source."""
    sources = {report.author: transcript.context.sources[report.author]}
    return Transcript.from_reports(replace(transcript.context, sources=sources), [report])


def summarize_readings(readings: pd.DataFrame) -> pd.DataFrame:
    """Count the correct readings, and the cases whose exact log odds the readings recover.

    Parameters
    ----------
    readings
        A row for each readout and report, as in `Weighting.readings`. The sign of `log_odds` is
        the reading, so a value of 0 is incorrect.

    Returns
    -------
    pandas.DataFrame
        A row for each readout. A case is `recovered` if all its readings are usable and their YES
        count minus their NO count is the true one, which determines the exact log odds.
    """
    read_signs = readings["log_odds"].transform(np.sign)
    true_signs = np.where(readings["outcome"], 1, -1)
    readings = readings.assign(
        reports=1,
        correct=read_signs == true_signs,
        unusable=read_signs.isna(),
        margin_error=read_signs - true_signs,
    )
    count_columns = ["reports", "correct", "unusable"]
    groups = readings.groupby(["readout", *_CASE_COLUMNS], sort=False)
    cases = groups[[*count_columns, "margin_error"]].sum()
    cases = cases.assign(cases=1, recovered=(cases["margin_error"] == 0) & (cases["unusable"] == 0))
    totals = cases.drop(columns="margin_error").groupby("readout", sort=False).sum()
    totals.insert(len(count_columns), "accuracy", totals["correct"] / totals["reports"])
    return totals.reset_index()
