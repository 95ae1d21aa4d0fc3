"""Time the `relayloop score` process on inputs of increasing size: `python -m perf.growth`."""

import json
import tempfile
from pathlib import Path

import typer

from perf import workloads
from perf.timing import DEFAULT_MODEL, measure_command
from relayloop.bench import Report, draw_families, render

_LONG_PROMPT_RELAY_COUNT = 177


def _build_long_prompt(seed: int) -> str:
    """Return the prompt for one observation followed by a long chain of relays."""
    base_view = draw_families("iid", 1, seed)[0].build_base_view()
    relays = [
        Report(f"R{parent + 1}", "Ben", cites=(f"R{parent}",))
        for parent in range(1, _LONG_PROMPT_RELAY_COUNT + 1)
    ]
    return render(base_view.with_reports(*relays))


def main(model: str = DEFAULT_MODEL, seed: int = 101) -> None:
    """Score four inputs, drawn with `seed`, each in a new process that loads `model`."""
    inputs = {
        "one prompt": workloads.build_single_prompt_batches(1, seed)[0],
        "8 families": workloads.build_static_batches(8, seed)[0],
        "80 families": workloads.build_static_batches(80, seed)[0],
        "one prompt of about 8,000 tokens": [_build_long_prompt(seed)],
    }
    for name, prompts in inputs.items():
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "prompts.jsonl")
            path.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
            seconds, peak_gib = measure_command("score", path, "--model", model, "--no-cache")
        print(f"{name:<34} {seconds:5.1f} s  {peak_gib:.2f} GiB")


if __name__ == "__main__":
    typer.run(main)
