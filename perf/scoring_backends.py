"""relayloop and the scoring baselines, each in its fastest configuration.

All of them tokenise with the model's own tokenizer.
"""

from abc import ABC, abstractmethod
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from perf import workloads
from perf.timing import time_function
from perf.transformers_baseline import LABELS, TransformersBaseline
from relayloop.models import load_scorer, score_prompts

_GGML_TYPE_BF16 = 30  # the value in ggml's `ggml_type` enumeration


def tokenize_prompts(tokenizer: Any, prompts: list[str]) -> list[list[int]]:
    """Return the token ids of each of `prompts`, inside the chat template of `tokenizer`."""
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    return tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]


class RelayloopBackend:
    """relayloop, which scores one batch at a time, as in a simulation."""

    def __init__(self, model: str, dtype: str) -> None:
        self.scorer = load_scorer(model, dtype=dtype, device="cpu", labels=LABELS, cache=False)

    def score_batches(self, batches: workloads.Batches) -> list[float]:
        """Return the log odds of every prompt in `batches`, starting with an empty cache."""
        self.scorer.clear_memory_cache()
        return [score for batch in batches for score in score_prompts(self.scorer, batch)]


class BaselineBackend(ABC):
    """Another library. It receives the distinct prompts of all batches at once, sorted."""

    def score_batches(self, batches: workloads.Batches) -> list[float]:
        """Return the log odds of every prompt in `batches`."""
        prompts = sorted({prompt for batch in batches for prompt in batch})
        scores = dict(zip(prompts, self._score_distinct_prompts(prompts), strict=True))
        return [scores[prompt] for batch in batches for prompt in batch]

    @abstractmethod
    def _score_distinct_prompts(self, prompts: list[str]) -> list[float]:
        """Return the log odds of each of `prompts`."""


class LlamaCppBackend(BaselineBackend):
    """llama.cpp, which reuses the prefix that a prompt shares with the previous one.

    Parameters
    ----------
    model
        The hub id or directory of the tokenizer.
    gguf_path
        The weights.
    tune
        Whether to time every attention kernel and KV cache type and use the fastest pair, as
        opposed to llama.cpp's defaults.
    """

    def __init__(self, model: str, gguf_path: Path, tune: bool = True) -> None:
        import llama_cpp

        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.label_ids = self.tokenizer.convert_tokens_to_ids(list(LABELS))
        self._gguf_path = gguf_path
        self._cache_types = {
            "f16": llama_cpp.GGML_TYPE_F16,
            "f32": llama_cpp.GGML_TYPE_F32,
            "bf16": _GGML_TYPE_BF16,
        }
        flash_attention, cache_type = self._find_fastest_settings() if tune else (False, "f16")
        print(f"llama.cpp KV cache: {cache_type}; flash attention: {flash_attention}", flush=True)
        self._load_model(flash_attention, cache_type)

    def _find_fastest_settings(self) -> tuple[bool, str]:
        """Return the flash attention flag and cache type that score one family fastest."""
        score_family = partial(self.score_batches, workloads.build_static_batches(1, seed=0))
        seconds = {}
        for settings in product((False, True), self._cache_types):
            self._load_model(*settings)
            seconds[settings], _ = time_function(score_family, repeats=2)
        return min(seconds, key=seconds.get)

    def _load_model(self, flash_attention: bool, cache_type: str) -> None:
        import llama_cpp

        self.llama = None  # frees the previous model before the next one is loaded
        self.llama = llama_cpp.Llama(
            str(self._gguf_path),
            flash_attn=flash_attention,
            type_k=self._cache_types[cache_type],
            type_v=self._cache_types[cache_type],
            n_ctx=4096,
            n_threads=torch.get_num_threads(),
            n_threads_batch=torch.get_num_threads(),
            verbose=False,
        )

    def _score_distinct_prompts(self, prompts: list[str]) -> list[float]:
        import llama_cpp

        yes_id, no_id = self.label_ids
        scores = []
        previous_tokens = []
        for tokens in tokenize_prompts(self.tokenizer, prompts):
            # The last token is always evaluated, since its logits are the result.
            cached_count = workloads.count_common_prefix(previous_tokens, tokens[:-1])
            self.llama.n_tokens = cached_count
            self.llama.eval(tokens[cached_count:])
            logits = llama_cpp.llama_get_logits_ith(self.llama.ctx, -1)
            scores.append(logits[yes_id] - logits[no_id])
            previous_tokens = tokens
        return scores


class TransformersBackend(BaselineBackend):
    """transformers, on padded batches of `batch_size` prompts of similar length."""

    def __init__(self, model: str, dtype: str, batch_size: int = 1) -> None:
        self.baseline = TransformersBaseline(model, LABELS, getattr(torch, dtype))
        self.batch_size = batch_size

    @torch.inference_mode()
    def _score_distinct_prompts(self, prompts: list[str]) -> list[float]:
        return self.baseline.score_in_batches(prompts, self.batch_size).tolist()


class LmEvalBackend(BaselineBackend):
    """lm-evaluation-harness. It receives token ids, so that one pass scores both labels."""

    def __init__(self, model: str, dtype: str) -> None:
        from lm_eval.models.huggingface import HFLM

        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.label_ids = self.tokenizer.convert_tokens_to_ids(list(LABELS))
        self.harness = HFLM(model, dtype=dtype, device="cpu", batch_size=4)

    def _score_distinct_prompts(self, prompts: list[str]) -> list[float]:
        requests = [
            (None, tokens, [label_id])
            for tokens in tokenize_prompts(self.tokenizer, prompts)
            for label_id in self.label_ids
        ]
        results = self.harness._loglikelihood_tokens(requests, disable_tqdm=True)
        log_likelihoods = [log_likelihood for log_likelihood, _ in results]
        pairs = zip(log_likelihoods[::2], log_likelihoods[1::2], strict=True)
        return [yes - no for yes, no in pairs]
