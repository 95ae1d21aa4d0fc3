"""Time the generation of relays against transformers' batched `generate`: `python -m perf.relays`.

Both sample retellings of the accounts in the `telephone` scenario, at the same temperature and from
the 50 likeliest tokens. They draw different replies, so the ratio is of times per generated token.
"""

import tomllib
from functools import partial
from importlib.resources import files
from itertools import cycle, islice

import torch
import typer

from perf.timing import DEFAULT_MODEL, describe_machine, select_clock, time_functions
from perf.transformers_baseline import LABELS, TransformersBaseline
from relayloop.bench.prompts.render import join_normalized_lines
from relayloop.models import load_scorer
from relayloop.models.engine.sampling import TOP_K
from relayloop.models.local.local_model import LocalModel
from relayloop.sim.scenario.wording import WordingTable


def _sample_with_relayloop(model: LocalModel, prompts: list[str], wording: WordingTable) -> int:
    """Return the number of generated tokens."""
    model.clear_memory_cache()
    continuations = model.engine.sample_tokens(
        model.chat.encode_prompts(prompts),
        range(len(prompts)),
        wording.max_tokens,
        {model.chat.eos_token_id},
        wording.temperature,
    )
    for tokens in continuations:
        model.chat.decode_text(tokens)
    return sum(map(len, continuations))


def _sample_with_transformers(
    baseline: TransformersBaseline, prompts: list[str], wording: WordingTable
) -> int:
    """Return the number of generated tokens, without the padding after a reply's end."""
    torch.manual_seed(0)
    inputs = baseline.encode_batch(prompts)
    eos_id = baseline.tokenizer.eos_token_id
    outputs = baseline.model.generate(
        **inputs,
        do_sample=True,
        temperature=wording.temperature,
        top_k=TOP_K,
        min_new_tokens=1,
        max_new_tokens=wording.max_tokens,
        eos_token_id=eos_id,
    )
    replies = outputs[:, inputs["input_ids"].shape[1] :]
    baseline.tokenizer.batch_decode(replies, skip_special_tokens=True)
    return sum(row.index(eos_id) + 1 if eos_id in row else len(row) for row in replies.tolist())


def main(
    model: str = DEFAULT_MODEL,
    relays: int = 32,
    max_tokens: int = 40,
    repeats: int = 3,
    cpu_time: bool = False,
) -> None:
    """Generate one batch of `relays` retellings of at most `max_tokens` tokens, `repeats` times.

    Each text starts with its own number, so that the prompts share only the instruction.
    """
    document = tomllib.loads((files("relayloop.scenarios") / "telephone.toml").read_text())
    wording = WordingTable(**document["wording"] | {"max_tokens": max_tokens})
    accounts = islice(cycle([*wording.yes, *wording.no]), relays)
    texts = [f"Witness {number}: {account}" for number, account in enumerate(accounts, 1)]
    prompts = sorted(join_normalized_lines([wording.instruction, "", text]) for text in texts)
    print(f"{model}, {relays} relays of up to {max_tokens} tokens; {describe_machine()}")
    scorer = load_scorer(model, dtype="float32", device="cpu", labels=LABELS, cache=False)
    baseline = TransformersBaseline(model, LABELS)
    baseline.score_batch(["Warm up."])
    functions = {
        "relayloop": partial(_sample_with_relayloop, scorer.model, prompts, wording),
        "generate": partial(_sample_with_transformers, baseline, prompts, wording),
    }
    seconds, token_counts = time_functions(functions, repeats, select_clock(cpu_time=cpu_time))
    rates = {name: token_counts[name] / seconds[name] for name in functions}
    for name, rate in rates.items():
        print(
            f"{name:<10} {seconds[name]:6.2f} s  {token_counts[name]:5,} tokens  "
            f"{rate:6.1f} tokens/s  {rates['relayloop'] / rate:.2f}x"
        )


if __name__ == "__main__":
    typer.run(main)
