"""Measure a trained adapter on validation transcripts, and find the ranges where it is accurate."""

from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np
import pandas as pd

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.targets import exact_log_odds
from relayloop.bench.training_ranges import TrainingRanges, extract_numeric_features
from relayloop.models.adapters.card import Accuracy

RMSE_TOLERANCE = 0.4
"""The RMSE in log odds above which a part of a range counts as inaccurate."""
_MAX_ERROR = 2.0
"""Errors are clipped to this when ranges are compared, so that one outlier moves no limit."""
_MIN_EXCESS = 10.0
"""The evidence that moves a limit: about three transcripts with `_MAX_ERROR` beyond it."""


def measure_ranges(
    transcripts: Sequence[Transcript],
    compute_scores: Callable[[Sequence[Transcript]], Sequence[float]],
    includes_relays: bool,
) -> tuple[TrainingRanges, Accuracy]:
    """Return the ranges in which the adapter is accurate, and its error inside them.

    Parameters
    ----------
    transcripts
        The validation transcripts. The ranges never exceed theirs.
    compute_scores
        Returns the adapter's log odds for each of some transcripts.
    includes_relays
        Whether the adapter was trained on relays. If not, it is scored without them, since its
        response to relays is a result and not a fault.
    """
    inputs = transcripts
    if not includes_relays:
        inputs = [transcript.drop_relays() for transcript in transcripts]
    errors = np.subtract(compute_scores(inputs), list(map(exact_log_odds, transcripts)))
    indices = _select_accurate_indices(transcripts, errors)
    accuracy = Accuracy(
        rmse=float(np.sqrt(np.mean(errors[indices] ** 2))) if indices else None,
        transcripts_inside=len(indices),
        transcripts_measured=len(transcripts),
        includes_relays=includes_relays,
    )
    return TrainingRanges.from_transcripts(transcripts[index] for index in indices), accuracy


def _select_accurate_indices(transcripts: Sequence[Transcript], errors: np.ndarray) -> list[int]:
    """Repeatedly exclude the transcripts beyond a limit, while some such group is inaccurate."""
    extremes = pd.DataFrame(map(_find_extremes, transcripts))
    excess = pd.Series(np.minimum(np.abs(errors), _MAX_ERROR) ** 2 - RMSE_TOLERANCE**2)
    while cuts := [cut for _, values in extremes.items() for cut in _list_cuts(values, excess)]:
        _, column, threshold = max(cuts)
        extremes = extremes[~(extremes[column] >= threshold)]
        excess = excess[extremes.index]
    # Too few transcripts may remain to move a limit, and they are not evidence of accuracy.
    return list(extremes.index) if excess.sum() <= 0 else []


def _list_cuts(
    values: "pd.Series[float]", excess: "pd.Series[float]"
) -> list[tuple[float, str, float]]:
    """Return the gain, column and threshold of each cut whose excluded part is inaccurate.

    The gain is that of a split in a regression tree, so the feature that causes the errors wins.
    """
    excluded = excess.groupby(values).agg(["sum", "count"])[::-1].cumsum()
    excluded = excluded[(excluded["sum"] >= _MIN_EXCESS) & (excluded["count"] < len(excess))]
    counts = excluded["count"]
    gains = (excluded["sum"] - counts * excess.mean()) / np.sqrt(counts * (len(excess) - counts))
    return list(zip(gains, repeat(str(values.name)), gains.index))


def _find_extremes(transcript: Transcript) -> dict[str, float]:
    """Return each feature's maximum and negated minimum, so that every limit is an upper one."""
    extremes = {}
    for name, values in extract_numeric_features(transcript).items():
        if values:
            extremes[f"max {name}"] = max(values)
            extremes[f"min {name}"] = -min(values)
    return extremes
