"""Compute the next-token distribution of a local model."""

from typing import Any

import torch

from relayloop.models.engine.forward import compute_unpacked_logits
from relayloop.models.local.chat import ChatTokenizer
from relayloop.models.next_token import TokenProbabilities

_TOP_TOKEN_COUNT = 20


@torch.no_grad()
def predict_next_token(
    model: Any, chat: ChatTokenizer, prompt: str, labels: tuple[str, str]
) -> TokenProbabilities:
    """Return the probabilities of `labels` and of the likeliest tokens after `prompt`."""
    [tokens] = chat.encode_prompts([prompt])
    probabilities = compute_unpacked_logits(model, tokens, None).softmax(-1)
    top_ids = probabilities.topk(_TOP_TOKEN_COUNT).indices.tolist()
    token_ids = {chat.decode_token(token_id): token_id for token_id in reversed(top_ids)}
    token_ids.update(zip(labels, chat.get_label_ids(labels), strict=True))
    return {text: probabilities[token_id].item() for text, token_id in token_ids.items()}
