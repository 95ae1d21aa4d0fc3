"""Retrieve each post's candidate parents, and describe each pair by its features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from relayloop.bench.evidence.spellings import normalize_name
from relayloop.bench.lineage.records import Features, FloatArray, IndexArray, Post, Readings
from relayloop.bench.lineage.references import Reference, find_references
from relayloop.bench.lineage.terms import TermIndex, list_ngrams, list_stems, split_words

_PREVIOUS_POST_COUNT = 16
_WORD_NEIGHBOR_COUNT = 24
_EMBEDDING_NEIGHBOR_COUNT = 8
_MAX_POSTINGS_LENGTH = 100
"""Retrieval follows a term to its first posts only, which keeps its cost linear."""
_ROWS_PER_BATCH = 500


@dataclass(frozen=True)
class Candidates:
    """Pairs of a post and an earlier post, sorted by both indices. Post 0 alone has no pair."""

    children: IndexArray
    parents: IndexArray
    features: Features
    references: dict[tuple[int, int], Reference]

    @cached_property
    def offsets(self) -> IndexArray:
        """The position of the first pair of each post from post 1 on."""
        return np.flatnonzero(np.diff(self.children, prepend=0))

    def normalize_scores(self, scores: FloatArray) -> FloatArray:
        """Return the softmax of `scores` over the pairs of each post."""
        rows = self.children - 1
        weights = np.exp(scores - np.maximum.reduceat(scores, self.offsets)[rows])
        return np.asarray(weights / np.add.reduceat(weights, self.offsets)[rows])

    def average_features(self, probabilities: FloatArray) -> Features:
        """Return each feature's expected value over a post's parents. It is 0 for post 0."""
        return {
            name: np.bincount(self.children, values * probabilities, minlength=1).astype(float)
            for name, values in self.features.items()
        }


def find_candidates(posts: Sequence[Post], question: str | None, readings: Readings) -> Candidates:
    """Pair each post with those that precede it, resemble it, or are named in it."""
    words_by_post = [split_words(post.text) for post in posts]
    references = find_references(posts, words_by_post, question)
    stems = TermIndex.from_terms(map(list_stems, words_by_post))
    bigrams = TermIndex.from_terms(list_ngrams(words, 2) for words in words_by_post)
    post_count = len(posts)
    reference_keys = np.array([child * post_count + parent for child, parent in references], int)
    neighbors = _iter_neighbors([stems, bigrams], readings.embeddings, post_count)
    neighbor_keys = [child * post_count + parents for child, parents in neighbors]
    keys = np.unique(np.concatenate([reference_keys, *neighbor_keys]))
    children, parents = np.divmod(keys, post_count)

    features = _compute_reuse_features("stem", stems, children, parents)
    features |= _compute_reuse_features("bigram", bigrams, children, parents)
    features |= _compute_number_features(words_by_post, children, parents)
    features |= _compute_reading_features(readings, children, parents)
    reference_types = np.array([reference.type for reference in references.values()], str)
    for name in ("link", "shared_link", "name", "partial_name"):
        features[name] = np.zeros(len(keys))
        features[name][np.searchsorted(keys, reference_keys[reference_types == name])] = 1
    _, authors = np.unique(
        np.array([normalize_name(post.author) for post in posts], object), return_inverse=True
    )
    features["same_author"] = (authors[children] == authors[parents]).astype(float)
    return Candidates(children, parents, features, references)


def _iter_neighbors(
    indexes: Sequence[TermIndex], embeddings: FloatArray | None, post_count: int
) -> Iterator[tuple[int, IndexArray]]:
    """Yield the index of a post and those of some earlier posts, once for each method."""
    for child in range(1, post_count):
        yield child, np.arange(max(0, child - _PREVIOUS_POST_COUNT), child)
    if post_count <= _PREVIOUS_POST_COUNT + 1:
        return
    postings = [index.get_postings(_MAX_POSTINGS_LENGTH) for index in indexes]
    for start in range(0, post_count, _ROWS_PER_BATCH):
        rows = slice(start, start + _ROWS_PER_BATCH)
        first, *others = (
            index.rarity[rows] @ matrix for index, matrix in zip(indexes, postings, strict=True)
        )
        overlap = sum(others, first).tocsr()
        cosines = None if embeddings is None else embeddings[rows] @ embeddings[: rows.stop].T
        for row in range(overlap.shape[0]):
            child = start + row
            entries = slice(overlap.indptr[row], overlap.indptr[row + 1])
            is_earlier = overlap.indices[entries] < child
            largest = _find_largest(overlap.data[entries][is_earlier], _WORD_NEIGHBOR_COUNT)
            yield child, overlap.indices[entries][is_earlier][largest].astype(np.int64)
            if cosines is not None:
                yield child, _find_largest(cosines[row, :child], _EMBEDDING_NEIGHBOR_COUNT)


def _find_largest(values: FloatArray, count: int) -> IndexArray:
    if len(values) <= count:
        return np.arange(len(values))
    return np.argpartition(values, -count)[-count:]


def _compute_reuse_features(
    name: str, index: TermIndex, children: IndexArray, parents: IndexArray
) -> Features:
    """Return measures of the terms that each child shares with its candidate parent.

    They are asymmetric, since a retelling drops many of its parent's terms and adds few. `count`
    and `rarity` grow with the square root of the child's length, as the evidence in it does.
    """
    counts, rarities = index.sum_shared(children, parents)
    term_counts = np.diff(index.presence.indptr) + 1
    total_rarities = index.rarity.sum(axis=1) + 1
    return {
        f"{name}_count": counts / np.sqrt(term_counts[children]),
        f"{name}_rarity": rarities / np.sqrt(total_rarities[children]),
        f"{name}_share_of_parent": counts / term_counts[parents],
        f"{name}_share_of_child": rarities / total_rarities[children],
    }


def _compute_number_features(
    words_by_post: Sequence[Sequence[str]], children: IndexArray, parents: IndexArray
) -> Features:
    """Return the share of numbers that agree in two digits, and the replaced ones per 20 words.

    One changed figure in a long text is a slip, and several in a short one are a new measurement.
    """
    index = TermIndex.from_terms(
        [word.replace(".", "")[:2] for word in words if word[0].isdigit()]
        for words in words_by_post
    )
    shared_counts, _ = index.sum_shared(children, parents)
    counts = np.diff(index.presence.indptr)
    comparable_counts = np.minimum(counts[children], counts[parents])
    word_counts = np.array(list(map(len, words_by_post)))
    return {
        "shared_numbers": shared_counts / (comparable_counts + 1),
        "replaced_numbers": 20 * (comparable_counts - shared_counts) / (word_counts[children] + 10),
    }


def _compute_reading_features(
    readings: Readings, children: IndexArray, parents: IndexArray
) -> Features:
    features = {name: np.zeros(len(children)) for name in ("parent_irrelevant", "other_stance")}
    if readings.relevant is not None:
        features["parent_irrelevant"] = expit(-readings.relevant)[parents]
    if readings.stance is not None:
        yes = expit(readings.stance)
        features["other_stance"] = np.abs(yes[children] - yes[parents])
    if readings.embeddings is not None:
        parents_by_child = np.split(parents, np.flatnonzero(np.diff(children, prepend=0)))
        features["cosine"] = np.concatenate(
            [
                readings.embeddings[indices] @ embedding
                for indices, embedding in zip(parents_by_child, readings.embeddings, strict=True)
            ]
        )
    return features
