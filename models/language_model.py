"""The base of local and served language models: text requests, each computed at most once."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, cast

from relayloop.bench.scorer import Failure, Score
from relayloop.bench.training_ranges import TrainingRanges
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.models.cache import Answer, ScoreCache
from relayloop.models.next_token import NextTokenSummary, TokenProbabilities

EncodedPrompt = TypeVar("EncodedPrompt", bound=Any)
"""A prompt in the model's input type. It must be sortable and convertible to bytes."""

REASONING_TOKEN_LIMIT = 8192
"""The default token limit of a reply that may start with reasoning."""

_MAX_MEMORY_CACHE_ENTRIES = 2**18
_PROMPTS_PER_CACHE_WRITE = 512


@dataclass(frozen=True)
class LabelLogitRequest:
    """A request for the logit of the first label minus that of the second."""

    labels: tuple[str, str]

    @property
    def cache_key(self) -> str:
        """This request's part of the disk cache's keys. Stored entries depend on its text."""
        return f"Choose(labels={self.labels!r})"


@dataclass(frozen=True)
class GenerationRequest:
    """A request for a generated reply, which must end within `max_tokens` tokens."""

    max_tokens: int

    @property
    def cache_key(self) -> str:
        """This request's part of the disk cache's keys. Stored entries depend on its text."""
        return f"Write(tokens={self.max_tokens!r})"


@dataclass(frozen=True)
class SamplingRequest:
    """A request for a reply that is sampled at `temperature`, and cut after `max_tokens` tokens."""

    max_tokens: int
    temperature: float

    @property
    def cache_key(self) -> str:
        """This request's part of the disk cache's keys. Stored entries depend on its text."""
        return f"Sample(tokens={self.max_tokens!r}, temperature={float(self.temperature)!r})"


Request = LabelLogitRequest | GenerationRequest


class SeededPrompt(NamedTuple):
    """A prompt, and the seed of its sampled reply."""

    text: str
    seed: int


_Prompt = str | SeededPrompt


class CachedLanguageModel(ABC, Generic[EncodedPrompt]):
    """A language model behind a memory cache and an optional disk cache.

    It takes text. A readout turns it into a scorer of transcripts.
    """

    labels: tuple[str, str]
    """The tokens for YES and NO."""
    training_ranges: TrainingRanges | None = None
    """The ranges in its adapter's card, if it has one."""

    def __init__(self, disk_cache: ScoreCache | None) -> None:
        self._disk_cache = disk_cache
        self._memory_cache: dict[bytes, Answer | Failure] = {}
        self._next_token_summaries: dict[tuple[str, ...], NextTokenSummary] = {}

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the fields of this model's `LanguageModelDescription`."""

    @abstractmethod
    def _encode_prompts(self, prompts: Sequence[str]) -> Sequence[EncodedPrompt | Failure]:
        """Convert each of `prompts` to the model's input type."""

    @abstractmethod
    def _compute_answers(
        self, prompts: Sequence[EncodedPrompt], request: Request, progress: ProgressCallback
    ) -> Sequence[Answer | Failure]:
        """Run the model. `prompts` are distinct and sorted, so adjacent ones share a prefix."""

    @abstractmethod
    def _sample_answers(
        self, prompts: Sequence[EncodedPrompt], seeds: Sequence[int], request: SamplingRequest
    ) -> Sequence[str | Failure]:
        """Sample a reply to each of the sorted `prompts`, with its entry of `seeds`."""

    @abstractmethod
    def _predict_next_token(self, prompt: str, labels: tuple[str, str]) -> TokenProbabilities:
        """Return the probabilities of `labels` and of the likeliest tokens after `prompt`."""

    def choose_reply_token_limit(self) -> int:
        """Return the default `max_tokens` for a reply that should be one number."""
        return REASONING_TOKEN_LIMIT

    def measure_next_token(
        self, prompts: Sequence[str], labels: tuple[str, str]
    ) -> NextTokenSummary:
        """Return the mean next-token distribution after `prompts`. It is computed once."""
        key = (*labels, *prompts)
        if key not in self._next_token_summaries:
            distributions = [self._predict_next_token(prompt, labels) for prompt in prompts]
            summary = NextTokenSummary.from_distributions(distributions, labels)
            self._next_token_summaries[key] = summary
        return self._next_token_summaries[key]

    def score_labels(
        self,
        prompts: Sequence[str],
        labels: tuple[str, str],
        progress: ProgressCallback = ignore_progress,
    ) -> list[Score]:
        """Return, for each of `prompts`, the logit of `labels[0]` minus that of `labels[1]`."""
        answers = self._get_answers(prompts, LabelLogitRequest(labels), progress)
        return [
            Score.from_failure(answer) if isinstance(answer, Failure) else Score(float(answer))
            for answer in answers
        ]

    def generate_replies(self, prompts: Sequence[str], max_tokens: int) -> list[str | Failure]:
        """Return a reply of at most `max_tokens` tokens to each of `prompts`."""
        answers = self._get_answers(prompts, GenerationRequest(max_tokens), ignore_progress)
        return cast(list[str | Failure], answers)

    def sample_replies(
        self, prompts: Sequence[SeededPrompt], request: SamplingRequest
    ) -> list[str | Failure]:
        """Return a sampled reply to each of `prompts`. Equal texts and seeds get equal replies."""
        return cast(list[str | Failure], self._get_answers(prompts, request, ignore_progress))

    def clear_memory_cache(self) -> None:
        """Discard the answers that are cached in memory. The disk cache is unchanged."""
        self._memory_cache.clear()

    def _get_answers(
        self,
        prompts: Sequence[_Prompt],
        request: Request | SamplingRequest,
        progress: ProgressCallback,
    ) -> list[Answer | Failure]:
        if len(self._memory_cache) > _MAX_MEMORY_CACHE_ENTRIES:
            self._memory_cache.clear()
        prefix = request.cache_key
        keys = {prompt: hashlib.sha256(f"{prefix}{prompt}".encode()).digest() for prompt in prompts}
        uncached = sorted(prompt for prompt, key in keys.items() if key not in self._memory_cache)
        for start in range(0, len(uncached), _PROMPTS_PER_CACHE_WRITE):

            def report_progress(stage: str, completed: int, total: int, start: int = start) -> None:
                progress("Scoring", start + completed, len(uncached))

            chunk = uncached[start : start + _PROMPTS_PER_CACHE_WRITE]
            answers = self._load_or_compute_answers(chunk, request, report_progress)
            for prompt, answer in zip(chunk, answers, strict=True):
                self._memory_cache[keys[prompt]] = answer
        return [self._memory_cache[keys[prompt]] for prompt in prompts]

    def _load_or_compute_answers(
        self,
        prompts: Sequence[_Prompt],
        request: Request | SamplingRequest,
        progress: ProgressCallback,
    ) -> list[Answer | Failure]:
        texts = [prompt if isinstance(prompt, str) else prompt.text for prompt in prompts]
        seeds = [prompt.seed for prompt in prompts if isinstance(prompt, SeededPrompt)]
        answers: dict[int, Answer | Failure] = {}
        pending: dict[int, EncodedPrompt] = {}
        for index, encoded in enumerate(self._encode_prompts(texts)):
            if isinstance(encoded, Failure):
                answers[index] = encoded
            else:
                pending[index] = encoded
        keys: dict[int, bytes] = {}
        if self._disk_cache:
            contents = list(map(bytes, pending.values()))
            if seeds:
                pairs = zip(pending, contents, strict=True)
                contents = [b"%d:%b" % (seeds[index], content) for index, content in pairs]
            digests = self._disk_cache.compute_keys(request.cache_key, contents)
            keys = dict(zip(pending, digests, strict=True))
            stored = self._disk_cache.read_answers(digests)
            for index, key in keys.items():
                if key in stored:
                    answers[index] = stored[key]
                    del pending[index]
        if pending:
            encoded_prompts = list(pending.values())
            computed: Sequence[Answer | Failure]
            if isinstance(request, SamplingRequest):
                pending_seeds = [seeds[index] for index in pending]
                computed = self._sample_answers(encoded_prompts, pending_seeds, request)
            else:
                computed = self._compute_answers(encoded_prompts, request, progress)
            answers.update(zip(pending, computed, strict=True))
        if self._disk_cache:
            self._disk_cache.write_answers(
                {
                    keys[index]: answer
                    for index in pending
                    if not isinstance(answer := answers[index], Failure)
                }
            )
        return [answers[index] for index in range(len(prompts))]
