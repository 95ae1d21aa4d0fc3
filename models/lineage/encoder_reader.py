"""The default reader: cue phrases, a sentence encoder and an entailment model."""

from collections.abc import Sequence

import numpy as np

from relayloop.bench.lineage.records import Features, FloatArray, Post, Readings
from relayloop.bench.lineage.weights import load_weights
from relayloop.bench.lineage.word_reader import build_readings, compute_word_features
from relayloop.common.errors import InputError
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.models.lineage.claims import convert_question

_MAX_POSTS = 20_000
_TOPIC_SHARE = 0.5
"""The share of the largest cosine to the question above which a post helps to define the topic."""
_QUESTION_WEIGHT = 0.1


class EncoderReader:
    """A `PostReader` whose linear models combine cue phrases with two small pretrained models."""

    def __init__(self, progress: ProgressCallback = ignore_progress) -> None:
        self._progress = progress

    def read_posts(self, posts: Sequence[Post], question: str | None) -> Readings:
        """Return the readings of `posts`. Raise `InputError` if there are over 20,000."""
        if len(posts) > _MAX_POSTS:
            raise InputError(
                f"the default models read at most {_MAX_POSTS:,} posts, got {len(posts):,}; add "
                "--lineage-only, or split the file"
            )
        features = self.compute_features(posts, question)
        return build_readings(features, load_weights(uses_encoder=True))

    def compute_features(self, posts: Sequence[Post], question: str | None) -> Features:
        """Return the inputs of the linear models. The entailment model needs a `question`."""
        from relayloop.models.lineage.pretrained import embed_texts, score_entailment

        texts = [post.text for post in posts]
        features = compute_word_features(posts, question)
        if question is None:
            return features | {"embedding": embed_texts(texts, self._progress)}
        vectors = embed_texts([*texts, question], self._progress)
        embeddings, question_cosines = vectors[:-1], vectors[:-1] @ vectors[-1]
        sides = score_entailment(texts, convert_question(question), self._progress)
        return features | {
            "embedding": embeddings,
            "question_cosine": question_cosines,
            "topic_cosine": _compute_topic_cosines(vectors, question_cosines),
            "entailment": sides[:, 0],
            "contradiction": sides[:, 1],
        }


def _compute_topic_cosines(vectors: FloatArray, question_cosines: FloatArray) -> FloatArray:
    """Return each post's cosine to the sum of the question and the other posts that resemble it.

    `vectors` has the posts' embeddings and then the question's.
    """
    embeddings = vectors[:-1]
    weights = np.maximum(question_cosines - _TOPIC_SHARE * question_cosines.max(), 0)
    topics = _QUESTION_WEIGHT * vectors[-1] + weights @ embeddings - weights[:, None] * embeddings
    return np.asarray((embeddings * topics).sum(axis=1) / np.linalg.norm(topics, axis=1))
