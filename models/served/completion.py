"""The fields that relayloop reads from a chat completion, and the faults that one can hide."""

from collections import defaultdict
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

_MISSING_LOGPROB = -9999  # servers send this value or null for a log-probability that they lack
_MAX_LOGPROB = 1e-3  # allows for rounding above 0
_STOP_REASONS = {None, "", "stop", "eos", "eos_token", "end_turn", "stop_sequence"}
_LENGTH_REASONS = {"length", "max_tokens", "model_length"}
_WITHHELD_REASONS = {"content_filter", "refusal", "tool_calls"}


class _TopLogprob(BaseModel):
    token: str
    logprob: float | None = Field(strict=True)


class _TokenLogprobs(BaseModel):
    top_logprobs: list[_TopLogprob] | None = None


class _ChoiceLogprobs(BaseModel):
    content: list[_TokenLogprobs] | None = None


class _Message(BaseModel):
    content: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Choice(BaseModel):
    message: _Message = _Message()
    logprobs: _ChoiceLogprobs | None = None
    finish_reason: str | None = None
    error: Any = None


class _CompletionTokenDetails(BaseModel):
    reasoning_tokens: int | None = None


class Usage(BaseModel):
    """The token counts that a server reports."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: _CompletionTokenDetails | None = None


class Completion(BaseModel):
    """A chat completion. Only its first choice is read."""

    choices: list[_Choice] = Field(min_length=1)
    usage: Usage | None = None
    error: Any = None

    @property
    def text(self) -> str:
        """The reply, without any reasoning that the server separated from it."""
        return self.choices[0].message.content or ""

    @property
    def finish_reason(self) -> str | None:
        """Why generation ended, in lower case and without the detail that Gemini appends."""
        reason = self.choices[0].finish_reason
        return reason and reason.lower().partition(":")[0]

    @property
    def reached_token_limit(self) -> bool:
        """Whether the token limit or the context ended the reply."""
        return self.finish_reason in _LENGTH_REASONS

    @property
    def is_withheld(self) -> bool:
        """Whether the provider replaced or cut the reply, as it would on another attempt."""
        return self.finish_reason in _WITHHELD_REASONS

    @property
    def has_reasoning(self) -> bool:
        """Whether the model reasoned before its reply."""
        message = self.choices[0].message
        details = self.usage.completion_tokens_details if self.usage else None
        if details and details.reasoning_tokens:
            return True
        return bool(message.reasoning or message.reasoning_content) or "</think>" in self.text

    def get_top_logprobs(self) -> dict[str, float]:
        """Return the valid log-probabilities at the reply's first position, by the token's text.

        The probabilities of tokens that have the same text are added.
        """
        logprobs = self.choices[0].logprobs
        if not logprobs or not logprobs.content:
            return {}
        values_by_text = defaultdict(list)
        for entry in logprobs.content[0].top_logprobs or []:
            if entry.logprob is not None and _MISSING_LOGPROB < entry.logprob <= _MAX_LOGPROB:
                values_by_text[entry.token].append(entry.logprob)
        return {
            text: float(np.logaddexp.reduce(sorted(values)))
            for text, values in values_by_text.items()
        }


def find_completion_fault(body: bytes) -> str | None:
    """Return why the `body` of a successful response is not the model's reply, or None if it is.

    Providers report an error that occurs after generation has started with HTTP status 200.
    """
    try:
        completion = Completion.model_validate_json(body)
    except ValidationError:
        return f"not a chat completion: {body.decode(errors='replace')}"
    if error := completion.error or completion.choices[0].error:
        return f"with the error {error}"
    if completion.finish_reason not in _STOP_REASONS | _LENGTH_REASONS | _WITHHELD_REASONS:
        return f"finish_reason is {completion.finish_reason!r}"
    return None
