"""Read posts from their words alone, with no neural model."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from relayloop.bench.lineage.cues import compute_cue_features
from relayloop.bench.lineage.records import Features, Post, Readings
from relayloop.bench.lineage.terms import list_stems, split_words
from relayloop.bench.lineage.weights import LinearWeights, apply_weights, load_weights


class WordReader:
    """A `PostReader` that uses cue phrases and the words that a post shares with the question."""

    def read_posts(self, posts: Sequence[Post], question: str | None) -> Readings:
        """Return the readings of `posts`. Their stance rests on words of negation alone."""
        return build_readings(
            compute_word_features(posts, question), load_weights(uses_encoder=False)
        )


def compute_word_features(posts: Sequence[Post], question: str | None) -> Features:
    """Return the cues of each post and, if there is a `question`, its overlap with the topic."""
    features = compute_cue_features([post.text for post in posts])
    if question is None:
        return features
    question_stems = set(list_stems(split_words(question)))
    stem_sets = [set(list_stems(split_words(post.text))) for post in posts]
    overlaps = np.array([len(stems & question_stems) for stems in stem_sets])
    # Only posts that share a word with the question define the topic, so that the vocabulary of a
    # large file does not make every post relevant.
    topic_counts = Counter(stem for stems in stem_sets if stems & question_stems for stem in stems)
    min_count = max(1, int(np.count_nonzero(overlaps)) // 20)
    topic_shares = [
        sum(topic_counts[stem] - bool(overlap) >= min_count for stem in stems) / (len(stems) + 1)
        for stems, overlap in zip(stem_sets, overlaps, strict=True)
    ]
    return features | {"question_words": np.log1p(overlaps), "topic_words": np.array(topic_shares)}


def build_readings(features: Features, weights: Mapping[str, LinearWeights]) -> Readings:
    """Apply the `first_hand` model and, if there was a question, `relevant` and `stance`."""
    first_hand = apply_weights(weights["first_hand"], features)
    embeddings = features.get("embedding")
    if "question_words" not in features:
        return Readings(first_hand, embeddings=embeddings)
    relevant = apply_weights(weights["relevant"], features)
    return Readings(first_hand, relevant, apply_weights(weights["stance"], features), embeddings)
