"""Quote the words that support a proposal."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from relayloop.bench.lineage.cues import FIRST_HAND_CUES, SECOND_HAND_CUES, list_cues
from relayloop.bench.lineage.records import Kind, Post
from relayloop.bench.lineage.references import Reference
from relayloop.bench.lineage.terms import list_stems, split_words

_MIN_PHRASE_WORDS = 3
_MAX_PHRASE_WORDS = 12
_MAX_COMPARED_WORDS = 500
_MAX_QUOTES = 5
_REFERENCE_VERBS = {
    "link": "links to",
    "shared_link": "has the same link",
    "name": "names",
    "partial_name": "names",
}


def describe_link(post: Post, parent: Post, reference: Reference | None) -> str:
    """Return the attribution, the longest phrase or the words that tie `post` to `parent`."""
    if reference:
        return (
            f"{parent.id}: {_REFERENCE_VERBS[reference.type]} {_quote_phrases([reference.words])}"
        )
    words = split_words(post.text)[:_MAX_COMPARED_WORDS]
    parent_words = split_words(parent.text)[:_MAX_COMPARED_WORDS]
    match = SequenceMatcher(None, words, parent_words, autojunk=False).find_longest_match()
    if match.size >= _MIN_PHRASE_WORDS:
        phrase = " ".join(words[match.a : match.a + min(match.size, _MAX_PHRASE_WORDS)])
        return f"{parent.id}: reuses {_quote_phrases([phrase])}"
    if shared_words := _list_shared_words(post.text, parent.text):
        return f"{parent.id}: shares {_quote_phrases(shared_words)}"
    return f"{parent.id}: no shared words"


def describe_reading(
    post: Post, kind: Kind, question: str | None, stance: bool | None
) -> dict[str, str]:
    """Return the words of `post` that bear on its `kind`, relevance and `stance`, where it has any.

    A neural reader weighs the whole text, so these words need not be all that decided it.
    """
    evidence = {}
    if kind != "irrelevant":
        cue_names = FIRST_HAND_CUES if kind == "observation" else SECOND_HAND_CUES
        evidence["kind"] = _quote_phrases(list_cues(post.text, cue_names))
    if question is not None:
        topic_words = _quote_phrases(_list_shared_words(post.text, question))
        if kind == "irrelevant":
            evidence["relevant"] = (
                f"only {topic_words}" if topic_words else "no word of the question"
            )
        else:
            evidence["relevant"] = topic_words
            evidence["stance"] = _quote_phrases(_list_stance_phrases(post.text, question, stance))
    return {name: words for name, words in evidence.items() if words}


def _list_stance_phrases(text: str, question: str, stance: bool | None) -> list[str]:
    """Return a denial if `stance` is NO, and else the words around the first of `question`."""
    words = text.split()
    if stance is False:
        for index, word in enumerate(words):
            if list_cues(word, ["negation"]):
                return [" ".join(words[index : index + 4])]
    topic_words = set(_list_shared_words(text, question))
    matches = (index for index, word in enumerate(words) if topic_words & set(split_words(word)))
    start = max(0, next(matches, 0) - 2)
    return [" ".join(words[start : start + 8])]


def _list_shared_words(text: str, other_text: str) -> list[str]:
    other_stems = set(list_stems(split_words(other_text)))
    words = dict.fromkeys(split_words(text))
    return [word for word in words if other_stems.intersection(list_stems([word]))]


def _quote_phrases(phrases: Iterable[str]) -> str:
    return ", ".join(f"'{phrase}'" for phrase in list(phrases)[:_MAX_QUOTES])
