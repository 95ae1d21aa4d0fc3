"""Find where a post names an earlier post's author, or links to it."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from relayloop.bench.lineage.records import Post
from relayloop.bench.lineage.terms import FUNCTION_WORDS, URL, split_words

ReferenceType = Literal["link", "shared_link", "name", "partial_name"]

_MAX_NAME_WORDS = 4
_MIN_NAME_LENGTH = 3
_MAX_POSTS_PER_NAME = 3
_URL_DECORATION = re.compile(r"^(?:https?://)?(?:www\.)?|#.*|[?&]utm_[^&#]*", re.IGNORECASE)


class Reference(NamedTuple):
    """An explicit pointer from one post to an earlier one."""

    type: ReferenceType
    words: str


def find_references(
    posts: Sequence[Post], words_by_post: Sequence[Sequence[str]], question: str | None
) -> dict[tuple[int, int], Reference]:
    """Return the strongest reference for each pair of a post's index and an earlier post's index.

    A part of a name, such as "Herald", counts only if neither `question` nor any text used it
    before its owner first posted. That excludes "Alder" in "Radio Alder" when it is the topic.
    """
    references: dict[tuple[int, int], Reference] = {}
    used_words = set(split_words(question or "")) | FUNCTION_WORDS
    targets: dict[tuple[ReferenceType, str], deque[int]] = defaultdict(
        lambda: deque(maxlen=_MAX_POSTS_PER_NAME)
    )
    keys_by_author: dict[str, list[tuple[ReferenceType, str]]] = {}
    first_name_words: set[str] = set()
    for index, (post, words) in enumerate(zip(posts, words_by_post, strict=True)):
        if post.author not in keys_by_author:
            keys_by_author[post.author] = _list_name_keys(post.author, used_words)
            first_name_words.update(split_words(post.author)[:1])
        used_words.update(words)
        for key in _iter_mentioned_keys(post.text, words, first_name_words):
            for target in targets.get(key, ()):
                if key[0] == "link" or posts[target].author != post.author:
                    references.setdefault((index, target), Reference(*key))
        for key in keys_by_author[post.author]:
            targets[key].append(index)
        if post.url:
            targets["link", _normalize_url(post.url)].append(index)
        for url in _list_urls(post.text):
            if not targets["shared_link", url]:
                targets["shared_link", url].append(index)
    return references


def _list_name_keys(author: str, used_words: set[str]) -> list[tuple[ReferenceType, str]]:
    words = split_words(author)
    name = " ".join(words)
    keys: list[tuple[ReferenceType, str]] = []
    if len(name) >= _MIN_NAME_LENGTH and not FUNCTION_WORDS.issuperset(words):
        keys.append(("name", name))
    for word in dict.fromkeys(words):
        if len(word) >= _MIN_NAME_LENGTH and word not in used_words:
            keys.append(("partial_name", word))
    return keys


def _iter_mentioned_keys(
    text: str, words: Sequence[str], first_name_words: set[str]
) -> Iterator[tuple[ReferenceType, str]]:
    """Yield everything in `text` that could be a reference, the strongest types first."""
    urls = _list_urls(text)
    yield from (("link", url) for url in urls)
    starts = [index for index, word in enumerate(words) if word in first_name_words]
    for length in range(_MAX_NAME_WORDS, 0, -1):
        for start in starts:
            if start + length <= len(words):
                yield "name", " ".join(words[start : start + length])
    yield from (("shared_link", url) for url in urls)
    yield from (("partial_name", word) for word in words)


def _list_urls(text: str) -> list[str]:
    return list(map(_normalize_url, URL.findall(text)))


def _normalize_url(url: str) -> str:
    """Return `url` without its scheme, "www.", fragment, tracking parameters and final slash.

    >>> _normalize_url("https://www.example.org/a/?utm_source=x#top")
    'example.org/a'
    """
    return _URL_DECORATION.sub("", url).rstrip("/")
