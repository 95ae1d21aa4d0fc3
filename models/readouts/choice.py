"""A two-option choice, presented in both orders."""

from collections.abc import Sequence

from relayloop.bench.scorer import Score
from relayloop.models.readouts.instruction import InstructionReadout

_LETTERS = ("A", "B")
_INSTRUCTION = "Instruction: Answer the question. Options: A) {} B) {}. Reply with only A or B."


class ChoiceReadout(InstructionReadout):
    """The mean log odds over both option orders, which cancels a constant bias for one letter."""

    name = "choice"
    uses_answer_labels = False
    requests_label = True
    own_labels = _LETTERS

    @classmethod
    def list_instructions(cls, labels: tuple[str, str]) -> list[str]:
        """Return two instructions: with YES as option A, and with NO as option A."""
        return [_INSTRUCTION.format("YES", "NO"), _INSTRUCTION.format("NO", "YES")]

    def _score_prompts(self, prompts: Sequence[str]) -> list[Score]:
        scores = self.model.score_labels(prompts, _LETTERS)
        return list(map(_average_orders, scores[::2], scores[1::2]))


def _average_orders(yes_first: Score, no_first: Score) -> Score:
    """Combine the log odds of option A under the two orders."""
    for score in (yes_first, no_first):
        if score.error:
            return score
    log_odds = (yes_first.log_odds - no_first.log_odds) / 2
    chose_same_letter = yes_first.log_odds * no_first.log_odds > 0
    return Score(log_odds, "order-dependent" if chose_same_letter else None)
