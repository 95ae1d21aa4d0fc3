"""The logits of plain transformers and unmerged peft on a real prompt, to check faster passes."""

import inspect
from dataclasses import dataclass
from typing import Any

import torch

from relayloop.bench.evidence.files import parse_transcript
from relayloop.bench.prompts.render import render
from relayloop.models.engine.engine import Engine
from relayloop.models.engine.linear import uses_reduced_precision
from relayloop.models.engine.probe import is_within_rounding
from relayloop.models.local.chat import ChatTokenizer

# It has no reports, because each token of it adds to the time of every load.
_CASE = {"question": "Is the valve open?", "prior": 0.4, "sources": {}, "reports": []}
_SIBLING_SUFFIX_LENGTH = 4


@dataclass(frozen=True)
class Reference:
    """A tokenised prompt, and the logits of every token after it."""

    tokens: list[int]
    logits: torch.Tensor

    def matches_engine(self, engine: Engine) -> bool:
        """Return whether `engine` reproduces `logits` for the prompt in the middle of a batch."""
        prefix = self.tokens[:-_SIBLING_SUFFIX_LENGTH]
        suffix = self.tokens[-_SIBLING_SUFFIX_LENGTH:]
        # The engine sorts a batch, so one sibling precedes the prompt and the other follows it.
        siblings = [[*prefix, token, *suffix] for token in (0, max(self.tokens))]
        is_packed = len(self.tokens) <= engine.packing.max_prompt_length
        [logits, *_] = engine.compute_logits(
            [self.tokens, *siblings] if is_packed else [self.tokens]
        )
        is_reduced_precision = uses_reduced_precision(engine.model)
        return is_within_rounding(logits, self.logits, is_reduced_precision=is_reduced_precision)

    def matches_repeat(self, other: "Reference") -> bool:
        """Return whether `other` has the same logits. Equal passes round alike in any precision."""
        return is_within_rounding(other.logits, self.logits, is_reduced_precision=False)


def encode_reference_prompt(chat: ChatTokenizer) -> list[int]:
    """Return the tokens of the reference prompt. Raise `ScoringError` if it is too long."""
    [tokens] = chat.encode_prompts([render(parse_transcript(_CASE))])
    return list(tokens)


@torch.no_grad()
def compute_reference(model: Any, tokens: list[int]) -> Reference:
    """Run `tokens` alone through the unmodified forward pass of `model`."""
    base_model = model.get_base_model() if hasattr(model, "peft_config") else model
    options: dict[str, Any] = {"use_cache": False}
    if "logits_to_keep" in inspect.signature(base_model.forward).parameters:
        options["logits_to_keep"] = 1
    input_ids = torch.tensor([tokens], device=model.device)
    return Reference(tokens, model(input_ids=input_ids, **options).logits[0, -1].float().cpu())
