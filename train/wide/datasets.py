"""The examples of each training stage and of each measurement, by index."""

from collections.abc import Sequence

from relayloop.bench.evidence.transcript import Transcript
from relayloop.common.rng import KeyedRng
from relayloop.train.wide.vocabulary import Vocabulary
from relayloop.train.wide.worlds import Example, WideWorld

_SOURCE_COUNTS = (1, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5, 6, 8)
_SHORT_LENGTHS = (1, 2, 2, 3, 3, 4, 4)
_LENGTHS = (0, *_SHORT_LENGTHS, *_SHORT_LENGTHS, 5, 5, 6, 6, 7, 8, 8, 10, 10, 12)
_LONG_SIZES = ((2, 16), (4, 16), (8, 16), (16, 16), (12, 12), (12, 20), (6, 24), (3, 32))
"""The numbers of sources and of reports in a long batch."""
_LONG_BATCH_PROBABILITY = 1 / 16
_HARD_SIZES = (
    *((1, 2), (2, 3), (3, 4), (1, 6), (1, 10), (2, 10), (4, 8), (4, 12)),
    *((12, 6), (16, 8), (8, 10), (1, 16), (4, 16), (16, 16), (3, 24), (8, 32)),
)
_HARD_BATCH_LINES = 12
"""A hard batch whose transcripts have more sources and reports than this has fewer transcripts."""

_HISTORY_LENGTHS = (1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 8, 12)
_RELAY_COUNTS = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 10, 12, 16, 24, 36)

_RANGE_SOURCE_COUNTS = (1, 1, 2, 3, 4, 4, 4, 5, 6, 8, 12, 16)
_RANGE_LENGTHS = (0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 10, 12, 16, 24)


class WideDataset:
    """One split of the wide distribution. An example depends only on the arguments that name it.

    Parameters
    ----------
    token_texts
        The text of each token of the base model, from which the words come.
    split
        `train`, or any other name for worlds in held-back words, names and phrases.
    seed
        The data seed.
    """

    def __init__(self, token_texts: Sequence[str], split: str, seed: int) -> None:
        self._vocabulary = Vocabulary(token_texts, is_training=split == "train")
        self._key = (seed, "wide", split)

    def draw_batch_size(self, index: int, is_short: bool = False) -> tuple[int, int]:
        """Return the numbers of sources and of reports in the relay-free batch `index`."""
        rng = KeyedRng(*self._key, "size", index)
        if is_short:
            return rng.choice(_SOURCE_COUNTS), rng.choice(_SHORT_LENGTHS)
        if rng.draw_bernoulli(_LONG_BATCH_PROBABILITY):
            return rng.choice(_LONG_SIZES)
        return rng.choice(_SOURCE_COUNTS), rng.choice(_LENGTHS)

    def draw_relay_free_batch(
        self, index: int, example_count: int, is_short: bool = False
    ) -> list[Example]:
        """Return transcripts of equal size, in which no report cites or repeats another."""
        source_count, report_count = self.draw_batch_size(index, is_short)
        examples = []
        for number in range(example_count):
            rng = KeyedRng(*self._key, "relay-free", index, number)
            world = WideWorld(
                rng, self._vocabulary, source_count, report_count, (0, 0, 0, 0, 0.5, 1, 1)
            )
            examples.append(world.build_example(world.draw_observations()))
        return examples

    def draw_hard_batch(self, index: int, max_example_count: int) -> list[Example]:
        """Return relay-free transcripts that are longer, and have more words to confuse."""
        sizes = KeyedRng(*self._key, "hard size", index).choice(_HARD_SIZES)
        example_count = -(-max_example_count * _HARD_BATCH_LINES // sum(sizes))
        examples = []
        for number in range(min(example_count, max_example_count)):
            rng = KeyedRng(*self._key, "hard", index, number)
            world = WideWorld(rng, self._vocabulary, *sizes, (0, 0, 0, 0, 0, 1), is_hard=True)
            examples.append(world.build_example(world.draw_observations()))
        return examples

    def draw_family(self, index: int) -> dict[str, Example]:
        """Return the views of the family `index`, by name."""
        rng = KeyedRng(*self._key, "family", index)
        sizes = rng.choice(_SOURCE_COUNTS), rng.choice(_HISTORY_LENGTHS)
        world = WideWorld(rng, self._vocabulary, *sizes, rewording_rates=(0, 0, 0.5, 1))
        return world.draw_family(rng.choice(_RELAY_COUNTS))

    def draw_transcript(
        self,
        index: int,
        source_count: int,
        counts: tuple[int, int],
        rewording_rate: float = 0,
        is_hard: bool = False,
    ) -> Transcript:
        """Return a transcript whose `counts` are its numbers of observations and of relays."""
        observation_count, relay_count = counts
        rng = KeyedRng(*self._key, "transcript", index)
        world = WideWorld(
            rng, self._vocabulary, source_count, observation_count, [rewording_rate], is_hard
        )
        reports = world.draw_observations()
        if reports and relay_count:
            reports = world.insert_relays(reports, relay_count)
        return world.build_example(reports).transcript

    def draw_range_transcript(self, index: int) -> Transcript:
        """Return a transcript of any size, for measuring an adapter's ranges.

        None is in free wording, since accuracy on our phrases says little about a user's.
        """
        rng = KeyedRng(*self._key, "range", index)
        relay_count = rng.choice(_RELAY_COUNTS) if rng.draw_bernoulli(0.5) else 0
        counts = rng.choice(_RANGE_LENGTHS), relay_count
        is_hard = rng.draw_bernoulli(0.1)
        return self.draw_transcript(index, rng.choice(_RANGE_SOURCE_COUNTS), counts, 0, is_hard)
