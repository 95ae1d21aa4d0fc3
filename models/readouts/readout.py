"""The base class of readouts."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.outcome_check import find_confused_outcomes
from relayloop.bench.prompts.templates import LABELS
from relayloop.bench.scorer import FallibleScorer, Score
from relayloop.bench.training_ranges import TrainingRanges
from relayloop.common.errors import InputError
from relayloop.models.adapters.card import is_bundled
from relayloop.models.language_model import CachedLanguageModel
from relayloop.models.next_token import NextTokenSummary, get_probe_transcripts


class Readout(FallibleScorer):
    """A scorer that builds prompts from transcripts and interprets a language model's output.

    The class attributes declare what a readout needs. Other code tests those, never `name`.

    Parameters
    ----------
    model
        The language model. Several readouts may share one.
    certainty
        The probability that replaces a stated 1, for readouts that parse a number.
    max_tokens
        The token limit of a generated reply. None lets the model choose it.
    """

    name: ClassVar[str]
    """The value of the key `readout` that selects it."""
    uses_answer_labels: ClassVar[bool]
    """Whether it reads the logits of the model's YES and NO tokens."""
    own_labels: ClassVar[tuple[str, str] | None] = None
    """Two other tokens whose logits it reads."""
    requests_label: ClassVar[bool] = False
    """Whether its prompts ask for one of the labels as the whole reply."""
    uses_transcript_prompt: ClassVar[bool] = True
    """Whether a prompt holds the whole transcript, so that training ranges and context apply."""
    is_default: ClassVar[bool] = False
    """Whether it is the default for adapters, which are trained on its prompts."""

    def __init__(
        self,
        model: CachedLanguageModel[Any],
        certainty: float | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self.model = model
        self.certainty = certainty
        self.max_tokens = max_tokens

    @classmethod
    @abstractmethod
    def build_prompts(
        cls, transcript: Transcript, labels: tuple[str, str] = LABELS[0]
    ) -> list[str]:
        """Return the prompts that are always sent for `transcript` to a model with `labels`."""

    @classmethod
    def build_probe_prompts(cls, labels: tuple[str, str]) -> list[str]:
        """Return the fixed prompts on which the next token of a model with `labels` is measured."""
        return [cls.build_prompts(transcript, labels)[0] for transcript in get_probe_transcripts()]

    @abstractmethod
    def _compute_scores(self, transcripts: Sequence[Transcript]) -> list[Score]:
        """Return the scores of `transcripts`, without the training-range check."""

    def try_score(self, transcripts: Sequence[Transcript]) -> list[Score]:
        """Return a score for each of `transcripts`, checked against the training ranges."""
        scores = self._compute_scores(transcripts)
        ranges = self.model.training_ranges
        if ranges is None or not self.uses_transcript_prompt:
            return scores
        return [
            score._replace(outside_training=bool(violations))
            for score, violations in zip(
                scores, self._list_violations(ranges, transcripts), strict=True
            )
        ]

    def list_reasons_to_decline(self, transcript: Transcript) -> list[str]:
        """Describe each value of `transcript` outside the ranges of a bundled adapter."""
        ranges = self.model.training_ranges
        if ranges is None or not self.uses_transcript_prompt:
            return []
        if not is_bundled(self.model.describe()["adapter"]):
            return []
        return self._list_violations(ranges, [transcript])[0]

    def clear_memory_cache(self) -> None:
        """Discard the model's memory cache."""
        self.model.clear_memory_cache()

    def check_next_token(self) -> None:
        """Check that the model's next token is an answer, on the probe prompts.

        An adapter with a card is exempt for its own labels: it is trained on the difference of
        their logits, which needs no probability on either. So may be any model that is given a
        prompt that asks for no label, and that case only warns.

        Raises
        ------
        InputError
            If the prompts ask for a label, and the model writes something else.
        """
        has_card = self.model.training_ranges is not None
        labels = self._get_scored_labels()
        if labels is None or (has_card and self.uses_answer_labels):
            return
        summary = self._measure_next_token(labels)
        if summary.is_answer:
            return
        problem = (
            f'with readout = "{self.name}", the next token is not an answer: '
            f"{summary.format_labels(labels)}"
        )
        if self.requests_label and not has_card:
            raise InputError(
                f'{problem}. For a model that reasons before it answers, use readout = "stated"; '
                'for one that was trained on the paper\'s prompt, use readout = "logits"'
            )
        warnings.warn(
            f"{problem}. The scores are meaningful only if the model was trained on this prompt",
            stacklevel=2,
        )

    def describe(self) -> dict[str, Any]:
        """Return the model's description, with this readout's name and label probability."""
        labels = self._get_scored_labels()
        probability = self._measure_next_token(labels).label_probability if labels else None
        description = self.model.describe() | {"label_probability": probability}
        return description if self.is_default else description | {"readout": self.name}

    def _list_violations(
        self, ranges: TrainingRanges, transcripts: Sequence[Transcript]
    ) -> list[list[str]]:
        """Describe what is outside `ranges` in each of `transcripts`.

        If the ranges permit any outcome words, the model is tested on those that occur.
        """
        violations = [list(ranges.find_violations(item).values()) for item in transcripts]
        if "outcomes" in ranges.words:
            return violations
        inside = [item for item, found in zip(transcripts, violations, strict=True) if not found]
        outcome_pairs = sorted({item.context.outcomes for item in inside})
        confused = find_confused_outcomes(outcome_pairs, self._compute_scores)
        for transcript, found in zip(transcripts, violations, strict=True):
            if description := confused.get(transcript.context.outcomes):
                found.append(description)
        return violations

    def _get_scored_labels(self) -> tuple[str, str] | None:
        return self.model.labels if self.uses_answer_labels else self.own_labels

    def _measure_next_token(self, labels: tuple[str, str]) -> NextTokenSummary:
        return self.model.measure_next_token(self.build_probe_prompts(self.model.labels), labels)

    def _build_batch(self, transcripts: Sequence[Transcript]) -> list[str]:
        return [
            prompt
            for transcript in transcripts
            for prompt in self.build_prompts(transcript, self.model.labels)
        ]
