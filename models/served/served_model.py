"""A language model behind an OpenAI-compatible server."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from threading import Event
from typing import Any, TypeVar

import numpy as np

from relayloop.bench.prompts.templates import LABELS, PROMPT_FORMAT
from relayloop.bench.scorer import Failure, check_results
from relayloop.common.errors import InputError
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.models.cache import Answer, ScoreCache
from relayloop.models.language_model import (
    CachedLanguageModel,
    GenerationRequest,
    Request,
    SamplingRequest,
)
from relayloop.models.next_token import TokenProbabilities
from relayloop.models.served.client import ChatClient
from relayloop.models.served.logprob_requester import (
    STATED_READOUT_ADVICE,
    LogprobRequester,
    convert_to_probabilities,
)
from relayloop.models.served.reply_requester import ReplyRequester, SamplingRequester
from relayloop.models.spec import ModelSpec

T = TypeVar("T")

_CACHE_VERSION = 2  # entries of version 1 may come from truncated prompts or aborted replies
_SUFFICIENT_LABEL_PROBABILITY = 0.5


class ServedModel(CachedLanguageModel[bytes]):
    """The served model of `spec`.

    `cache` enables the score cache on disk, but only if `spec` has a `revision`: a server does not
    report which weights it serves under a name, so the user must identify them.
    """

    def __init__(self, spec: ModelSpec, cache: bool) -> None:
        endpoint = spec.endpoint
        disk_cache = None
        if cache and spec.revision:
            identity = [endpoint.url, spec.name, spec.revision, endpoint.extra_body, _CACHE_VERSION]
            disk_cache = ScoreCache(f"{spec.name} at {endpoint.url}", identity)
        super().__init__(disk_cache)
        self._spec = spec
        self._endpoint = endpoint
        self._client = ChatClient(endpoint, str(spec.name))
        self._logprob_requester: LogprobRequester | None = None
        self._reply_requesters: dict[int, ReplyRequester] = {}
        self._sampling_requesters: dict[SamplingRequest, SamplingRequester] = {}
        self.labels = spec.labels or LABELS[0]

    def choose_labels(self) -> None:
        """Set `labels` to a pair that has log-probabilities after the readout's probe prompts.

        That is the first such pair, as for a local model. If the prompts ask for the labels, it
        is the first that holds half of the probability, or else the one that holds the most.

        Raises
        ------
        InputError
            If a request has no usable result, or no pair is among the server's top tokens.
        BackendUnavailableError
            If the server is unreachable.
        """
        readout = self._spec.readout_class
        probabilities = {}
        problems = []
        for labels in [self._spec.labels] if self._spec.labels else LABELS:
            summary = self.measure_next_token(readout.build_probe_prompts(labels), labels)
            if not summary.has_both_labels:
                problems.append(f"{labels[0]!r} and {labels[1]!r}")
                continue
            probabilities[labels] = summary.label_probability
            is_sufficient = summary.label_probability >= _SUFFICIENT_LABEL_PROBABILITY
            if is_sufficient or not readout.requests_label:
                break
        if not probabilities:
            raise InputError(
                f"{self._endpoint.url} returned no log-probabilities for both of "
                f"{', or of '.join(problems)}, and the likeliest token is {summary.top_token!r}. "
                f"Set `labels`, or {STATED_READOUT_ADVICE}"
            )
        self.labels = max(probabilities, key=probabilities.__getitem__)

    def describe(self) -> dict[str, Any]:
        """Return the fields of this model's `LanguageModelDescription`, for the manifest."""
        request_fields = {}
        for requester in self._reply_requesters.values():
            request_fields["reply"] = requester.fields
        for sampling_requester in self._sampling_requesters.values():
            request_fields["sampling"] = sampling_requester.fields
        if self._logprob_requester:
            request_fields["logprobs"] = self._logprob_requester.fields
        return {
            "kind": "openai",
            "name": self._spec.name,
            "url": self._endpoint.url,
            "revision": self._spec.revision,
            "labels": list(self.labels),
            "request_fields": request_fields,
            "prompt_format": PROMPT_FORMAT,
        }

    def _encode_prompts(self, prompts: Sequence[str]) -> list[bytes]:
        return [prompt.encode() for prompt in prompts]

    def _compute_answers(
        self, prompts: Sequence[bytes], request: Request, progress: ProgressCallback
    ) -> list[Answer | Failure]:
        fetch_answer = self._create_fetcher(request)
        calls = [partial(fetch_answer, prompt.decode()) for prompt in prompts]
        return self._send_requests(calls, progress)

    def _sample_answers(
        self, prompts: Sequence[bytes], seeds: Sequence[int], request: SamplingRequest
    ) -> list[str | Failure]:
        if request not in self._sampling_requesters:
            self._sampling_requesters[request] = SamplingRequester(self._client, request)
        fetch_reply = self._sampling_requesters[request].fetch_reply
        pairs = zip(prompts, seeds, strict=True)
        calls = [partial(fetch_reply, prompt.decode(), seed) for prompt, seed in pairs]
        return self._send_requests(calls, ignore_progress)

    def _send_requests(
        self, calls: Sequence[Callable[[], T]], progress: ProgressCallback
    ) -> list[T]:
        """Make `calls` in one contiguous chunk per thread, to suit the server's prefix cache."""
        answers: dict[int, T] = {}
        stop_event = Event()

        def send_chunk(indices: Sequence[int]) -> None:
            for index in indices:
                if stop_event.is_set():
                    return
                answers[index] = calls[index]()
                progress("Scoring", len(answers), len(calls))

        chunks = np.array_split(range(len(calls)), self._endpoint.concurrency)
        with ThreadPoolExecutor(len(chunks)) as pool:
            try:
                futures = [pool.submit(send_chunk, chunk.tolist()) for chunk in chunks]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()  # propagates the thread's exception
            finally:
                stop_event.set()
        return [answers[index] for index in range(len(calls))]

    def _predict_next_token(self, prompt: str, labels: tuple[str, str]) -> TokenProbabilities:
        [logprobs] = check_results([self._get_logprob_requester().fetch_logprobs(prompt, labels)])
        return convert_to_probabilities(logprobs)

    def _create_fetcher(self, request: Request) -> Callable[[str], Answer | Failure]:
        """Return a function that threads call with a prompt. Its fields are negotiated once."""
        if not isinstance(request, GenerationRequest):
            return partial(_fetch_log_odds, self._get_logprob_requester(), request.labels)
        max_tokens = request.max_tokens
        if max_tokens not in self._reply_requesters:
            self._reply_requesters[max_tokens] = ReplyRequester(self._client, max_tokens)
        return self._reply_requesters[max_tokens].fetch_reply

    def _get_logprob_requester(self) -> LogprobRequester:
        if self._logprob_requester is None:
            self._logprob_requester = LogprobRequester(self._client)
        return self._logprob_requester


def _fetch_log_odds(
    requester: LogprobRequester, labels: tuple[str, str], prompt: str
) -> float | Failure:
    logprobs = requester.fetch_logprobs(prompt, labels)
    if isinstance(logprobs, Failure):
        return logprobs
    for label in labels:
        if label not in logprobs:
            return Failure(
                f"the label {label!r} is not among the server's {len(logprobs)} likeliest tokens; "
                'raise its limit of `top_logprobs`, or use readout = "stated"'
            )
    return logprobs[labels[0]] - logprobs[labels[1]]
