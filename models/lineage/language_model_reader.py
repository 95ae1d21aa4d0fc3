"""Read posts by asking a local or served language model three questions about each."""

import json
import warnings
from collections.abc import Sequence

import numpy as np

from relayloop.bench.lineage.records import FloatArray, Post, Readings
from relayloop.bench.scorer import check_scores
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.models.readouts.probability import convert_to_score
from relayloop.models.readouts.readout import Readout

_FIRST_HAND = (
    "Does the author report something that they themselves saw, did or measured, as opposed to "
    "passing on or reacting to what others said?"
)
_RELEVANT = "Does the post bear on the following question, either way? {}"
_STANCE = "If the post is right, what is the answer to the following question? {}"
_LABEL_INSTRUCTION = "Reply with only {} or {}."
_NUMBER_INSTRUCTION = "Reply with only the probability of YES, as a number from 0 to 1."
_PROBE_QUESTION = "Is the road flooded?"
_PROBE_POSTS = (
    Post("1", "Ava", "I am standing on the road, and the water is up to my knees."),
    Post("2", "Ben", "According to the radio, the road is dry and was never flooded."),
    Post("3", "Cleo", "My cat turned seven today."),
)


class LanguageModelReader:
    """A `PostReader` over the model of `readout`. Its log odds are used without calibration."""

    def __init__(self, readout: Readout, progress: ProgressCallback = ignore_progress) -> None:
        self._readout = readout
        self._progress = progress

    def read_posts(self, posts: Sequence[Post], question: str | None) -> Readings:
        """Return the model's readings. Raise `InputError` if a reply is unusable."""
        queries = [_FIRST_HAND]
        if question is not None:
            queries += [_RELEVANT.format(question), _STANCE.format(question)]
        # The post comes first, so that its queries share a prefix. JSON keeps it on one line.
        prompts = [
            f"A post by {_quote_text(post.author)}: {_quote_text(post.text)}\n\nQuestion: {query}"
            for post in posts
            for query in queries
        ]
        return Readings(*self._score_prompts(prompts).reshape(len(posts), len(queries)).T)

    def check_readings(self) -> None:
        """Warn if the model misreads three plain posts, as one that always agrees does."""
        readings = self.read_posts(_PROBE_POSTS, _PROBE_QUESTION)
        assert readings.relevant is not None
        assert readings.stance is not None
        pairs = {
            "first-hand from second-hand": readings.first_hand[:2],
            "relevant from irrelevant": readings.relevant[1:],
            "for from against": readings.stance[:2],
        }
        if failures := [name for name, (yes, no) in pairs.items() if not yes > 0 > no]:
            warnings.warn(
                f"on three test posts, the model cannot tell {', or '.join(failures)}, so its "
                "proposals are unreliable; choose a stronger model, or omit --model",
                stacklevel=2,
            )

    def _score_prompts(self, prompts: Sequence[str]) -> FloatArray:
        model = self._readout.model
        if self._readout.uses_answer_labels:
            instruction = _LABEL_INSTRUCTION.format(*model.labels)
            prompts = [f"{prompt}\n{instruction}" for prompt in prompts]
            scores = model.score_labels(prompts, model.labels, self._progress)
        else:
            prompts = [f"{prompt}\n{_NUMBER_INSTRUCTION}" for prompt in prompts]
            max_tokens = self._readout.max_tokens or model.choose_reply_token_limit()
            replies = model.generate_replies(prompts, max_tokens)
            scores = [convert_to_score(reply, self._readout.certainty) for reply in replies]
        return np.array([score.log_odds for score in check_scores(scores)])


def _quote_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
