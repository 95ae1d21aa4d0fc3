"""Forced-choice log odds (equation 8) and generation, for batches of tokenised prompts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from random import Random
from typing import Any

import torch

from relayloop.bench.scorer import check_finite
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.models.engine.attention import ForwardContext
from relayloop.models.engine.checkpointing import checkpoint_layers
from relayloop.models.engine.forward import (
    compute_packed_logits,
    compute_unpacked_logits,
    prepare_prefill,
)
from relayloop.models.engine.kv_cache import KVCache
from relayloop.models.engine.probe import probe_packing_support
from relayloop.models.engine.sampling import sample_token, select_top_logits
from relayloop.models.engine.tree import Branch, PrefixTree, Tokens, build_branches
from relayloop.models.local.memory import is_out_of_memory, retain_freed_memory

# The tokens in one prefill: enough for matmuls to reach their peak throughput.
_CPU_PREFILL_TOKENS = 1536
_GPU_PREFILL_TOKENS = 16384
_MAX_CACHE_SLOTS = 2**18

_LogitReducer = Callable[[torch.Tensor], list[Any]]


class Engine:
    """A causal language model with a prefix cache and packed prefill.

    A prompt that cannot be packed, or does not fit the KV cache, takes the model's own pass.

    Parameters
    ----------
    model
        A causal language model from transformers.
    label_ids
        The token ids of YES and NO.
    memory_mib
        The maximum size of the KV cache.
    allow_packing
        If False, every prompt takes the model's own pass.

    Attributes
    ----------
    packing
        Which prompts can be packed, and which layers can be patched.
    prefill_token_budget
        The token count at which a packed batch is full. It is halved when memory runs out.
    computed_token_count
        The number of tokens that have passed through the model.

    Raises
    ------
    InputError
        If the labels' logits cannot be computed or are not finite.
    """

    def __init__(
        self,
        model: Any,
        label_ids: Sequence[int],
        memory_mib: float = 1024,
        *,
        allow_packing: bool = True,
    ) -> None:
        self.model = model
        self._label_ids = list(label_ids)
        self.packing = probe_packing_support(model, self._label_ids, allow_packing=allow_packing)
        slot_count = int(memory_mib * 2**20) // self.packing.kv_bytes_per_token
        self._slot_count = min(slot_count, _MAX_CACHE_SLOTS)
        self._kv_cache = KVCache(self._slot_count)
        self._prefix_tree = PrefixTree(self._slot_count)
        is_cpu = model.device.type == "cpu"
        self.prefill_token_budget = _CPU_PREFILL_TOKENS if is_cpu else _GPU_PREFILL_TOKENS
        self.computed_token_count = 0
        retain_freed_memory()

    @property
    def kv_cache_bytes(self) -> int:
        """The memory that the KV cache has allocated."""
        return self._kv_cache.allocated_bytes

    def clear_prefix_cache(self) -> None:
        """Mark every KV cache slot as free. The memory stays allocated."""
        self._prefix_tree = PrefixTree(self._slot_count)

    def score_prompts(
        self,
        prompts: Sequence[Tokens],
        progress: ProgressCallback = ignore_progress,
        label_ids: Sequence[int] | None = None,
    ) -> list[float]:
        """Compute log odds without gradients, reusing the prefixes that earlier calls cached.

        Parameters
        ----------
        prompts
            The tokenised prompts. The model's weights must not have changed since the prefix
            cache was last cleared.
        progress
            Receives the number of distinct prompts that are complete.
        label_ids
            Two token ids. None selects the engine's own.

        Returns
        -------
        list of float
            For each prompt, the logit of the first label minus that of the second.

        Raises
        ------
        InputError
            If a result is not finite.
        MemoryError
            If the device has too little memory for one prompt.
        """
        label_ids = list(label_ids or self._label_ids)
        scores = self._run_inference(
            prompts, label_ids, lambda logits: _subtract_logits(logits).tolist(), progress
        )
        return check_finite(scores)

    def generate_tokens(
        self, prompts: Sequence[Tokens], max_tokens: int, stop_ids: set[int]
    ) -> list[list[int]]:
        """Return the greedy continuation of each of `prompts`.

        A continuation ends after `max_tokens` tokens, or with its first token in `stop_ids`.
        """
        continuations: list[list[int]] = [[] for _ in prompts]
        steps = self._iter_decode_steps(
            prompts, continuations, max_tokens, stop_ids, lambda logits: logits.argmax(-1).tolist()
        )
        for index, token in steps:
            continuations[index].append(token)
        return continuations

    def sample_tokens(
        self,
        prompts: Sequence[Tokens],
        seeds: Sequence[int],
        max_tokens: int,
        stop_ids: set[int],
        temperature: float,
    ) -> list[list[int]]:
        """Return a continuation of each of `prompts`, sampled with its entry of `seeds`.

        It ends as in `generate_tokens`, but its first token is never in `stop_ids`.
        """
        continuations: list[list[int]] = [[] for _ in prompts]
        rngs = list(map(Random, seeds))
        # Sequences that did not fit the KV cache together would evict each other at every step.
        longest_length = max(map(len, prompts), default=0) + max_tokens
        batch_size = max(1, self._slot_count // longest_length)
        for start in range(0, len(prompts), batch_size):
            rows = slice(start, start + batch_size)
            steps = self._iter_decode_steps(
                prompts[rows], continuations[rows], max_tokens, stop_ids, select_top_logits
            )
            for offset, top_logits in steps:
                tokens = continuations[start + offset]
                excluded = () if tokens else stop_ids
                tokens.append(sample_token(top_logits, temperature, rngs[start + offset], excluded))
        return continuations

    def compute_logits(self, prompts: Sequence[Tokens]) -> list[torch.Tensor]:
        """Return the logits of every token after each of `prompts`, on the CPU."""
        return self._run_inference(prompts, None, lambda logits: list(logits.cpu()))

    def compute_log_odds(
        self, prompts: Sequence[Tokens], *, use_checkpointing: bool = False
    ) -> torch.Tensor:
        """Return the log odds of `prompts` with gradients, from one batch and with no KV cache.

        With `use_checkpointing`, the backward pass recomputes the packed batch's activations.
        """
        packable, unpackable, inverse = _deduplicate_prompts(
            prompts, self.packing.max_prompt_length
        )
        logits = []
        if packable:
            context = self._prepare_prefill(build_branches(packable), kv_cache=None)
            with checkpoint_layers(self.model, context) if use_checkpointing else nullcontext():
                logits.append(compute_packed_logits(self.model, context, self._label_ids))
        for tokens in unpackable:
            logits.append(self._run_unpacked(tokens, self._label_ids))
        return _subtract_logits(torch.cat(logits))[inverse]

    def _iter_decode_steps(
        self,
        prompts: Sequence[Tokens],
        continuations: Sequence[list[int]],
        max_tokens: int,
        stop_ids: set[int],
        reduce_logits: _LogitReducer,
    ) -> Iterator[tuple[int, Any]]:
        """Yield the index and the reduced next-token logits of each unfinished sequence.

        For each, the caller appends one token to that entry of `continuations`.
        """
        active_indices = list(range(len(prompts)))
        for _ in range(max_tokens):
            sequences = [[*prompts[index], *continuations[index]] for index in active_indices]
            values = self._run_inference(sequences, None, reduce_logits, will_extend=True)
            yield from zip(active_indices, values, strict=True)
            active_indices = [
                index for index in active_indices if continuations[index][-1] not in stop_ids
            ]

    @torch.no_grad()
    def _run_inference(
        self,
        prompts: Sequence[Tokens],
        label_ids: list[int] | None,
        reduce_logits: _LogitReducer,
        progress: ProgressCallback = ignore_progress,
        *,
        will_extend: bool = False,
    ) -> list[Any]:
        """Return one value for each of `prompts`, retrying in smaller batches if memory runs out.

        `reduce_logits` maps the logits of `label_ids` (None for every token) to one value per row.
        """
        max_packed_length = min(self.packing.max_prompt_length, self._slot_count)
        packable, unpackable, inverse = _deduplicate_prompts(prompts, max_packed_length)
        distinct_count = len(packable) + len(unpackable)
        results: list[Any] = []
        while len(results) < distinct_count:
            pending_packable = packable[len(results) :]
            pending_unpackable = unpackable[max(0, len(results) - len(packable)) :]
            try:
                for logits in self._iter_logits(
                    pending_packable, pending_unpackable, label_ids, will_extend
                ):
                    results += reduce_logits(logits)
                    progress("Scoring", len(results), distinct_count)
            except BaseException as error:
                # The tree may list tokens whose keys and values were never written.
                self.clear_prefix_cache()
                if not is_out_of_memory(error):
                    raise
                if self.prefill_token_budget == 1:
                    raise MemoryError(
                        "the device has too little memory for one prompt; lower `memory_mib`, or "
                        "use a lower `dtype`"
                    ) from None
                self.prefill_token_budget //= 2
        return [results[index] for index in inverse]

    def _iter_logits(
        self,
        packable: list[Tokens],
        unpackable: list[Tokens],
        label_ids: list[int] | None,
        will_extend: bool,
    ) -> Iterator[torch.Tensor]:
        """Yield the logits of each packed batch of `packable`, and then of each of `unpackable`."""
        stack = packable[::-1]
        while stack:
            branches = self._schedule_prefill(stack, will_extend)
            context = self._prepare_prefill(branches, self._kv_cache)
            yield compute_packed_logits(
                self.model, context, label_ids, self.packing.patchable_layers
            )
            self._prefix_tree.unpin_slots()
        for tokens in unpackable:
            yield self._run_unpacked(tokens, label_ids)

    def _schedule_prefill(self, stack: list[Tokens], will_extend: bool) -> list[Branch]:
        """Pop prompts from `stack` into the prefix tree until the batch or the KV cache is full."""
        branches = []
        token_count = 0
        while stack and token_count < self.prefill_token_budget:
            branch = self._prefix_tree.insert_prompt(stack[-1], will_extend=will_extend)
            if branch is None:
                break
            stack.pop()
            branches.append(branch)
            token_count += len(branch.tokens) - branch.cached_token_count
        return branches

    def _prepare_prefill(self, branches: list[Branch], kv_cache: KVCache | None) -> ForwardContext:
        context = prepare_prefill(self.model, branches, kv_cache)
        self.computed_token_count += len(context.batch.input_ids)
        return context

    def _run_unpacked(self, tokens: Tokens, label_ids: list[int] | None) -> torch.Tensor:
        self.computed_token_count += len(tokens)
        return compute_unpacked_logits(self.model, tokens, label_ids)[None]


def _subtract_logits(logits: torch.Tensor) -> torch.Tensor:
    """Return the logit of YES minus that of NO, for each row of `logits` (equation 8)."""
    return logits[:, 0] - logits[:, 1]


def _deduplicate_prompts(
    prompts: Sequence[Tokens], max_packed_length: int
) -> tuple[list[Tokens], list[Tokens], list[int]]:
    """Return the distinct prompts up to `max_packed_length`, the longer ones, and inverse indices.

    The inverse indices locate each of `prompts` in the concatenation of the two lists. Each list
    is sorted, which is the trie's depth-first order and is independent of the order of `prompts`.
    """
    order = sorted(
        range(len(prompts)),
        key=lambda index: (len(prompts[index]) > max_packed_length, prompts[index]),
    )
    distinct: list[Tokens] = []
    inverse = [0] * len(prompts)
    for distinct_index, (tokens, indices) in enumerate(groupby(order, key=prompts.__getitem__)):
        distinct.append(tokens)
        for index in indices:
            inverse[index] = distinct_index
    packable_count = sum(len(tokens) <= max_packed_length for tokens in distinct)
    return distinct[:packable_count], distinct[packable_count:], inverse
