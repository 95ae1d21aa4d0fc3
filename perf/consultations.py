"""Time one model's private answers to many people: `python -m perf.consultations`.

relayloop scores every prompt. Plain transformers takes seconds for each, so it scores an evenly
spaced sample of each round, and its time is scaled by the number of tokens.
"""

from functools import partial

import torch
import typer

from perf import workloads
from perf.timing import DEFAULT_MODEL, describe_machine, select_clock, time_functions
from perf.transformers_baseline import LABELS, TransformersBaseline
from relayloop.models import load_scorer, score_prompts

_TOLERANCE = 1e-3


@torch.no_grad()
def main(
    model: str = DEFAULT_MODEL,
    people: int = 200,
    rounds: int = 1,
    sample: int = 2,
    seed: int = 101,
    cpu_time: bool = False,
) -> None:
    """Time `rounds` rounds of `people` consultations, `sample` of each also with transformers."""
    print(f"{model}, {people} people; {describe_machine()}")
    scorer = load_scorer(model, dtype="float32", device="cpu", labels=LABELS, cache=False)
    baseline = TransformersBaseline(model, LABELS)
    baseline.score_batch(["Warm up."])
    for round_index, batch in enumerate(workloads.build_consultation_batches(people, rounds, seed)):
        prompts = sorted(set(batch))
        rows = slice(len(prompts) // (2 * sample), None, max(1, len(prompts) // sample))
        functions = {
            "relayloop": partial(score_prompts, scorer, prompts),
            "transformers": partial(baseline.score_in_batches, prompts[rows], batch_size=1),
        }
        initial_token_count = scorer.model.engine.computed_token_count
        seconds, scores = time_functions(functions, 1, select_clock(cpu_time=cpu_time))
        computed_count = scorer.model.engine.computed_token_count - initial_token_count
        lengths = list(map(len, scorer.model.chat.encode_prompts(prompts)))
        baseline_seconds = seconds["transformers"] * sum(lengths) / sum(lengths[rows])
        error = (torch.tensor(scores["relayloop"][rows]) - scores["transformers"]).abs().max()
        print(
            f"round {round_index}: {len(prompts)} prompts, {sum(lengths):,} tokens\n"
            f"  relayloop    {seconds['relayloop']:8.1f} s  ({computed_count:,} tokens computed)\n"
            f"  transformers {baseline_seconds:8.1f} s  (from {len(prompts[rows])} prompts in "
            f"{seconds['transformers']:.1f} s)  {baseline_seconds / seconds['relayloop']:.1f}x  "
            f"largest difference {error:.1e}",
            flush=True,
        )
        if error > _TOLERANCE:
            raise SystemExit(f"the scores differ by more than the tolerance {_TOLERANCE}")


if __name__ == "__main__":
    typer.run(main)
