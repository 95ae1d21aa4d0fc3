"""Detect a server that drops part of a prompt to fit its context, as Ollama does."""

from threading import Lock

from relayloop.models.served.client import ChatClient, RequestFields
from relayloop.models.served.completion import Completion, Usage

_PADDING_WORD = " information"  # one token in common vocabularies
_MIN_PADDING_TOKENS = 8
_MIN_COUNTED_SHARE = 0.9  # of the padding, since its edges may merge with other tokens
_MIN_CONTEXT_TOKENS = 128
_PROBE_GROWTH_FACTOR = 1.4


class TruncationDetector:
    """Infers truncation from the token counts that a server reports.

    A server that truncates reports the count that it kept, which is at least half of its context.
    So a count is suspect only if no count of twice its size has been seen. A suspect prompt is
    sent again with padding, and was truncated if its count does not grow.

    Parameters
    ----------
    client
        The server's client.
    fields
        The fields of a request for one token.
    """

    def __init__(self, client: ChatClient, fields: RequestFields) -> None:
        self._client = client
        self._fields = fields
        self._lock = Lock()
        self._min_context_length = _MIN_CONTEXT_TOKENS
        self._next_probe_length = 0.0
        self._rejects_long_prompts = False

    def is_truncated(self, prompt: str, usage: Usage | None) -> bool:
        """Return whether `prompt` and its reply, which have `usage`, exceeded the context."""
        if usage is None or not usage.prompt_tokens:
            return False
        reply_length = usage.completion_tokens or 0
        total_length = usage.prompt_tokens + reply_length
        required_length = max(2 * usage.prompt_tokens + 1, total_length)
        if total_length < _MIN_CONTEXT_TOKENS:
            return False
        with self._lock:
            if not self._is_proven(required_length) and total_length > self._next_probe_length:
                # One long probe clears all prompts up to 1.5 times this length.
                self._next_probe_length = _PROBE_GROWTH_FACTOR * total_length
                self._count_padded_tokens(prompt, 2 * total_length)
            if self._is_proven(required_length):
                return False
            padding_length = max(reply_length, _MIN_PADDING_TOKENS)
            padded_count = self._count_padded_tokens(prompt, padding_length)
        if padded_count is None:
            return False
        return padded_count - usage.prompt_tokens < int(_MIN_COUNTED_SHARE * padding_length)

    def _is_proven(self, context_length: int) -> bool:
        return self._rejects_long_prompts or context_length <= self._min_context_length

    def _count_padded_tokens(self, prompt: str, padding_length: int) -> int | None:
        """Return the server's count for the padded `prompt`, or None if it reports none."""
        padded_prompt = prompt + _PADDING_WORD * padding_length
        completion = self._client.request_completion(padded_prompt, self._fields)
        if not isinstance(completion, Completion):
            self._rejects_long_prompts = True
            return None
        count = completion.usage.prompt_tokens if completion.usage else None
        self._min_context_length = max(self._min_context_length, count or 0)
        return count
