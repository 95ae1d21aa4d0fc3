"""The base class of readouts whose prompt is the evidence followed by one instruction."""

from abc import abstractmethod
from collections.abc import Sequence

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.render import render
from relayloop.bench.prompts.templates import LABELS
from relayloop.bench.scorer import Score
from relayloop.models.readouts.readout import Readout


class InstructionReadout(Readout):
    """A readout that does not depend on the format of the evidence, so it can score any text."""

    @classmethod
    @abstractmethod
    def list_instructions(cls, labels: tuple[str, str]) -> list[str]:
        """Return the last line of each prompt that one score needs, for a model with `labels`."""

    @abstractmethod
    def _score_prompts(self, prompts: Sequence[str]) -> list[Score]:
        """Return a score for each run of `prompts` that has every instruction once, in order."""

    @classmethod
    def build_prompts(
        cls, transcript: Transcript, labels: tuple[str, str] = LABELS[0]
    ) -> list[str]:
        """Return the paper's prompt for `transcript`, with each instruction as its last line."""
        return [render(transcript, instruction) for instruction in cls.list_instructions(labels)]

    def score_texts(self, texts: Sequence[str]) -> list[Score]:
        """Return a score for each of `texts`, which state a question and its evidence."""
        instructions = self.list_instructions(self.model.labels)
        return self._score_prompts([f"{text}\n{line}" for text in texts for line in instructions])

    def _compute_scores(self, transcripts: Sequence[Transcript]) -> list[Score]:
        return self._score_prompts(self._build_batch(transcripts))
