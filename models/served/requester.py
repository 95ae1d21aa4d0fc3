"""The base of the two types of request that a served model sends."""

from relayloop.bench.scorer import Failure
from relayloop.models.served.client import ChatClient, RequestFields, RequestRejection
from relayloop.models.served.completion import Completion
from relayloop.models.served.truncation import TruncationDetector

TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
"""In order of preference: Ollama ignores the second, and OpenAI's reasoning models require it."""


class Requester:
    """Sends prompts with `fields`, which the server has accepted for `probe_prompt`."""

    def __init__(self, client: ChatClient, probe_prompt: str, fields: RequestFields) -> None:
        self.fields = fields
        self._client = client
        self._probe_prompt = probe_prompt
        limit_field = next((name for name in TOKEN_LIMIT_FIELDS if name in fields), "max_tokens")
        self._truncation_detector = TruncationDetector(client, {limit_field: 1})

    def _request_completion(self, prompt: str, fields: RequestFields) -> Completion | Failure:
        """Return the model's reply to the whole of `prompt`, or why there is none.

        Raises
        ------
        ServerConfigurationError
            If the server also rejects the probe, so that `prompt` is not the cause.
        """
        completion = self._client.request_completion(prompt, fields)
        if isinstance(completion, RequestRejection):
            self._client.negotiate_fields(self._probe_prompt, [self.fields])
            return completion
        if completion.is_withheld:
            reason = completion.finish_reason
            return Failure(f"the provider withheld the reply: finish_reason is {reason!r}")
        if self._truncation_detector.is_truncated(prompt, completion.usage):
            return Failure(
                f"the server truncated a prompt of {len(prompt):,} characters to fit its context; "
                "give it a longer context (for Ollama, set OLLAMA_CONTEXT_LENGTH)",
                is_server_fault=True,
            )
        return completion
