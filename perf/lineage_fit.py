"""Fit the weights of lineage inference on the tuning splits, and write `weights.json`.

`python -m perf.lineage_fit reproduction-data.csv reports.jsonl`
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from scipy.optimize import minimize
from scipy.special import expit

from perf.lineage_data import Example, load_cases, load_model_reports, load_stories
from relayloop.bench.lineage.candidates import Candidates, find_candidates
from relayloop.bench.lineage.cues import FIRST_HAND_CUES, SECOND_HAND_CUES
from relayloop.bench.lineage.inference import compute_post_features, score_candidates
from relayloop.bench.lineage.records import Features, Readings
from relayloop.bench.lineage.weights import WEIGHTS_PATH, LinearWeights, apply_weights
from relayloop.bench.lineage.word_reader import build_readings, compute_word_features
from relayloop.models.lineage.encoder_reader import EncoderReader

_REUSE = [
    f"{term}_{name}"
    for term in ("stem", "bigram")
    for name in ("count", "rarity", "share_of_parent")
]
_LINK = ["replaced_numbers", "name", "partial_name", "cosine"]
_CUES = [*FIRST_HAND_CUES, *SECOND_HAND_CUES]
FEATURE_NAMES = {
    "first_hand": [*_CUES, "embedding"],
    "relevant": [*_CUES, "question_words", "topic_words", "question_cosine", "topic_cosine"],
    "stance": ["negation", "entailment", "contradiction"],
    "parent": [*_REUSE, *_LINK, "parent_irrelevant", "other_stance"],
    "derived": [
        *_LINK,
        "stem_share_of_child",
        "shared_numbers",
        "same_author",
        "first_hand",
        "verbatim",
    ],
    "original": ["first_hand", "hearsay"],
}
"""The inputs of each linear model. Those that a reader does not compute are omitted."""
_PENALTY = 0.1
"""The precision of the normal prior on each weight."""
_FOLD_COUNT = 7
_STORY_ORDER_COUNT = 5
_PARENT_SET_WEIGHTS = (1, 0.4, 0.075)
"""In `parent`, the weight of a case, of one order of a story, and of an instance of reports."""
_KIND_SET_WEIGHTS = (1, 0.2, 0.25)
"""The same in `derived` and `original`."""
_RELAY_STANCE_WEIGHT = 0.25

Weights = dict[str, LinearWeights]
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Maps the rows' scores to the loss and its gradient."""


def _fit_linear(name: str, tables: Sequence[Features], objective: Objective) -> LinearWeights:
    names = [feature for feature in FEATURE_NAMES[name] if feature in tables[0]]
    columns = {feature: np.concatenate([table[feature] for table in tables]) for feature in names}
    if name != "parent":
        columns["intercept"] = np.ones(len(columns[names[0]]))
    matrix = np.column_stack(list(columns.values()))

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(matrix @ weights)
        return loss + _PENALTY / 2 * weights @ weights, matrix.T @ gradient + _PENALTY * weights

    bounds = [
        (
            0 if feature.startswith(("stem_", "bigram_")) else None,
            None,
        )  # reuse never counts against
        for feature, column in columns.items()
        for _ in np.atleast_2d(column.T)
    ]
    solution = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    values = iter(solution.round(3).tolist())
    return {
        feature: next(values) if column.ndim == 1 else [next(values) for _ in column.T]
        for feature, column in columns.items()
    }


def _fit_logistic(
    name: str, tables: Sequence[Features], labels: np.ndarray, row_weights: np.ndarray
) -> LinearWeights:
    def compute_loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        losses = np.logaddexp(0, scores) - labels * scores
        return row_weights @ losses, row_weights * (expit(scores) - labels)

    return _fit_linear(name, tables, compute_loss)


def _fit_reader(cases: Sequence[Example], tables: Sequence[Features]) -> Weights:
    kinds = np.concatenate([case.kinds for case in cases])
    is_relevant = kinds != "irrelevant"
    is_yes = np.array([bool(stance) for case in cases for stance in case.stances])
    # Only an observation's stance moves the probability, and it is the harder one to read.
    stance_weights = np.where(kinds == "relay", _RELAY_STANCE_WEIGHT, is_relevant)
    return {
        "first_hand": _fit_logistic("first_hand", tables, kinds == "observation", is_relevant),
        "relevant": _fit_logistic("relevant", tables, is_relevant, np.ones(len(kinds))),
        "stance": _fit_logistic("stance", tables, is_yes, stance_weights),
    }


def _fit_parent(
    examples: Sequence[Example], candidates: Sequence[Candidates], example_weights: Sequence[float]
) -> LinearWeights:
    """Maximize the probability that each post's first parent is among its true ones."""
    is_true, groups, group_weights = [], [], []
    for example, pairs, weight in zip(examples, candidates, example_weights, strict=True):
        is_true += [
            example.posts[parent].id in example.parent_ids[child]
            for child, parent in zip(pairs.children, pairs.parents, strict=True)
        ]
        groups += list(len(group_weights) + pairs.children - 1)
        group_weights += [weight] * (len(example.posts) - 1)
    is_true, groups = np.array(is_true), np.array(groups)
    group_weights = np.array(group_weights) * (np.bincount(groups, is_true) > 0)
    all_pairs = replace(candidates[0], children=groups + 1)

    def compute_loss(scores: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = all_pairs.normalize_scores(scores)
        true_mass = np.maximum(np.bincount(groups, probabilities * is_true), 1e-300)
        gradient = group_weights[groups] * probabilities * (1 - is_true / true_mass[groups])
        return -group_weights @ np.log(true_mass), gradient

    return _fit_linear("parent", [pairs.features for pairs in candidates], compute_loss)


def fit_links(
    examples: Sequence[Example],
    readings: Sequence[Readings],
    parent_weights: Sequence[float],
    example_weights: Sequence[float],
) -> Weights:
    """Fit `parent`, `derived` and `original` in turn. The first has its own example weights."""
    candidates = [
        find_candidates(example.posts, example.question, reading)
        for example, reading in zip(examples, readings, strict=True)
    ]
    parent = _fit_parent(examples, candidates, parent_weights)
    tables = [
        compute_post_features(
            example.posts, pairs, pairs.normalize_scores(score_candidates(pairs, parent)), reading
        )
        for example, pairs, reading in zip(examples, candidates, readings, strict=True)
    ]
    sizes = [len(example.posts) for example in examples]
    kinds = np.concatenate([example.kinds for example in examples])
    row_weights = np.repeat(example_weights, sizes) * (kinds != "irrelevant")
    has_candidates = np.concatenate([np.arange(size) > 0 for size in sizes])
    has_parent = np.array([bool(ids) for example in examples for ids in example.parent_ids])
    derived = _fit_logistic("derived", tables, has_parent, row_weights * has_candidates)
    log_odds = np.concatenate([apply_weights(derived, table) for table in tables])
    underived_weights = row_weights * (1 - has_candidates * expit(log_odds))
    original = _fit_logistic("original", tables, kinds == "observation", underived_weights)
    return {"parent": parent, "derived": derived, "original": original}


def fit_weights(
    stories_path: Path, reports_path: Path, compute_features: Callable[..., Features]
) -> tuple[Weights, list[Readings]]:
    """Return all the linear models, and the out-of-fold readings of the tuning cases.

    The link models are fitted to those readings, so that they do not overrate the reader.
    """
    cases = load_cases("tuning")
    tables = [compute_features(case.posts, case.question) for case in cases]
    fold_weights = []
    for fold in range(_FOLD_COUNT):
        indices = [index for index in range(len(cases)) if index % _FOLD_COUNT != fold]
        fold_weights.append(_fit_reader([cases[i] for i in indices], [tables[i] for i in indices]))
    case_readings = [
        build_readings(table, fold_weights[index % _FOLD_COUNT])
        for index, table in enumerate(tables)
    ]
    weights = _fit_reader(cases, tables)
    stories = load_stories(stories_path, "tuning", _STORY_ORDER_COUNT)
    reports = load_model_reports(reports_path, "tuning")
    other_readings = [
        build_readings(compute_features(example.posts, None), weights)
        for example in [*stories, *reports]
    ]
    sizes = [len(cases), len(stories), len(reports)]
    weights |= fit_links(
        [*cases, *stories, *reports],
        [*case_readings, *other_readings],
        np.repeat(_PARENT_SET_WEIGHTS, sizes),
        np.repeat(_KIND_SET_WEIGHTS, sizes),
    )
    return weights, case_readings


def main(stories: Path, reports: Path) -> None:
    """Fit the weights, given the retold `stories` and the language model's `reports`."""
    weight_sets = {
        "words": fit_weights(stories, reports, compute_word_features)[0],
        "encoder": fit_weights(stories, reports, EncoderReader().compute_features)[0],
    }
    WEIGHTS_PATH.write_text(json.dumps(weight_sets, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
