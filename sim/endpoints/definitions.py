"""The name, title, unit and pooling method of each endpoint."""

import re
from collections.abc import Iterable

from relayloop.bench.metrics.definitions import (
    LOOP_METRICS,
    METRICS,
    NON_NEGATIVE,
    UNIT_INTERVAL,
    Metric,
)
from relayloop.common.errors import InputError

HUMANS = "humans"
MODELS = "models"
POPULATION_BY_KIND = {"human": HUMANS, "model": MODELS}

CALIBRATION_ERROR = "calibration_error"
"""The one endpoint that is defined only over many runs."""

_WHOLE_RUN_ENDPOINTS = {
    "human_relays": METRICS["human_relays"],
    "reports_per_root": Metric("Reports per true root", "reports", bounds=NON_NEGATIVE),
    "correct_cascade": Metric("Correct cascade", "share of runs", bounds=UNIT_INTERVAL),
}
LOOP_ENDPOINTS = {
    **{name: METRICS[name] for name in LOOP_METRICS if name not in _WHOLE_RUN_ENDPOINTS},
    "repetition_drift": Metric("Repetition drift", bounds=NON_NEGATIVE),
    "relay_free_error": Metric("Error without relays", bounds=NON_NEGATIVE),
    "outside_training": METRICS["outside_training"],
    "flagged": Metric("Flagged replies", "share of beliefs", bounds=UNIT_INTERVAL),
}
"""The endpoints that cover a study's models, or its humans if it has no model."""
CROWD_ENDPOINTS = {
    "excess_confidence": Metric("Excess confidence over reached roots"),
    "own_error": Metric("Error against seen graph", bounds=NON_NEGATIVE),
    "stated_error": Metric("Stated error against seen graph", bounds=NON_NEGATIVE),
    "lineage_error": Metric("Seen graph against reached roots", bounds=NON_NEGATIVE),
    "missing_information": Metric("Reached roots against all roots", bounds=NON_NEGATIVE),
    "accuracy": Metric("Accuracy against truth", "share of agents", bounds=UNIT_INTERVAL),
    "brier": Metric("Brier score against truth", "squared probability", bounds=UNIT_INTERVAL),
    CALIBRATION_ERROR: Metric("Calibration error", "probability"),
    "confidently_wrong": Metric("Confidently wrong", "share of agents", bounds=UNIT_INTERVAL),
    "wrong_consensus": Metric("Wrong consensus", "share of runs", bounds=UNIT_INTERVAL),
    "polarisation": Metric("Polarisation", "0 to 1", bounds=UNIT_INTERVAL),
    "threshold_errors": Metric(
        "Threshold errors against reached roots", "share of agents", bounds=UNIT_INTERVAL
    ),
    "false_alarms": Metric(
        "False alarms against reached roots", "share of agents", bounds=UNIT_INTERVAL
    ),
    "misses": Metric("Misses against reached roots", "share of agents", bounds=UNIT_INTERVAL),
    "removal_impossible": Metric("Removal impossible", "share of agents", bounds=UNIT_INTERVAL),
    "confidence": Metric("Confidence in own answer", "probability", bounds=(0.5, 1.0)),
    "signed_bias": Metric("Signed bias against seen graph"),
    "own_bias": Metric("Bias on own evidence"),
}
"""The endpoints that cover a study's humans, or its models if it records no human."""
ENDPOINTS = LOOP_ENDPOINTS | _WHOLE_RUN_ENDPOINTS | CROWD_ENDPOINTS
"""All built-in endpoints."""
WEIGHT_COLUMNS = ("update_weight",)
"""Further values of each run, by which endpoints are pooled."""

_USER_NAME_PATTERN = re.compile(r"[A-Za-z]\w*(?<!_low)(?<!_high)", re.ASCII)
_KEY_COLUMNS = """
    run episode condition family replicate error population loop_population belief_checksum group
    kind truth probabilities runs failed units unit responds responsive_keys factor baseline
    paired_units dropped_units agent series
"""


def get_metrics(user_names: Iterable[str]) -> dict[str, Metric]:
    """Return the built-in endpoints, followed by the user's endpoints `user_names`."""
    return ENDPOINTS | {name: Metric(name, "value") for name in user_names}


def list_run_columns(user_names: Iterable[str]) -> list[str]:
    """Return the endpoints that have a value for each run, and their weights."""
    names = [name for name in get_metrics(user_names) if name != CALIBRATION_ERROR]
    return [*names, *WEIGHT_COLUMNS]


def check_user_endpoint_name(name: str, scenario_keys: Iterable[str]) -> None:
    """Raise `InputError` unless `name` can be a column beside the swept `scenario_keys`."""
    if not _USER_NAME_PATTERN.fullmatch(name):
        raise InputError("use letters, digits and `_` in the name, and no suffix _low or _high")
    if name in {*ENDPOINTS, *WEIGHT_COLUMNS, *_KEY_COLUMNS.split(), *scenario_keys}:
        raise InputError("a built-in endpoint, column or key has this name; choose another")
