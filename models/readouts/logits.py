"""The paper's readout: a forced choice between the YES and NO tokens."""

from collections.abc import Sequence

from relayloop.bench.prompts.templates import INSTRUCTION
from relayloop.bench.scorer import Score
from relayloop.models.readouts.instruction import InstructionReadout


class LogitsReadout(InstructionReadout):
    """The logit of YES minus that of NO."""

    name = "logits"
    uses_answer_labels = True
    is_default = True

    @classmethod
    def list_instructions(cls, labels: tuple[str, str]) -> list[str]:
        """Return the paper's instruction."""
        return [INSTRUCTION]

    def _score_prompts(self, prompts: Sequence[str]) -> list[Score]:
        return self.model.score_labels(prompts, self.model.labels)
