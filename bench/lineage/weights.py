"""The fitted weights of the linear models, which `python -m perf.lineage_fit` writes."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from relayloop.bench.lineage.records import Features, FloatArray

WEIGHTS_PATH = Path(__file__).with_name("weights.json")

LinearWeights = Mapping[str, float | list[float]]
"""A weight for each feature, a list for a feature that is a vector, and any `intercept`."""


@cache
def load_weights(*, uses_encoder: bool) -> Mapping[str, LinearWeights]:
    """Return the linear models by name, fitted with or without the neural models' features."""
    weight_sets: dict[str, dict[str, LinearWeights]] = json.loads(WEIGHTS_PATH.read_bytes())
    return weight_sets["encoder" if uses_encoder else "words"]


def apply_weights(weights: LinearWeights, features: Features) -> FloatArray:
    """Return the weighted sum of `features` for each row.

    >>> apply_weights({"intercept": 1.0, "x": 2.0}, {"x": np.array([0.0, 3.0])})
    array([1., 7.])
    """
    terms = [np.dot(features[name], weights[name]) for name in weights if name != "intercept"]
    return np.asarray(np.sum(terms, axis=0) + weights.get("intercept", 0.0), dtype=np.float64)
