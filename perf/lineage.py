"""Measure the accuracy and the calibration of lineage inference, beside its baselines.

`python -m perf.lineage reproduction-data.csv reports.jsonl`
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer
from scipy.cluster.hierarchy import fcluster, linkage

from perf.lineage_data import Example, load_cases, load_model_reports, load_stories
from relayloop.bench import KnownReliability, Report
from relayloop.bench.lineage import PostReader, Proposal, infer_lineage, inference
from relayloop.bench.lineage.inferred_audit import ASSUMED_RELIABILITY
from relayloop.bench.lineage.terms import split_words
from relayloop.bench.lineage.uncertainty import compute_range, draw_samples
from relayloop.bench.targets import logit
from relayloop.common.progress import ignore_progress
from relayloop.models.lineage import load_reader, pretrained

_ORDER_COUNT = 20
_BIN_EDGES = (0.5, 0.7, 0.9)
_DISTANCE_THRESHOLDS = np.arange(0.01, 0.9, 0.01)

Results = Sequence[Sequence[Proposal]]


def _infer_all(examples: Sequence[Example], reader: PostReader | None) -> Results:
    return [infer_lineage(example.posts, example.question, reader) for example in examples]


def _print_calibration(name: str, confidences: Sequence[float], is_right: Sequence[bool]) -> None:
    confidences, is_right = np.array(confidences), np.array(is_right)
    bins = np.digitize(confidences, _BIN_EDGES)
    masks = [bins == index for index in np.unique(bins)]
    error = sum(abs(confidences[m].sum() - is_right[m].sum()) for m in masks) / len(bins)
    cells = [f"{confidences[m].mean():.2f}: {is_right[m].mean():.2f} of {m.sum()}" for m in masks]
    print(f"  {name}: {is_right.mean():.3f} right, calibration error {error:.3f}", *cells, sep="; ")


def _print_proposal_calibration(examples: Sequence[Example], results: Results) -> None:
    confidences, is_right = [], []
    for example, proposals in zip(examples, results, strict=True):
        for proposal, kind, ids in zip(proposals, example.kinds, example.parent_ids, strict=True):
            has_right_parent = proposal.cites[0] in ids if proposal.cites else not ids
            confidences.append(proposal.confidence)
            is_right.append(proposal.kind == kind and has_right_parent)
    _print_calibration("kind and parent", confidences, is_right)


def _print_parent_accuracy(
    name: str, examples: Sequence[Example], first_parents: Sequence[Sequence[str | None]]
) -> None:
    flags_by_story = {}
    for example, parents in zip(examples, first_parents, strict=True):
        pairs = zip(parents, example.parent_ids, strict=True)
        flags_by_story.setdefault(example.name, []).extend(p in ids for p, ids in pairs if ids)
    means = {story: round(float(np.mean(flags)), 3) for story, flags in flags_by_story.items()}
    print(f"  {name}: true parent {np.mean(list(means.values())):.3f}", means)


def _find_jaccard_parents(example: Example) -> list[str | None]:
    words = [set(split_words(post.text)) for post in example.posts]
    indices = (
        np.argmax([len(own & other) / len(own | other) for other in words[:index]])
        for index, own in enumerate(words[1:], 1)
    )
    return [None, *(example.posts[index].id for index in indices)]


def _list_first_parents(results: Results) -> list[list[str | None]]:
    return [[next(iter(p.cites), None) for p in proposals] for proposals in results]


def measure_stories(examples: Sequence[Example], reader: PostReader | None) -> None:
    """Print how often the first proposed parent is the true one."""
    results = _infer_all(examples, reader)
    _print_parent_accuracy("word overlap", examples, list(map(_find_jaccard_parents, examples)))
    _print_parent_accuracy("inferred", examples, _list_first_parents(results))
    with patch.object(inference, "adjust_for_branching", lambda _, scores: scores):
        parents = _list_first_parents(_infer_all(examples, reader))
    _print_parent_accuracy("without the estimate of branching", examples, parents)
    _print_proposal_calibration(examples, results)


def _label_groups(example: Example, parent_ids: Sequence[Sequence[str]]) -> list[str]:
    root_by_id = {}
    for post, ids in zip(example.posts, parent_ids, strict=True):
        root_by_id[post.id] = root_by_id[next(iter(ids))] if ids else post.id
    return list(root_by_id.values())


def _score_groups(examples: Sequence[Example], groupings: Sequence[Sequence]) -> tuple:
    """Return the pairwise F1, the mean B-cubed F1, and the mean absolute error of the count."""
    pair_counts, b_cubed, count_errors = np.zeros(3), [], []
    for example, groups in zip(examples, groupings, strict=True):
        true_groups = _label_groups(example, example.parent_ids)
        truth, found = (np.equal.outer(labels, labels) for labels in (true_groups, groups))
        both = truth & found
        pair_counts += [(matrix.sum() - len(groups)) / 2 for matrix in (both, truth, found)]
        precision, recall = (np.mean(both.sum(1) / matrix.sum(1)) for matrix in (found, truth))
        b_cubed.append(2 * precision * recall / (precision + recall))
        count_errors.append(abs(len(set(groups)) - len(set(true_groups))))
    return 2 * pair_counts[0] / pair_counts[1:].sum(), np.mean(b_cubed), np.mean(count_errors)


def _compute_tf_idf(example: Example) -> np.ndarray:
    words = [split_words(post.text) for post in example.posts]
    vocabulary = sorted(set().union(*words))
    counts = np.array([[own.count(word) for word in vocabulary] for own in words])
    return counts * (np.log((1 + len(words)) / (1 + np.count_nonzero(counts, axis=0))) + 1)


def _embed_example(example: Example) -> np.ndarray:
    return pretrained.embed_texts([post.text for post in example.posts], ignore_progress)


def _cluster_examples(
    tuning: Sequence[Example], examples: Sequence[Example], vectorize: Callable
) -> list[np.ndarray]:
    """Cluster by cosine distance, with the linkage and threshold that are best on `tuning`."""
    vectors = list(map(vectorize, tuning))
    scores = {}
    for method in ("single", "average", "complete"):
        trees = [linkage(matrix, method, "cosine") for matrix in vectors]
        for threshold in _DISTANCE_THRESHOLDS:
            groupings = [fcluster(tree, threshold, "distance") for tree in trees]
            scores[method, threshold] = _score_groups(tuning, groupings)[1]
    method, threshold = max(scores, key=scores.get)
    trees = [linkage(vectorize(example), method, "cosine") for example in examples]
    return [fcluster(tree, threshold, "distance") for tree in trees]


def _print_grouping(name: str, examples: Sequence[Example], groupings: Sequence[Sequence]) -> None:
    template = "  {}: pairwise F1 {:.3f}, B-cubed F1 {:.3f}, error of the count {:.2f}"
    print(template.format(name, *_score_groups(examples, groupings)))


def measure_model_reports(examples: Sequence[Example], reader: PostReader | None) -> None:
    """Print how well following each first parent groups the reports by root."""
    results = _infer_all(examples, reader)
    groupings = [
        _label_groups(example, [proposal.cites for proposal in proposals])
        for example, proposals in zip(examples, results, strict=True)
    ]
    _print_grouping("inferred", examples, groupings)
    _print_proposal_calibration(examples, results)


def measure_cases(examples: Sequence[Example], results: Results) -> None:
    """Print the accuracy of the count of observations, and the coverage of the ranges."""
    rows, kinds, stances = [], [], []
    weight = logit(ASSUMED_RELIABILITY)
    for example, proposals in zip(examples, results, strict=True):
        truth = [
            s for s, k in zip(example.stances, example.kinds, strict=True) if k == "observation"
        ]
        found = [proposal.stance for proposal in proposals if proposal.kind == "observation"]
        reports = [Report(post.id, post.author) for post in example.posts]
        sources = [KnownReliability(ASSUMED_RELIABILITY)] * len(reports)
        samples = draw_samples(reports, proposals, sources)
        true_net, net = (2 * sum(outcomes) - len(outcomes) for outcomes in (truth, found))
        count_low, count_high = compute_range(samples.observation_counts, len(found))
        low, high = compute_range(np.round(samples.weights / weight), net)
        rows.append(
            (
                abs(len(found) - len(truth)) <= 1,
                len(found) == len(truth),
                abs(3 - len(truth)) <= 1,
                count_low <= len(truth) <= count_high,
                low <= true_net <= high,
            )
        )
        for proposal, kind, stance in zip(proposals, example.kinds, example.stances, strict=True):
            kinds.append((proposal.kind_probabilities[proposal.kind], proposal.kind == kind))
            if kind == "observation":
                yes = proposal.yes_probability
                stances.append((max(yes, 1 - yes), proposal.stance == stance))
    template = (
        "  of {} cases: count within 1 in {}, equal in {}; always 3 is within 1 in {}; the range "
        "holds the count in {}, and the probability in {}"
    )
    print(template.format(len(rows), *np.sum(rows, axis=0)))
    _print_calibration("kind", *zip(*kinds, strict=True))
    _print_calibration("stance of observations", *zip(*stances, strict=True))
    _print_proposal_calibration(examples, results)


def main(stories: Path, reports: Path, split: str = "held-out") -> None:
    """Measure on the retold `stories`, the language model's `reports` and the bundled cases."""
    report_examples = load_model_reports(reports, split)
    print("Model reports, clustered")
    tuning = load_model_reports(reports, "tuning")
    for name, vectorize in (("TF-IDF", _compute_tf_idf), ("embeddings", _embed_example)):
        _print_grouping(
            name, report_examples, _cluster_examples(tuning, report_examples, vectorize)
        )
    for name, reader in (("words alone", None), ("default models", load_reader())):
        print(f"Stories, {name}")
        measure_stories(load_stories(stories, split, _ORDER_COUNT), reader)
        print(f"Model reports, {name}")
        measure_model_reports(report_examples, reader)
        print(f"Cases, {name}")
        cases = load_cases(split)
        measure_cases(cases, _infer_all(cases, reader))


if __name__ == "__main__":
    typer.run(main)
