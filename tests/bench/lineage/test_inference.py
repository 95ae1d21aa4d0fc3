import os
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perf.lineage_data import load_stories
from relayloop.bench import InputError
from relayloop.bench.lineage import Post, infer_lineage, inference
from relayloop.bench.lineage.terms import TermIndex

SIGHTING = Post("a", "Ava Stone", "I saw a wide crack in the bridge deck this morning.")
DENIAL = Post(
    "b", "Ben", "We inspected every pier today and I found no damage.", "https://b.test/7"
)


def generate_retellings(parent_indices, seed, kept_share=0.8):
    """Return posts that each keep some of their parent's words and add two."""
    rng = random.Random(seed)

    def draw_words(count):
        return ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=5)) for _ in range(count)]

    texts = []
    for parent in parent_indices:
        if parent is None:
            texts.append(draw_words(30))
        else:
            texts.append([w for w in texts[parent] if rng.random() < kept_share] + draw_words(2))
    return [Post(str(index), f"user{index}x", " ".join(text)) for index, text in enumerate(texts)]


def measure_accuracy(posts, parent_indices):
    pairs = zip(infer_lineage(posts), parent_indices, strict=True)
    return np.mean([p.cites[:1] == (str(parent),) for p, parent in pairs if parent is not None])


@pytest.mark.parametrize(
    ("text", "expected_parent", "expected_words"),
    [
        ("According to Ava Stone, we should all stay away.", "a", "ava stone"),
        ("Reportedly a wide crack in the bridge deck!", "a", "a wide crack in the bridge deck"),
        ("A wide crack in the bridge deck? http://www.b.test/7/?utm_source=x", "b", "b.test/7"),
    ],
)
def test_an_attribution_a_phrase_or_a_link_selects_the_parent(
    text, expected_parent, expected_words
):
    proposal = infer_lineage([SIGHTING, DENIAL, Post("c", "Cleo", text)])[-1]
    assert (proposal.kind, proposal.cites) == ("relay", (expected_parent,))
    assert expected_words in proposal.evidence["cites"]


def test_each_named_author_is_a_parent():
    post = Post("c", "Cleo", "Ava and Ben disagree, they say.")
    assert set(infer_lineage([SIGHTING, DENIAL, post])[-1].cites) == {"a", "b"}


def test_a_verbatim_copy_of_a_first_hand_post_is_a_relay():
    proposals = infer_lineage([SIGHTING, DENIAL, Post("c", "Cleo", SIGHTING.text)])
    assert [proposal.kind for proposal in proposals] == ["observation", "observation", "relay"]


def test_one_template_with_other_figures_is_a_new_observation():
    figures = [(3.1, 47, 880), (5.6, 92, 610), (3.1, 47, 880)]
    posts = [
        Post(str(index), f"G{index}", "Level {} m, flow {} l/s, pressure {} hPa.".format(*row))
        for index, row in enumerate(figures)
    ]
    assert [proposal.cites for proposal in infer_lineage(posts)] == [(), (), ("0",)]


def test_a_rumour_without_a_source_in_the_file_is_not_an_observation():
    [proposal] = infer_lineage([Post("a", "Ava", "Apparently people say it is closed, I hear.")])
    assert (proposal.kind, proposal.cites) == ("relay", ())


@pytest.mark.parametrize("topology", ["chains", "broadcast", "random tree"])
def test_the_estimate_of_branching_suits_any_topology(topology, monkeypatch):
    rng = random.Random(0)
    draw_parent = {
        "chains": lambda index: max(0, index - 12),
        "broadcast": lambda index: 0 if index < 4 else rng.randrange(4),
        "random tree": rng.randrange,
    }[topology]
    parent_indices = [None, *map(draw_parent, range(1, 60))]
    files = [generate_retellings(parent_indices, seed, kept_share=0.7) for seed in range(4)]
    accuracy = np.mean([measure_accuracy(posts, parent_indices) for posts in files])
    monkeypatch.setattr(inference, "adjust_for_branching", lambda _, scores: scores)
    unadjusted = np.mean([measure_accuracy(posts, parent_indices) for posts in files])
    assert accuracy > max(0.85, unadjusted - 0.02)


def test_a_parent_is_retrieved_from_far_back():
    parent_indices = [None] * 300 + list(range(300))
    assert measure_accuracy(generate_retellings(parent_indices, 0), parent_indices) == 1


def test_words_alone_find_the_parents_of_human_retellings():
    directory = os.environ.get("RELAYLOOP_TEST_DATA", "")
    path = Path(directory, "text/retold-stories/reproduction-data.csv")
    if not path.exists():
        pytest.skip("RELAYLOOP_TEST_DATA does not hold the retold stories")
    is_right = [
        set(proposal.cites[:1]) == parent_ids
        for story in load_stories(path, "tuning", order_count=3)
        for proposal, parent_ids in zip(infer_lineage(story.posts), story.parent_ids, strict=True)
        if parent_ids
    ]
    assert np.mean(is_right) > 0.91


@given(st.lists(st.sets(st.integers(0, 8)), min_size=2, max_size=6))
def test_shared_terms_equal_set_intersections(term_sets):
    children, parents = np.tril_indices(len(term_sets), -1)
    counts, rarities = TermIndex.from_terms(term_sets).sum_shared(children, parents)
    for child, parent, count, rarity in zip(children, parents, counts, rarities, strict=True):
        shared = term_sets[child] & term_sets[parent]
        frequencies = [sum(term in terms for terms in term_sets[:child]) for term in shared]
        assert count == len(shared)
        assert rarity == pytest.approx(sum(np.log1p((child + 1) / np.array(frequencies))), 1e-5)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.text(max_size=8), st.text(max_size=40)), max_size=24), st.booleans())
def test_any_text_gives_valid_and_uncertain_proposals(rows, has_question):
    posts = [Post(f"P{index}", *row) for index, row in enumerate(rows)]
    proposals = infer_lineage(posts, "Is it so?" if has_question else None)
    assert [proposal.id for proposal in proposals] == [post.id for post in posts]
    for index, proposal in enumerate(proposals):
        assert set(proposal.cites) <= {post.id for post in posts[:index]}
        assert sum(proposal.kind_probabilities.values()) == pytest.approx(1)
        assert 0 < proposal.confidence < 1
        assert (proposal.stance is not None) == has_question


@pytest.mark.parametrize(
    ("posts", "message"),
    [
        ([SIGHTING, SIGHTING], "duplicate post id 'a'"),
        ([Post("z", "Zoe", "Yes.", cites=("a",)), SIGHTING], "no earlier post"),
        ([SIGHTING] * 200_001, "at most 200,000"),
    ],
    ids=["duplicate", "later parent", "size"],
)
def test_invalid_posts_are_rejected(posts, message):
    with pytest.raises(InputError, match=message):
        infer_lineage(posts)
