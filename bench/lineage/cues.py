"""English phrases that mark a text as first-hand, second-hand or a denial."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from relayloop.bench.lineage.records import Features

_PATTERNS = {
    "first_person": r"I|we|my|our|me|us|mine|myself|ourselves",
    "perception": (
        r"saw|watched|witnessed|spotted|noticed|observed|smell(?:ed|t)|felt|tasted|found|counted"
        r"|measured|tested|checked|inspected|examined|sampled|recorded|filmed|photographed|scanned"
        r"|tried|ran|took|went|walked|drove|visited|caught|got|can see|first-?hand|in person"
    ),
    "circumstance": (
        r"just|right now|this (?:morning|afternoon|evening)|today|tonight|last night|yesterday"
        r"|ago|here|on scene|\d{1,2}:\d\d|\d{1,2} ?[ap]m"
    ),
    "attribution": (
        r"according to|per|via|says?|said|saying|told|tells?|telling|report(?:s|ed|ing)?"
        r"|claim(?:s|ed)?|alleges?|describe[sd]?|announce[sd]?|confirm(?:s|ed)?|indicates?"
        r"|state[sd]|wr(?:ote|ites)|posted|swears?|warns?|advise[sd]|denie[sd]|mention(?:s|ed)?"
        r"|agrees?|cit(?:es|ed|ing)|quot(?:es|ed|ing)|based on"
    ),
    "hearsay": (
        r"reportedly|apparently|alleged(?:ly)?|supposedly|rumou?rs?|word is|hear(?:d|ing)?"
        r"|read(?:ing)?|I gather|sources?|unverified|unconfirmed|widely|everyone|RT|fwd|breaking"
        r"|share|pass(?:ing)? (?:it |this )?on|forward(?:ed|ing)|repeat(?:s|ing)?"
        r"|relay(?:s|ed|ing)?"
    ),
    "third_party": (
        r"news|media|press|papers?|articles?|radio|TV|outlets?|summary|digest|experts?|officials?"
        r"|researchers?|witness(?:es)?|residents?|users?|people|someone|somebody|friend|neighbou?r"
        r"|colleague|multiple|several|numerous"
    ),
    "negation": (
        r"no|not|never|none|nothing|nobody|neither|without|zero|cannot|\w+n['\u2019]t|negative"
        r"|false|myth|hoax"
    ),
}
# The lookahead avoids trying each alternative at the end of a word.
_CUES = {name: re.compile(rf"\b(?=\w)(?:{pattern})\b", re.I) for name, pattern in _PATTERNS.items()}
_MAX_CACHED_TEXTS = 2**18
FIRST_HAND_CUES = ("first_person", "perception", "circumstance")
SECOND_HAND_CUES = ("attribution", "hearsay", "third_party")


def compute_cue_features(texts: Sequence[str]) -> Features:
    """Return, for each type of cue, log(1 + its count) in each text, with counts capped at 3."""
    counts = np.reshape(list(map(_count_cues, texts)), (len(texts), len(_CUES)))
    return {
        name: np.log1p(column.clip(max=3)) for name, column in zip(_CUES, counts.T, strict=True)
    }


@lru_cache(maxsize=_MAX_CACHED_TEXTS)
def _count_cues(text: str) -> tuple[int, ...]:
    """Count each type of cue. The reader and the model of parents both ask for each text."""
    return tuple(len(cue.findall(text)) for cue in _CUES.values())


def list_cues(text: str, names: Sequence[str]) -> list[str]:
    """Return the distinct phrases in `text` that are cues of the types `names`.

    >>> list_cues("According to the radio, it leaked.", SECOND_HAND_CUES)
    ['According to', 'radio']
    """
    return list(dict.fromkeys(phrase for name in names for phrase in _CUES[name].findall(text)))
