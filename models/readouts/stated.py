"""A probability that the model generates as text."""

from collections.abc import Sequence

from relayloop.bench.prompts.templates import INSTRUCTION
from relayloop.bench.scorer import Score
from relayloop.models.readouts.instruction import InstructionReadout
from relayloop.models.readouts.probability import convert_to_score

_INSTRUCTION = f"{INSTRUCTION} Reply with only a number from 0 to 1, to three decimals."


class StatedReadout(InstructionReadout):
    """The log odds of the number in the model's reply."""

    name = "stated"
    uses_answer_labels = False

    @classmethod
    def list_instructions(cls, labels: tuple[str, str]) -> list[str]:
        """Return the instruction that asks for a number."""
        return [_INSTRUCTION]

    def _score_prompts(self, prompts: Sequence[str]) -> list[Score]:
        max_tokens = self.max_tokens or self.model.choose_reply_token_limit()
        replies = self.model.generate_replies(prompts, max_tokens)
        return [convert_to_score(reply, self.certainty) for reply in replies]
