"""Split texts into terms, and index which post has which term."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse

from relayloop.bench.lineage.records import FloatArray, IndexArray

URL = re.compile(r"(?:https?://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)\]']", re.IGNORECASE)
WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_FUNCTION_WORD_TEXT = """
a about after all also am an and any are as at be because been before being but by can could d did
do does for from had has have he her here him his how i if in into is it its just ll m me my no not
now of off on one or our out over re s she so some t than that the their them then there these they
this those to too up us ve was we were what when where which while who will with would you your
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORD_TEXT.split())
_STEM_LENGTH = 5
_PAIRS_PER_BATCH = 100_000


def split_words(text: str) -> list[str]:
    """Return the case-folded words and numbers of `text`, without its links.

    >>> split_words("It cost $6,000! https://example.org/a")
    ['it', 'cost', '6000']
    """
    text = unicodedata.normalize("NFKC", URL.sub(" ", text)).casefold()
    return [word.replace(",", "") for word in WORD.findall(text)]


def list_stems(words: Iterable[str]) -> list[str]:
    """Return the numbers and the first five letters of the content words among `words`.

    >>> list_stems(["the", "leaked", "chemicals", "450000"])
    ['leake', 'chemi', '450000']
    """
    return [
        word if word[0].isdigit() else word[:_STEM_LENGTH]
        for word in words
        if word not in FUNCTION_WORDS
    ]


def list_ngrams(words: Sequence[str], length: int) -> list[str]:
    """Return each sequence of `length` consecutive `words`, joined by spaces."""
    return [" ".join(words[start : start + length]) for start in range(len(words) - length + 1)]


@dataclass(frozen=True)
class TermIndex:
    """Two sparse matrices with a row for each post and a column for each term."""

    presence: sparse.csr_array
    """1 where the post has the term."""
    rarity: sparse.csr_array
    """Where the post has the term, its inverse document frequency among the earlier posts."""

    @classmethod
    def from_terms(cls, terms_by_post: Iterable[Iterable[Hashable]]) -> "TermIndex":
        """Index the terms of each post, in the order of the posts."""
        column_by_term: dict[Hashable, int] = defaultdict(count().__next__)
        columns = array("i")
        offsets = array("i", [0])
        for terms in terms_by_post:
            columns.extend(sorted({column_by_term[term] for term in terms}))
            offsets.append(len(columns))
        presence = sparse.csr_array(
            (np.ones(len(columns), np.float32), np.array(columns), np.array(offsets)),
            shape=(len(offsets) - 1, len(column_by_term)),
        )
        rarity = presence.tocsc()
        earlier_counts = np.maximum(_rank_within_columns(rarity), 1)
        rarity.data = np.log1p((rarity.indices + 1) / earlier_counts).astype(np.float32)
        return cls(presence, rarity.tocsr())

    def get_postings(self, max_length: int) -> sparse.csr_array:
        """Return the transpose of `presence`, with only the first `max_length` posts of a term."""
        postings = self.presence.tocsc()
        postings.data[_rank_within_columns(postings) >= max_length] = 0
        postings.eliminate_zeros()
        return postings.T

    def sum_shared(
        self, children: IndexArray, parents: IndexArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return, for each pair of posts, the count and the summed rarity of the shared terms."""
        counts = np.zeros(len(children))
        rarities = np.zeros(len(children))
        for start in range(0, len(children), _PAIRS_PER_BATCH):
            batch = slice(start, start + _PAIRS_PER_BATCH)
            shared = self.rarity[children[batch]].multiply(self.presence[parents[batch]]).tocsr()
            counts[batch] = np.diff(shared.indptr)
            rarities[batch] = shared.sum(axis=1)
        return counts, rarities


def _rank_within_columns(matrix: sparse.csc_array) -> IndexArray:
    """Return, for each stored entry of `matrix`, the number of entries above it in its column."""
    return np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], np.diff(matrix.indptr))
