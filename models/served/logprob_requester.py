"""Request the log-probabilities of the labels at the first position of a reply."""

import math
from itertools import product

from relayloop.bench.prompts.templates import LABELS
from relayloop.bench.scorer import Failure
from relayloop.models.next_token import NextTokenSummary
from relayloop.models.readouts.answer import AnswerReadout
from relayloop.models.served.client import ChatClient, RequestFields, RequestRejection
from relayloop.models.served.completion import Completion
from relayloop.models.served.requester import TOKEN_LIMIT_FIELDS, Requester

STATED_READOUT_ADVICE = (
    'for a model that reasons or has no log-probabilities, use readout = "stated"'
)

Logprobs = dict[str, float]

_CANDIDATE_COUNTS = (20, 5)  # OpenAI's limit of `top_logprobs`, and that of Azure and DashScope
_EXTENDED_CANDIDATE_COUNT = 1000  # llama.cpp accepts this one
# Some servers apply these before they report log-probabilities, so both must be neutral.
_SAMPLING_FIELDS = {"temperature": 1, "top_p": 1, "logprobs": True}
_NO_TEMPLATE_THINKING: RequestFields = {"chat_template_kwargs": {"enable_thinking": False}}
_NO_REASONING_EFFORT: RequestFields = {"reasoning_effort": "none"}
_MAX_REPEAT_DIFFERENCE = 1.0  # between two log-probabilities of one token after one prompt


class LogprobRequester(Requester):
    """Requests one token, with the fields that the server accepts and with thinking turned off."""

    def __init__(self, client: ChatClient) -> None:
        probe_prompt = AnswerReadout.build_probe_prompts(LABELS[-1])[0]
        candidates = [
            {limit_field: 1, "top_logprobs": count, **_SAMPLING_FIELDS, **reasoning_fields}
            for reasoning_fields, limit_field, count in product(
                [{}, _NO_REASONING_EFFORT], TOKEN_LIMIT_FIELDS, _CANDIDATE_COUNTS
            )
        ]
        fields, completion = client.negotiate_fields(
            probe_prompt, candidates, f"; {STATED_READOUT_ADVICE}"
        )
        fields = _disable_thinking(client, probe_prompt, fields, completion)
        super().__init__(client, probe_prompt, fields)
        self._token_ids: dict[str, int | None] = {}
        self._accepts_token_ids = True
        self._accepts_extended_count = True

    def fetch_logprobs(self, prompt: str, labels: tuple[str, str]) -> Logprobs | Failure:
        """Return the top log-probabilities after `prompt`, with those of `labels` if possible."""
        completion = self._request_completion(prompt, self.fields)
        if isinstance(completion, Failure):
            return completion
        logprobs = completion.get_top_logprobs()
        if not logprobs:
            message = f"the server returned no log-probabilities; {STATED_READOUT_ADVICE}"
            return Failure(message, is_server_fault=True)
        if self._accepts_token_ids and not logprobs.keys() >= set(labels):
            logprobs |= self._fetch_by_token_id(prompt, labels, logprobs)
        if self._accepts_extended_count and not logprobs.keys() >= set(labels):
            logprobs |= self._fetch_extended_candidates(prompt)
        return logprobs

    def _fetch_by_token_id(
        self, prompt: str, labels: tuple[str, str], known_logprobs: Logprobs
    ) -> Logprobs:
        """Return the log-probabilities of both `labels` by vLLM's `logprob_token_ids`, or none."""
        for label in labels:
            if label not in self._token_ids:
                self._token_ids[label] = self._client.fetch_token_id(label)
        token_ids = [self._token_ids[label] for label in labels]
        if None in token_ids:
            return {}
        # Ids in the reply tell a label from a sampled token that has the same text.
        fields = {"logprob_token_ids": token_ids, "return_tokens_as_token_ids": True}
        completion = self._request_completion(prompt, {**self.fields, **fields})
        if isinstance(completion, Failure):
            self._accepts_token_ids = not isinstance(completion, RequestRejection)
            return {}
        returned = completion.get_top_logprobs()
        logprobs = {}
        for label, token_id in zip(labels, token_ids, strict=True):
            logprob = returned.get(f"token_id:{token_id}", returned.get(label))
            if logprob is None:  # an older vLLM ignores the field
                return {}
            if abs(known_logprobs.get(label, logprob) - logprob) > _MAX_REPEAT_DIFFERENCE:
                return {}  # the tokenizer added a space, so the id is that of another token
            logprobs[label] = logprob
        return logprobs

    def _fetch_extended_candidates(self, prompt: str) -> Logprobs:
        fields = {**self.fields, "top_logprobs": _EXTENDED_CANDIDATE_COUNT}
        completion = self._request_completion(prompt, fields)
        if isinstance(completion, RequestRejection):
            self._accepts_extended_count = False
        return {} if isinstance(completion, Failure) else completion.get_top_logprobs()


def convert_to_probabilities(logprobs: Logprobs) -> dict[str, float]:
    """Return the probability of each token in `logprobs`."""
    return {token: math.exp(logprob) for token, logprob in logprobs.items()}


def _disable_thinking(
    client: ChatClient, prompt: str, fields: RequestFields, completion: Completion
) -> RequestFields:
    """Return `fields`, and the switch that changes the first token if that is not an answer.

    `completion` is the reply to `prompt` with `fields`.
    """
    top_token = _get_top_token(completion)
    if top_token is not None:
        probabilities = [convert_to_probabilities(completion.get_top_logprobs())]
        summaries = [NextTokenSummary.from_distributions(probabilities, pair) for pair in LABELS]
        if any(summary.is_answer for summary in summaries):
            return fields
    for switch in (_NO_TEMPLATE_THINKING, _NO_REASONING_EFFORT):
        switched = client.request_completion(prompt, {**fields, **switch})
        if isinstance(switched, Completion) and _get_top_token(switched) not in (None, top_token):
            return {**fields, **switch}
    return fields


def _get_top_token(completion: Completion) -> str | None:
    logprobs = completion.get_top_logprobs()
    return max(logprobs, key=logprobs.__getitem__, default=None)
