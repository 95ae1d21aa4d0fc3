"""Propose each post's parents and kind, from three linear models.

`parent` is a conditional logit over the candidate parents. `derived` gives the probability that
the post has a parent at all, and `original` that a post without one is an observation and not
hearsay from an outside source.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from relayloop.bench.lineage.branching import adjust_for_branching
from relayloop.bench.lineage.candidates import Candidates, find_candidates
from relayloop.bench.lineage.cues import compute_cue_features
from relayloop.bench.lineage.evidence import describe_link, describe_reading
from relayloop.bench.lineage.records import (
    Features,
    FloatArray,
    Kind,
    Post,
    PostReader,
    Proposal,
    Readings,
)
from relayloop.bench.lineage.weights import LinearWeights, apply_weights, load_weights
from relayloop.bench.lineage.word_reader import WordReader
from relayloop.common.errors import InputError

MAX_POSTS = 200_000

_MAX_LISTED_PARENTS = 5
_MAX_LOG_ODDS = 5.0
"""The limit on an inferred log odds, since a few hundred labels cannot support more certainty."""
# The labelled data has no links, so these weights are set and not fitted.
_LINK_WEIGHTS = {
    "parent": {"link": 30.0, "shared_link": 4.0},
    "derived": {"link": 3.0, "shared_link": 2.0},
}


@dataclass(frozen=True)
class _Probabilities:
    """The probabilities of one post, before the user's own coding is applied."""

    relevant: float
    derived: float
    original: float
    yes: float | None
    parents: Mapping[int, float]
    """By the parent's index, in descending order."""


def infer_lineage(
    posts: Sequence[Post], question: str | None = None, reader: PostReader | None = None
) -> list[Proposal]:
    """Propose who copied whom, and which posts are first-hand, relevant, and for or against.

    Parameters
    ----------
    posts
        The posts in the order in which they were written. What they already have coded is kept.
    question
        A yes-or-no question. Without one, every post is relevant and has no stance.
    reader
        What reads each text, such as the result of `models.lineage.load_reader`. The default uses
        words alone: it needs no torch, and takes a few milliseconds for a small transcript.

    Returns
    -------
    list of Proposal
        One for each post, in order. The result is deterministic.

    Raises
    ------
    InputError
        If an id is repeated, a post cites one that is not earlier, or there are over 200,000 posts.

    Examples
    --------
    >>> posts = [
    ...     Post("a", "Ava", "I saw a wide crack in the bridge deck this morning."),
    ...     Post("b", "Ben", "Ava says there is a wide crack in the bridge deck."),
    ... ]
    >>> [(proposal.kind, proposal.cites) for proposal in infer_lineage(posts)]
    [('observation', ()), ('relay', ('a',))]
    """
    check_posts(posts)
    if not posts:
        return []
    readings = (reader or WordReader()).read_posts(posts, question)
    weights = load_weights(uses_encoder=readings.embeddings is not None)
    return propose_lineage(posts, question, readings, weights)


def check_posts(posts: Sequence[Post]) -> None:
    """Raise `InputError` for too many posts, a repeated id or a parent that is not earlier."""
    if len(posts) > MAX_POSTS:
        raise InputError(f"inference takes at most {MAX_POSTS:,} posts, got {len(posts):,}")
    earlier_ids: set[str] = set()
    for post in posts:
        if post.id in earlier_ids:
            raise InputError(f"duplicate post id {post.id!r}; give each post a unique id")
        for parent_id in post.cites or ():
            if parent_id not in earlier_ids:
                raise InputError(f"post {post.id!r} cites {parent_id!r}, which is no earlier post")
        earlier_ids.add(post.id)


def score_candidates(candidates: Candidates, weights: LinearWeights) -> FloatArray:
    """Return the logit of each pair, given the `weights` of the `parent` model."""
    scores = apply_weights({**weights, **_LINK_WEIGHTS["parent"]}, candidates.features)
    return adjust_for_branching(candidates, scores)


def compute_post_features(
    posts: Sequence[Post],
    candidates: Candidates,
    parent_probabilities: FloatArray,
    readings: Readings,
) -> Features:
    """Return the features of `derived` and `original`: a post's reading and its expected link."""
    first_hand = np.clip(readings.first_hand, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    features = candidates.average_features(parent_probabilities)
    features["verbatim"] = features["bigram_share_of_child"] ** 2 * expit(first_hand)
    features |= compute_cue_features([post.text for post in posts])
    return features | {"first_hand": first_hand}


def propose_lineage(
    posts: Sequence[Post],
    question: str | None,
    readings: Readings,
    weights: Mapping[str, LinearWeights],
) -> list[Proposal]:
    """Return the proposals of `infer_lineage`, given the `readings` and the models' `weights`."""
    candidates = find_candidates(posts, question, readings)
    scores = score_candidates(candidates, weights["parent"])
    parent_probabilities = candidates.normalize_scores(scores)
    features = compute_post_features(posts, candidates, parent_probabilities, readings)
    derived_weights = {**weights["derived"], **_LINK_WEIGHTS["derived"]}
    derived = _convert_log_odds(apply_weights(derived_weights, features))
    derived[0] = 0.0
    original = _convert_log_odds(apply_weights(weights["original"], features))
    relevant = None if readings.relevant is None else _convert_log_odds(readings.relevant)
    yes = None if readings.stance is None else _convert_log_odds(readings.stance)
    pairs_by_post = np.split(np.arange(len(scores)), candidates.offsets)
    proposals = []
    for index, pairs in enumerate(pairs_by_post):
        pairs = pairs[np.argsort(-scores[pairs], kind="stable")[:_MAX_LISTED_PARENTS]]
        parents = zip(
            candidates.parents[pairs].tolist(), parent_probabilities[pairs].tolist(), strict=True
        )
        probabilities = _Probabilities(
            relevant=1.0 if relevant is None else relevant[index],
            derived=derived[index],
            original=original[index],
            yes=None if yes is None else yes[index],
            parents=dict(parents),
        )
        proposals.append(_build_proposal(posts, index, question, probabilities, candidates))
    return proposals


def _convert_log_odds(log_odds: FloatArray) -> list[float]:
    return list(map(float, expit(np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))))


def _build_proposal(
    posts: Sequence[Post],
    index: int,
    question: str | None,
    probabilities: _Probabilities,
    candidates: Candidates,
) -> Proposal:
    post = posts[index]
    relevant = probabilities.relevant if post.relevant is None else float(post.relevant)
    derived = probabilities.derived if post.cites is None else float(bool(post.cites))
    first_hand = (1 - derived) * probabilities.original
    if post.first_hand is not None:
        first_hand = float(post.first_hand)
    kind_probabilities: dict[Kind, float] = {
        "observation": relevant * first_hand,
        "relay": relevant * (1 - first_hand),
        "irrelevant": 1 - relevant,
    }
    kind = max(kind_probabilities, key=kind_probabilities.__getitem__)
    confidence = kind_probabilities[kind]
    yes_probability = probabilities.yes if post.stance is None else float(post.stance)
    stance = None if yes_probability is None else yes_probability >= 0.5
    evidence = describe_reading(post, kind, question, stance)
    parent_probabilities = {posts[parent].id: p for parent, p in probabilities.parents.items()}
    cites = post.cites or ()
    if post.cites is not None:
        parent_probabilities = dict.fromkeys(cites, 1.0)
    elif kind == "relay":
        has_parent = derived / (1 - (1 - derived) * probabilities.original)
        if has_parent >= 0.5:
            parents = _select_parents(posts, index, list(probabilities.parents), candidates)
            cites = tuple(posts[parent].id for parent in parents)
            confidence *= has_parent * probabilities.parents[parents[0]]
            evidence["cites"] = "; ".join(
                describe_link(post, posts[parent], candidates.references.get((index, parent)))
                for parent in parents
            )
        else:
            confidence *= 1 - has_parent
    return Proposal(
        post.id,
        cites,
        kind,
        confidence,
        kind_probabilities,
        parent_probabilities,
        yes_probability,
        evidence,
    )


def _select_parents(
    posts: Sequence[Post], index: int, ranked_parents: Sequence[int], candidates: Candidates
) -> list[int]:
    """Return the likeliest parent, and the likeliest post of each other author who is named."""
    parent_by_author = {posts[ranked_parents[0]].author: ranked_parents[0]}
    for parent in ranked_parents:
        if (index, parent) in candidates.references:
            parent_by_author.setdefault(posts[parent].author, parent)
    return list(parent_by_author.values())
