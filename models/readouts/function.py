"""A user's function from a prompt to a probability, as a scorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.render import render
from relayloop.bench.scorer import FallibleScorer, Score
from relayloop.models.readouts.probability import convert_to_score

FUNCTION_READOUT = "probability"
"""The value of the key `readout` that marks `kind` as such a function."""


def is_function_readout(name: str | None) -> bool:
    """Return whether the readout `name` selects a `FunctionScorer`."""
    return name == FUNCTION_READOUT


@dataclass(frozen=True)
class FunctionScorer(FallibleScorer):
    """Calls `function` with the paper's prompt. It returns a probability, as a number or text."""

    name: str
    function: Callable[[str], object]
    certainty: float | None

    def try_score(self, transcripts: Sequence[Transcript]) -> list[Score]:
        """Return a score for each of `transcripts`, with an error for an invalid probability."""
        replies = (self.function(render(transcript)) for transcript in transcripts)
        return [convert_to_score(reply, self.certainty) for reply in replies]

    def describe(self) -> dict[str, Any]:
        """Return the function's `module:name` and the readout, for the manifest."""
        return {"kind": self.name, "readout": FUNCTION_READOUT}
