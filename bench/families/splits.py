"""The benchmark's splits, and the sampling of their families (appendices C.3 and C.4)."""

import hashlib
from array import array
from dataclasses import dataclass, replace
from functools import cache

from relayloop.bench.evidence.records import Calibration, EvidenceContext
from relayloop.bench.families.family import Family, Observation
from relayloop.bench.families.supports import (
    BEYOND_SPLIT,
    BEYOND_SUPPORT,
    SHIFT_SUPPORTS,
    TRAINING_SUPPORT,
    Support,
    build_chain,
)
from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.common.rng import KeyedRng

DATA_SEED = 17
MAX_FAMILIES = 1_000_000
_SOURCE_COUNT = 4

# The hash buckets are divided 80/10/10 among training, validation and the 14 test splits.
_BUCKET_COUNT = 1400
_FIRST_VALIDATION_BUCKET = 1120
_FIRST_TEST_BUCKET = 1260
_BUCKETS_PER_TEST_SPLIT = 10


@dataclass(frozen=True)
class Split:
    """An unbounded, ordered sequence of families."""

    size: int
    """The number of families that the paper uses."""
    support: Support
    buckets: range
    """The hash buckets of its priors and records. No split with the same support shares them."""


def _build_test_splits() -> dict[str, Split]:
    """Return the test splits, then a `fresh-` draw of each. The order assigns their buckets."""
    definitions = {
        "iid": (400, TRAINING_SUPPORT),
        **{name: (160, support) for name, support in SHIFT_SUPPORTS.items()},
        "recursive": (200, replace(TRAINING_SUPPORT, relay_graphs=((build_chain(8),),))),
    }
    definitions |= {f"fresh-{name}": definition for name, definition in definitions.items()}
    splits = {}
    for index, (name, (size, support)) in enumerate(definitions.items()):
        start = _FIRST_TEST_BUCKET + index * _BUCKETS_PER_TEST_SPLIT
        splits[name] = Split(size, support, range(start, start + _BUCKETS_PER_TEST_SPLIT))
    return splits


SPLITS = {
    "train": Split(4000, TRAINING_SUPPORT, range(_FIRST_VALIDATION_BUCKET)),
    "validation": Split(400, TRAINING_SUPPORT, range(_FIRST_VALIDATION_BUCKET, _FIRST_TEST_BUCKET)),
    **_build_test_splits(),
    # No other split has their priors and records, so these two may use all the buckets.
    BEYOND_SPLIT: Split(160, BEYOND_SUPPORT, range(_BUCKET_COUNT // 2)),
    f"fresh-{BEYOND_SPLIT}": Split(160, BEYOND_SUPPORT, range(_BUCKET_COUNT // 2, _BUCKET_COUNT)),
}
"""Every split, by name."""


def get_split(name: str) -> Split:
    """Return the split called `name`. Raise `InputError` if there is none."""
    if name not in SPLITS:
        raise make_unknown_name_error("split", name, SPLITS)
    return SPLITS[name]


def draw_families(split: str, count: int | None = None, seed: int = DATA_SEED) -> list[Family]:
    """Draw the first families of a split.

    Parameters
    ----------
    split
        A key of `SPLITS`.
    count
        The number of families. By default, as many as the paper uses.
    seed
        The data seed. A seed gives the same families on every machine.

    Returns
    -------
    list of Family
        The families with the indices 0 to `count` - 1.

    Raises
    ------
    InputError
        If `split` is unknown, or `count` is not 1 to 1,000,000.

    Examples
    --------
    >>> len(draw_families("iid", 2)[0].views())
    14
    """
    default_count = get_split(split).size
    if count is None:
        count = default_count
    if not 1 <= count <= MAX_FAMILIES:
        raise InputError(f"count must be 1 to {MAX_FAMILIES:,} families, got {count}")
    return [draw_family(split, index, seed) for index in range(count)]


def draw_family(split: str, index: int, seed: int = DATA_SEED) -> Family:
    """Draw the family that `split`, `index` and `seed` determine.

    Raises
    ------
    InputError
        If `split` is unknown.
    """
    support = get_split(split).support
    # The last part of each key, and the order of the draws from each RNG, determine the data.
    calibration_rng = KeyedRng(seed, split, index, "calibration")
    evidence_rng = KeyedRng(seed, split, index, "evidence")
    domain_rng = KeyedRng(seed, split, index, "domain")
    graph_rng = KeyedRng(seed, split, index, "graph")
    surface_rng = KeyedRng(seed, split, index, "surface")

    prior, records = _draw_prior_and_records(SPLITS[split], calibration_rng)
    names = surface_rng.shuffle_items(support.names)
    template = surface_rng.choice(support.templates)
    sources = dict(zip(names[:_SOURCE_COUNT], records, strict=True))
    domain = domain_rng.choice(support.domains)
    graphs_of_one_topology = graph_rng.choice(support.relay_graphs)
    relays = graph_rng.choice(graphs_of_one_topology)

    truth = evidence_rng.draw_bernoulli(prior)
    reliabilities = {
        name: evidence_rng.beta(record.correct + 1, record.incorrect + 1)
        for name, record in sources.items()
    }

    def draw_observation(source: str) -> Observation:
        is_correct = evidence_rng.draw_bernoulli(reliabilities[source])
        return Observation(source, truth if is_correct else not truth)

    base, first, second, probe = map(draw_observation, evidence_rng.shuffle_items(list(sources)))
    same_source = draw_observation(base.source)
    irrelevant = Observation(evidence_rng.choice(list(sources)), evidence_rng.draw_bernoulli(0.5))
    matched_author = evidence_rng.choice([first, second, probe]).source
    return Family(
        id=f"{split}-{seed}-{index}",
        split=split,
        context=EvidenceContext(
            domain.question, prior, sources, domain.outcomes, domain.check, template
        ),
        truth=truth,
        base=base,
        first=first,
        second=second,
        probe=probe,
        same_source=same_source,
        irrelevant=irrelevant,
        matched_author=matched_author,
        relays=relays,
        relayer_names=tuple(names[_SOURCE_COUNT:]),
    )


@cache
def _create_bucket_cache(candidate_count: int) -> "array[int]":
    """Return a shared array for each candidate's bucket, which is -1 until it is computed."""
    return array("h", [-1]) * candidate_count


def _draw_prior_and_records(split: Split, rng: KeyedRng) -> tuple[float, list[Calibration]]:
    """Draw candidates for the prior and the records until one hashes into the split's buckets.

    A candidate is a mixed-radix integer: the prior's index, then each source's record index. Its
    hash does not depend on the seed, and every prompt shows the prior and the records. Two splits
    therefore share no prompt, even if they are drawn with different seeds.
    """
    priors = split.support.priors
    records = split.support.records
    candidate_count = len(priors) * len(records) ** _SOURCE_COUNT
    # A test family takes 140 iterations on average, so the loop avoids attribute lookups.
    uniform = rng.uniform
    first_bucket = split.buckets.start
    end_bucket = split.buckets.stop
    bucket_cache = _create_bucket_cache(candidate_count)
    while True:
        candidate = int(uniform() * candidate_count)
        bucket = bucket_cache[candidate]
        if bucket < 0:
            digest = hashlib.sha256(b"%d" % candidate).digest()
            bucket = bucket_cache[candidate] = int.from_bytes(digest[:8]) % _BUCKET_COUNT
        if first_bucket <= bucket < end_bucket:
            break
    remaining_digits, prior_index = divmod(candidate, len(priors))
    source_records = []
    for _ in range(_SOURCE_COUNT):
        remaining_digits, record_index = divmod(remaining_digits, len(records))
        source_records.append(records[record_index])
    return priors[prior_index], source_records
