"""A user's pipeline: a function from a question and a list of documents to an answer."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from relayloop.bench.scorer import Failure, Score
from relayloop.common import plugins
from relayloop.common.errors import InputError
from relayloop.models.readouts.probability import convert_to_score

PipelineFunction = Callable[[str, list[str]], object]
"""It returns the probability of YES, a bool, text that states either, or None to abstain."""

_LEADING_ANSWER = re.compile(r"\W*(?:answer\W+)?(yes|no)[*\"' ]*(?:[.,!\n]|$)", re.I)


@dataclass(frozen=True)
class Pipeline:
    """A function, or its `module:name`. Only the latter can be sent to a worker process."""

    source: PipelineFunction | str

    @property
    def label(self) -> str:
        """A short name for directories and titles."""
        if isinstance(self.source, str):
            return self.source.rpartition(":")[2]
        return re.sub(r"\W", "", getattr(self.source, "__name__", "pipeline"))

    def compute_digests(self) -> list[str | None]:
        """Return values that identify the function, and change with its code."""
        if not isinstance(self.source, str):
            return [plugins.compute_function_digest(self.source)]
        source_digest = plugins.compute_source_digest(self.source)
        return [self.label, source_digest, plugins.compute_module_digest(self.source)]

    def check_signature(self) -> None:
        """Raise `InputError` unless it is a synchronous function of two positional arguments."""
        function = self._load_function()
        if inspect.iscoroutinefunction(function):
            raise InputError(
                f"the pipeline {self.label!r} is async; pass a function that calls it with "
                "asyncio.run"
            )
        try:
            inspect.signature(function).bind("", [])
        except TypeError as error:
            raise InputError(
                f"the pipeline {self.label!r} must take (question, documents): {error}"
            ) from None

    def score_documents(self, question: str, documents: list[str]) -> Score:
        """Call the function. The score has an error if it abstains or its text states no answer.

        Raises
        ------
        InputError
            If the function raises, or returns another type or a number outside 0 to 1.
        """
        try:
            reply = self._function(question, documents)
        except Exception as error:  # user code may raise any type
            raise InputError(
                f"the pipeline {self.label!r} raised {type(error).__name__}: {error}"
            ) from error
        if reply is None:
            return Score.from_failure(Failure("the pipeline returned None"))
        if isinstance(reply, str):
            return _parse_text_reply(reply)
        score = convert_to_score(
            float(reply) if isinstance(reply, bool | np.bool_) else reply, None
        )
        if score.error:  # omitting such numbers, which may be log odds, would bias the rest
            raise InputError(
                f"the pipeline {self.label!r} returned {reply!r:.80}; return the probability of "
                "YES from 0 to 1, a bool, or text"
            )
        return score

    @cached_property
    def _function(self) -> PipelineFunction:
        """Not used before the pipeline is pickled, since a loaded plug-in cannot be."""
        return self._load_function()

    def _load_function(self) -> PipelineFunction:
        if isinstance(self.source, str):
            return plugins.load_factory("pipeline", self.source, {})
        return self.source


def _parse_text_reply(reply: str) -> Score:
    """Read a probability as the `stated` readout does, or else a leading yes or no."""
    score = convert_to_score(reply, None)
    if score.error and (match := _LEADING_ANSWER.match(reply)):
        return convert_to_score(float(match[1].lower() == "yes"), None)
    return score
