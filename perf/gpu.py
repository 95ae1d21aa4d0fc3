"""Time scoring and QLoRA on a GPU, with random weights of Qwen3-4B's shape: `python -m perf.gpu`.

It downloads nothing. `--device cpu --layers 1 --families 1` checks that it runs, without a GPU.
"""

import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
import transformers
import typer

from perf import workloads
from perf.flops import count_flops_per_token, count_matmul_flops
from perf.timing import time_function
from perf.training import PeftTrainer, RelayloopTrainer, Trainer
from perf.transformers_baseline import LABELS, TransformersBaseline
from relayloop.bench import draw_families
from relayloop.models import load_scorer, score_prompts
from relayloop.models.engine.flash_attention import supports_flash_attention
from relayloop.models.local.memory import release_memory
from relayloop.models.local.nf4 import create_nf4_config, disable_weight_repacking
from relayloop.train import Config, load_config
from tests import tiny_models

_HIDDEN_SIZE = 2560
_INTERMEDIATE_SIZE = 9728
_HEAD_COUNT = 32
_KV_HEAD_COUNT = 8
_HEAD_DIM = 128

_DATA_SEED = 101
_REPEATS = 3
_MATMUL_ROW_COUNT = 2048
_MATMULS_PER_REPEAT = 20
_FAMILIES_PER_UPDATE = 16
_PEFT_FAMILY_COUNT = 4  # peft takes one family at a time, so its rate does not depend on this
_TRAINING_MEMORY_GIB = 22  # what a card of 24 GiB leaves after its driver and CUDA's context


def _save_random_model(directory: str, layer_count: int, device: str) -> None:
    """Save a model with a small vocabulary, so that the baseline's output head costs little."""
    tokenizer = tiny_models.create_tokenizer()
    tokenizer.pad_token = tokenizer.eos_token
    config = transformers.Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=_HIDDEN_SIZE,
        intermediate_size=_INTERMEDIATE_SIZE,
        num_hidden_layers=layer_count,
        num_attention_heads=_HEAD_COUNT,
        num_key_value_heads=_KV_HEAD_COUNT,
        head_dim=_HEAD_DIM,
    )
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def _measure_matmul_rate(device: str) -> float:
    """Return the FLOP/s of a bfloat16 MLP projection on `device`."""
    inputs = torch.randn(_MATMUL_ROW_COUNT, _HIDDEN_SIZE, device=device).bfloat16()
    weight = torch.randn(_INTERMEDIATE_SIZE, _HIDDEN_SIZE, device=device).bfloat16()

    def run_matmuls() -> float:
        outputs = [inputs @ weight.T for _ in range(_MATMULS_PER_REPEAT)]
        return outputs[-1][0, 0].item()  # waits for the device to finish

    run_matmuls()
    seconds, _ = time_function(run_matmuls, _REPEATS)
    flops = count_matmul_flops(_MATMUL_ROW_COUNT, _HIDDEN_SIZE, _INTERMEDIATE_SIZE)
    return _MATMULS_PER_REPEAT * flops / seconds


def _print_attention_kernels(device: str) -> None:
    for dtype in (torch.float16, torch.bfloat16):
        queries = torch.empty(1, _HEAD_COUNT, _HEAD_DIM, dtype=dtype, device=device)
        keys = queries[:, :_KV_HEAD_COUNT]
        kernel = "flash" if supports_flash_attention(queries, keys, keys) else "tiles"
        print(f"attention in {dtype}: {kernel}")


@torch.no_grad()
def _benchmark_scoring(model_directory: str, family_count: int, device: str) -> None:
    """Time relayloop in its default precision, and transformers in bfloat16."""
    matmul_rate = _measure_matmul_rate(device)
    print(f"matmuls reach {matmul_rate / 1e12:.1f} TFLOP/s")
    _print_attention_kernels(device)
    scorer = load_scorer(
        model_directory, device=device, labels=LABELS, readout="logits", cache=False
    )
    engine = scorer.model.engine
    [batch] = workloads.build_static_batches(family_count, _DATA_SEED)
    prompts = sorted(set(batch))
    seconds, tokens = time_function(partial(scorer.model.chat.encode_prompts, prompts), _REPEATS)
    token_count = workloads.count_distinct_tokens(tokens)
    print(f"{token_count:,} distinct tokens, tokenised in {seconds:.3f} s")
    floor_seconds = token_count * count_flops_per_token(engine.model.config) / matmul_rate

    def score_with_relayloop() -> torch.Tensor:
        scorer.clear_memory_cache()
        return torch.tensor(score_prompts(scorer, prompts))

    own_seconds, own_scores = time_function(score_with_relayloop, _REPEATS)
    print(
        f"scoring, relayloop in {engine.model.dtype}: {own_seconds:.2f} s, "
        f"{floor_seconds / own_seconds:.0%} of the matmul rate "
        f"({len(engine.packing.patchable_layers)} patched layers)"
    )
    baseline = TransformersBaseline(model_directory, LABELS, torch.bfloat16, device)
    for batch_size in (16, 64):
        seconds, scores = time_function(
            lambda size=batch_size: baseline.score_in_batches(prompts, size).cpu(), _REPEATS
        )
        print(
            f"scoring, transformers in batches of {batch_size}: {seconds:.2f} s, "
            f"{seconds / own_seconds:.1f}x, "
            f"largest difference {(scores - own_scores).abs().max():.3f}"
        )


@contextmanager
def _limit_cuda_memory(device: str) -> Iterator[None]:
    """Cap this process's allocator within the block, and then print its peak."""
    if device != "cuda":
        yield
        return
    total_bytes = torch.cuda.mem_get_info()[1]
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.set_per_process_memory_fraction(min(1.0, _TRAINING_MEMORY_GIB * 2**30 / total_bytes))
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    peak_gib = torch.cuda.max_memory_allocated() / 2**30
    print(f"QLoRA, relayloop: peak {peak_gib:.1f} GiB under a limit of {_TRAINING_MEMORY_GIB} GiB")


def _measure_training_rate(trainer: Trainer, family_count: int) -> float:
    """Return the families per second of updates on `family_count` families."""
    families = draw_families("train", family_count, _DATA_SEED)
    seconds, _ = time_function(partial(trainer.run_updates, families, family_count), _REPEATS)
    return family_count / seconds


def _benchmark_own_training(config: Config, family_count: int, device: str) -> float:
    with _limit_cuda_memory(device):
        trainer = RelayloopTrainer(config)
        rate = _measure_training_rate(trainer, family_count)
        micro_batch_size = trainer.lora_model.micro_batch_size
        print(f"QLoRA, relayloop: {rate:.2f} families/s, in micro-batches of {micro_batch_size}")
    return rate


def _benchmark_training(model_directory: str, family_count: int, device: str) -> None:
    """Time relayloop under a memory limit, and peft without one."""
    overrides = {"model.name": model_directory, "model.device": device, "model.labels": LABELS}
    config = load_config("qwen3-4b", overrides)
    own_rate = _benchmark_own_training(config, min(family_count, _FAMILIES_PER_UPDATE), device)
    release_memory()
    trainer = PeftTrainer(config, 1, device, quantization_config=create_nf4_config(torch.bfloat16))
    disable_weight_repacking(trainer.baseline.model)
    for batch_size in (13, 4):
        trainer.batch_size = batch_size
        rate = _measure_training_rate(trainer, min(family_count, _PEFT_FAMILY_COUNT))
        print(
            f"QLoRA, peft in batches of {batch_size}: {rate:.2f} families/s, {own_rate / rate:.1f}x"
        )


def main(device: str = "cuda", layers: int = 36, families: int = 64) -> None:
    """Score `families` families, and train on up to 16, with `layers` layers on `device`.

    Times are medians of three runs. If scoring fails, training still runs, and the exit code is 1.
    """
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("--device is cuda, but no CUDA device is available; use --device cpu")
    sys.stdout.reconfigure(line_buffering=True)
    transformers.logging.disable_progress_bar()
    device_name = torch.cuda.get_device_name() if device == "cuda" else device
    print(f"{device_name}, torch {torch.__version__}, transformers {transformers.__version__}")
    exit_code = 0
    with tempfile.TemporaryDirectory() as model_directory:
        _save_random_model(model_directory, layers, device)
        for benchmark in (_benchmark_scoring, _benchmark_training):
            release_memory()
            try:
                benchmark(model_directory, families, device)
            except Exception:
                traceback.print_exc()
                exit_code = 1
    sys.exit(exit_code)


if __name__ == "__main__":
    typer.run(main)
