"""The pretrained sentence encoder and entailment model, each run in batches on the CPU."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from relayloop.bench.lineage.records import FloatArray
from relayloop.common.progress import ProgressCallback
from relayloop.models.hub import fetch_files
from relayloop.models.local.weights import translate_load_errors


class _Checkpoint(NamedTuple):
    name: str
    revision: str
    """Pinned, since `weights.json` is fitted to this model's outputs."""
    auto_class: Any


_ENCODER = _Checkpoint(
    "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", AutoModel
)
_ENTAILMENT_MODEL = _Checkpoint(
    "cross-encoder/nli-deberta-v3-xsmall",
    "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    AutoModelForSequenceClassification,
)
_MAX_TOKENS = 256
_BATCH_SIZE = 16


def embed_texts(texts: Sequence[str], progress: ProgressCallback) -> FloatArray:
    """Return a unit vector for each of `texts`: the mean over its first 256 tokens."""
    tokenizer, model = _load_checkpoint(_ENCODER)

    def embed_batch(batch: list[str]) -> torch.Tensor:
        inputs = _tokenize_texts(tokenizer, batch)
        states = model(**inputs).last_hidden_state * inputs["attention_mask"].unsqueeze(-1)
        return torch.nn.functional.normalize(states.sum(dim=1))

    return _map_batches(embed_batch, texts, "Embedding posts", progress)


def score_entailment(texts: Sequence[str], claim: str, progress: ProgressCallback) -> FloatArray:
    """Return the log odds that each text entails, and that it contradicts, `claim` over neither."""
    tokenizer, model = _load_checkpoint(_ENTAILMENT_MODEL)
    label_ids = model.config.label2id

    def score_batch(batch: list[str]) -> torch.Tensor:
        logits: torch.Tensor = model(
            **_tokenize_texts(tokenizer, batch, [claim] * len(batch))
        ).logits
        sides = [label_ids["entailment"], label_ids["contradiction"]]
        return logits[:, sides] - logits[:, [label_ids["neutral"]]]

    return _map_batches(score_batch, texts, "Reading stances", progress)


@cache
def _load_checkpoint(checkpoint: _Checkpoint) -> tuple[Any, Any]:
    directory = fetch_files("model", checkpoint.name, checkpoint.revision).directory
    with translate_load_errors(f"the model {checkpoint.name!r}"):
        tokenizer = AutoTokenizer.from_pretrained(directory)
        model = checkpoint.auto_class.from_pretrained(
            directory, dtype=torch.float32, use_safetensors=True
        )
    return tokenizer, model.eval()


def _tokenize_texts(tokenizer: Any, *texts: list[str]) -> Any:
    return tokenizer(
        *texts, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
    )


@torch.inference_mode()
def _map_batches(
    compute_batch: Callable[[list[str]], torch.Tensor],
    texts: Sequence[str],
    stage: str,
    progress: ProgressCallback,
) -> FloatArray:
    """Return a row for each of `texts`. Distinct texts are computed once, in batches by length."""
    distinct_texts = sorted(dict.fromkeys(texts), key=len)
    row_by_text: dict[str, FloatArray] = {}
    for start in range(0, len(distinct_texts), _BATCH_SIZE):
        batch = distinct_texts[start : start + _BATCH_SIZE]
        row_by_text.update(zip(batch, compute_batch(batch).double().numpy(), strict=True))
        progress(stage, len(row_by_text), len(distinct_texts))
    return np.array([row_by_text[text] for text in texts])
