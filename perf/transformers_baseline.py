"""The baseline for scoring and training: unmodified transformers."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

LABELS = ("Yes", "No")


class TransformersBaseline:
    """Computes log odds with transformers, applying the output head to the last position only.

    Parameters
    ----------
    name
        The model's hub id or directory.
    labels
        The tokens for YES and NO.
    dtype, device
        The precision and location of the weights.
    **load_options
        Passed to `from_pretrained`.
    """

    def __init__(
        self,
        name: str,
        labels: Sequence[str],
        dtype: torch.dtype = torch.float32,
        device: str = "cpu",
        **load_options: Any,
    ) -> None:
        self.model: Any = AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype, device_map=device, **load_options
        )
        self.tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
        self.label_ids = self.tokenizer.convert_tokens_to_ids(list(labels))

    def encode_batch(self, prompts: Sequence[str]) -> Any:
        """Return the model's padded inputs for `prompts`, each in the chat template."""
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        return self.tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        ).to(self.model.device)

    def score_batch(self, prompts: Sequence[str]) -> torch.Tensor:
        """Return the log odds of each of `prompts`, from one padded batch."""
        inputs = self.encode_batch(prompts)
        position_ids = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
        output = self.model(**inputs, position_ids=position_ids, logits_to_keep=1, use_cache=False)
        yes_logits, no_logits = output.logits[:, -1, self.label_ids].float().T
        return yes_logits - no_logits

    def score_in_batches(self, prompts: Sequence[str], batch_size: int) -> torch.Tensor:
        """Return the log odds of each of `prompts`, batching `batch_size` of similar length."""
        order = torch.tensor([len(prompt) for prompt in prompts]).argsort()
        batches = ([prompts[index] for index in indices] for indices in order.split(batch_size))
        sorted_scores = torch.cat([self.score_batch(batch) for batch in batches])
        return sorted_scores[order.argsort()]
