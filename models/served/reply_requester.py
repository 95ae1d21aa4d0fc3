"""Request generated replies, from models that reason and from those that do not."""

from relayloop.bench.prompts.templates import LABELS
from relayloop.bench.scorer import Failure
from relayloop.models.language_model import SamplingRequest
from relayloop.models.readouts.stated import StatedReadout
from relayloop.models.served.client import ChatClient, RequestFields, RequestRejection
from relayloop.models.served.requester import TOKEN_LIMIT_FIELDS, Requester

_GREEDY_FIELDS = {"temperature": 0}
_SAMPLING_PROBE_PROMPT = "Reply with only the word OK."


class ReplyRequester(Requester):
    """Requests replies of at most `max_tokens` tokens, with the fields that the server accepts.

    Replies are greedy, except those of a reasoning model: hosted ones refuse a temperature, and
    open ones can repeat themselves without end at 0.
    """

    def __init__(self, client: ChatClient, max_tokens: int) -> None:
        probe_prompt = StatedReadout.build_probe_prompts(LABELS[0])[0]
        limits = [{name: max_tokens} for name in TOKEN_LIMIT_FIELDS]
        # With no limit, the server applies its own, which is lower if it rejected `max_tokens`.
        candidates = [*(limit | _GREEDY_FIELDS for limit in limits), *limits, _GREEDY_FIELDS, {}]
        fields, completion = client.negotiate_fields(probe_prompt, candidates)
        if completion.has_reasoning:
            fields = _remove_fields(fields, *_GREEDY_FIELDS)
        super().__init__(client, probe_prompt, fields)

    def fetch_reply(self, prompt: str) -> str | Failure:
        """Return the model's complete reply to `prompt`, or why there is none."""
        completion = self._request_completion(prompt, self.fields)
        unlimited_fields = _remove_fields(self.fields, *TOKEN_LIMIT_FIELDS)
        if isinstance(completion, RequestRejection) and unlimited_fields != self.fields:
            # vLLM rejects a limit that exceeds the context that the prompt leaves.
            completion = self._request_completion(prompt, unlimited_fields)
        if isinstance(completion, Failure):
            return completion
        if completion.reached_token_limit:
            return Failure.from_truncated_reply(completion.text)
        return completion.text


class SamplingRequester(Requester):
    """Requests sampled replies, with those fields of `request` that the server accepts."""

    def __init__(self, client: ChatClient, request: SamplingRequest) -> None:
        candidates = [
            {name: request.max_tokens} | temperature | seed
            for seed in ({"seed": 0}, {})
            for temperature in ({"temperature": request.temperature}, {})
            for name in TOKEN_LIMIT_FIELDS
        ]
        fields, _ = client.negotiate_fields(_SAMPLING_PROBE_PROMPT, candidates)
        super().__init__(client, _SAMPLING_PROBE_PROMPT, fields)

    def fetch_reply(self, prompt: str, seed: int) -> str | Failure:
        """Return the model's reply to `prompt`, which the token limit may have cut."""
        fields = {**self.fields, "seed": seed} if "seed" in self.fields else self.fields
        completion = self._request_completion(prompt, fields)
        if isinstance(completion, Failure):
            return completion
        # A failure is not cached, and an empty reply must not be.
        return completion.text or Failure(
            f"the reply is empty, with finish_reason {completion.finish_reason!r}; for a model "
            "that reasons first, raise wording.max_tokens"
        )


def _remove_fields(fields: RequestFields, *names: str) -> RequestFields:
    return {name: value for name, value in fields.items() if name not in names}
