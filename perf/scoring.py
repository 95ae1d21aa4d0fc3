"""Time relayloop and other libraries on the same prompts and threads: `python -m perf.scoring`.

Each back end has its own process, in which its model stays loaded. They run in round-robin order.
The floor is the time of the distinct tokens' projections at the machine's best matmul rate.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import typer
from transformers import AutoConfig, AutoTokenizer

from perf import workloads
from perf.flops import count_flops_per_token, count_matmul_flops
from perf.gguf_file import write_gguf
from perf.scoring_backends import (
    LlamaCppBackend,
    LmEvalBackend,
    RelayloopBackend,
    TransformersBackend,
    tokenize_prompts,
)
from perf.timing import (
    DEFAULT_MODEL,
    SubprocessProxy,
    describe_machine,
    time_function,
    time_functions,
)
from relayloop.models.engine.linear import OneDnnLinear, has_bfloat16, has_onednn

_SHARED_PREFIX_WORKLOADS = ("static", "loop", "agents")
_BASELINES = {
    "float32": {
        **dict.fromkeys(_SHARED_PREFIX_WORKLOADS, ("llama.cpp", "transformers", "lm-eval")),
        "grid": ("llama.cpp", "transformers", "transformers batched"),
        "unrelated": ("llama.cpp", "transformers", "transformers batched"),
        "single": ("llama.cpp", "transformers"),
    },
    "bfloat16": dict.fromkeys(_SHARED_PREFIX_WORKLOADS, ("llama.cpp", "llama.cpp default")),
}
"""The baselines by dtype and workload. float32 is first, since it gives the reference scores."""
_SLOW_BASELINES = {"transformers", "transformers batched", "lm-eval", "llama.cpp default"}
"""These run only the first trial."""

_RELAYLOOP_FLOAT32_TOLERANCE = 1e-3
_DEFAULT_TOLERANCE = 0.3


class Trial(NamedTuple):
    """The prompts of one repeat. They are new, so no kernel or prefix is cached from the last."""

    batch_groups: list[workloads.Batches]
    """Each group is scored by one call, which starts with an empty cache."""
    token_count: int
    """The number of distinct tokens, summed over the groups."""


def _build_trial(workload: str, family_count: int, seed: int, tokenizer: Any) -> Trial:
    batches = workloads.WORKLOADS[workload](family_count, seed)
    batch_groups = [[batch] for batch in batches] if workload == "single" else [batches]
    token_count = 0
    for group in batch_groups:
        prompts = list(chain.from_iterable(group))
        token_count += workloads.count_distinct_tokens(tokenize_prompts(tokenizer, prompts))
    return Trial(batch_groups, token_count)


@torch.no_grad()
def _measure_matmul_rate(config: Any, dtype: torch.dtype) -> float:
    """Return the best FLOP/s of an MLP projection of the model `config`, over sizes and kernels."""
    rates = []
    for row_count in (512, 1024, 2048):
        layer = torch.nn.Linear(
            config.hidden_size, config.intermediate_size, bias=False, dtype=dtype
        )
        inputs = torch.randn(row_count, config.hidden_size).to(dtype)
        kernels = [layer, OneDnnLinear(layer)] if has_onednn(dtype) else [layer]
        flops = count_matmul_flops(row_count, config.hidden_size, config.intermediate_size)
        for kernel in kernels:
            for _ in range(3):
                seconds, _ = time_function(partial(kernel, inputs), repeats=15)
                rates.append(flops / seconds)
    return max(rates)


def _create_backend_factories(
    model: str, dtype: str, directory: Path
) -> dict[str, Callable[[], Any]]:
    """Return a factory for each back end. llama.cpp's weights are written into `directory`."""
    gguf_path = write_gguf(model, directory / "model.gguf", dtype)
    return {
        "relayloop": partial(RelayloopBackend, model, dtype),
        "llama.cpp": partial(LlamaCppBackend, model, gguf_path),
        "llama.cpp default": partial(LlamaCppBackend, model, gguf_path, tune=False),
        "transformers": partial(TransformersBackend, model, dtype),
        "transformers batched": partial(TransformersBackend, model, dtype, batch_size=4),
        "lm-eval": partial(LmEvalBackend, model, dtype),
    }


def _start_backend(name: str, factory: Callable[[], Any], stack: ExitStack) -> SubprocessProxy:
    """Load a back end in a process that `stack` closes, and warm it up with one prompt."""
    start = time.perf_counter()
    backend = stack.enter_context(SubprocessProxy(factory))
    backend.call_method("score_batches", workloads.build_single_prompt_batches(1, seed=0))
    print(f"{name} is ready after {time.perf_counter() - start:.1f} s")
    return backend


def _score_trial(backend: SubprocessProxy, trial: Trial) -> list[float]:
    scores = []
    for group in trial.batch_groups:
        scores += backend.call_method("score_batches", group)
    return scores


def _run_trials(
    backends: dict[str, SubprocessProxy], trials: list[Trial]
) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """Return each back end's seconds per token in each trial, and its scores in the first."""
    seconds_per_token = defaultdict(list)
    first_scores = {}
    for index, trial in enumerate(trials):
        functions = {
            name: partial(_score_trial, backend, trial)
            for name, backend in backends.items()
            if index == 0 or name not in _SLOW_BASELINES
        }
        seconds, scores = time_functions(functions, repeats=1)
        if index == 0:
            first_scores = scores
        for name, duration in seconds.items():
            seconds_per_token[name].append(duration / trial.token_count)
    return seconds_per_token, first_scores


def _compare_backends(
    backends: dict[str, SubprocessProxy],
    trials: list[Trial],
    floor_per_token: float,
    reference_scores: list[float] | None,
) -> list[float]:
    """Run one workload, and print each back end's time, error and peak memory.

    Parameters
    ----------
    backends
        relayloop and its baselines, by name.
    trials
        The repeats. A printed time is the median per token, times the first trial's token count.
    floor_per_token
        The floor for one token, in seconds.
    reference_scores
        transformers' float32 scores for the first trial, or None if this run computes them.

    Returns
    -------
    list of float
        The reference scores.
    """
    seconds_per_token, scores = _run_trials(backends, trials)
    tolerances = dict.fromkeys(backends, _DEFAULT_TOLERANCE)
    if reference_scores is None:
        reference_scores = scores["transformers"]
        tolerances["relayloop"] = _RELAYLOOP_FLOAT32_TOLERANCE
    token_count = trials[0].token_count
    print(f"  {token_count:,} distinct tokens, floor {token_count * floor_per_token:.2f} s")
    for name, times in seconds_per_token.items():
        errors = np.abs(np.subtract(scores[name], reference_scores))
        ratios = np.divide(times, seconds_per_token["relayloop"][: len(times)])
        print(
            f"  {name:<21}{np.median(times) * token_count:7.2f} s {np.median(ratios):6.2f}x "
            f"({ratios.min():.2f} to {ratios.max():.2f}) "
            f"{floor_per_token / np.median(times):4.0%} of floor  "
            f"error {errors.mean():.1e} mean {errors.max():.1e} max  "
            f"{backends[name].get_peak_memory_gib():.2f} GiB"
        )
        if errors.max() > tolerances[name]:
            raise SystemExit(
                f"{name} differs from transformers in float32 by {errors.max():.1e}, which "
                f"exceeds the tolerance {tolerances[name]}"
            )
    return reference_scores


def _benchmark_dtype(
    model: str,
    dtype: str,
    trials_by_workload: dict[str, list[Trial]],
    reference_scores: dict[str, list[float]],
    peer: str,
) -> None:
    """Run the workloads that have baselines in `dtype`, and add to `reference_scores`."""
    config = AutoConfig.from_pretrained(model)
    matmul_rate = _measure_matmul_rate(config, getattr(torch, dtype))
    print(f"\n{dtype}: matmuls reach {matmul_rate / 1e9:.0f} GFLOP/s")
    floor_per_token = count_flops_per_token(config) / matmul_rate
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        factories = _create_backend_factories(model, dtype, Path(directory))
        started_backends = {}
        for workload, baselines in _BASELINES[dtype].items():
            if workload not in trials_by_workload:
                continue
            backends = {}
            for name in ("relayloop", *baselines):
                if peer and name not in ("relayloop", "transformers", peer):
                    continue
                if name not in started_backends:
                    started_backends[name] = _start_backend(name, factories[name], stack)
                backends[name] = started_backends[name]
            print(f"{workload}:")
            reference_scores[workload] = _compare_backends(
                backends,
                trials_by_workload[workload],
                floor_per_token,
                reference_scores.get(workload),
            )


def main(
    model: str = DEFAULT_MODEL,
    families: int = 8,
    seed: int = 101,
    repeats: int = 3,
    only: str = "",
    peer: str = "",
) -> None:
    """Time `model` on `families` families, in `repeats` trials with seeds from `seed` upwards.

    Slow baselines run one trial. `--only` takes workload names, such as static,loop. `--peer`
    names the one baseline to run besides transformers, which gives the reference scores.
    """
    print(f"{model}, {families} families; {describe_machine()}")
    tokenizer = AutoTokenizer.from_pretrained(model)
    trial_seeds = range(seed, seed + repeats)
    trials_by_workload = {
        name: [_build_trial(name, families, trial_seed, tokenizer) for trial_seed in trial_seeds]
        for name in workloads.WORKLOADS
        if not only or name in only.split(",")
    }
    reference_scores = {}
    for dtype in _BASELINES:
        if dtype == "bfloat16" and not has_bfloat16():
            print("\nSkipping bfloat16, since this CPU has no bfloat16 instructions.")
            continue
        _benchmark_dtype(model, dtype, trials_by_workload, reference_scores, peer)


if __name__ == "__main__":
    typer.run(main)
