"""The default readout of models that were not trained on the paper's prompt."""

import warnings

from relayloop.models.readouts.logits import LogitsReadout

_INSTRUCTION = "Instruction: Answer the question. Reply with only {} or {}."


class AnswerReadout(LogitsReadout):
    """The logit of YES minus that of NO, after an instruction that asks for one of the labels."""

    name = "answer"
    requests_label = True
    is_default = False

    @classmethod
    def list_instructions(cls, labels: tuple[str, str]) -> list[str]:
        """Return an instruction that names `labels`."""
        return [_INSTRUCTION.format(*labels)]

    def check_next_token(self) -> None:
        """Check the next token as any readout does, and warn if the model has a trained prompt."""
        super().check_next_token()
        if self.model.training_ranges is not None:
            warnings.warn(
                'the adapter was trained on the prompts of readout = "logits", and is scored with '
                f'readout = "{self.name}"',
                stacklevel=2,
            )
