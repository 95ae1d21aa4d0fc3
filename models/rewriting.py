"""Rewrite texts with a language model or a user's function."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from relayloop.bench.prompts.render import join_normalized_lines
from relayloop.bench.scorer import Failure
from relayloop.models.language_model import CachedLanguageModel, SamplingRequest, SeededPrompt
from relayloop.models.readouts.probability import END_OF_REASONING

SEED_PARAMETER = "seed"
"""A user's function receives the seed if it has a parameter of this name."""


class Rewriter(Protocol):
    """A hashable object that rewrites a batch. Equal rewriters give equal results."""

    def rewrite_texts(self, inputs: Sequence[SeededPrompt]) -> list[str | Failure]:
        """Return a new text for each text and seed in `inputs`, or why there is none."""


@dataclass(frozen=True)
class ModelRewriter:
    """Samples the reply of `model` to `instruction` followed by the text."""

    model: CachedLanguageModel[Any]
    instruction: str
    request: SamplingRequest

    def rewrite_texts(self, inputs: Sequence[SeededPrompt]) -> list[str | Failure]:
        """Return the reply to each of `inputs`, without any reasoning and on one line."""
        # The instruction comes first, so that all prompts share it in the prefix cache.
        prompts = [
            SeededPrompt(join_normalized_lines([self.instruction, "", text]), seed)
            for text, seed in inputs
        ]
        replies = self.model.sample_replies(prompts, self.request)
        return [reply if isinstance(reply, Failure) else _extract_text(reply) for reply in replies]


@dataclass(frozen=True)
class FunctionRewriter:
    """Calls a user's `function` once for each distinct text and seed of a batch."""

    function: Callable[..., object]

    def rewrite_texts(self, inputs: Sequence[SeededPrompt]) -> list[str | Failure]:
        """Return the function's result for each of `inputs`."""
        has_seed = SEED_PARAMETER in inspect.signature(self.function).parameters
        results = {}
        for text, seed in dict.fromkeys(inputs):
            arguments = {SEED_PARAMETER: seed} if has_seed else {}
            result = self.function(text, **arguments)
            results[text, seed] = find_text_fault(result) or str(result)
        return [results[text, seed] for text, seed in inputs]


def find_text_fault(text: object) -> Failure | None:
    """Return why `text` cannot be stored as the text of a report, or None if it can."""
    if not isinstance(text, str) or not text.strip():
        return Failure(f"the text must be a non-empty string, got {text!r:.60}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return Failure(f"the text {text!r:.60} is not valid Unicode: {error.reason}")
    return None


def _extract_text(reply: str) -> str | Failure:
    text = " ".join(END_OF_REASONING.split(reply)[-1].split())
    if not text or text.startswith("<think>"):
        return Failure(
            f"the reply {reply!r:.60} has no text; for a model that reasons first, raise "
            "wording.max_tokens"
        )
    return text
