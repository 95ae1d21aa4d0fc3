"""Rewrite the guides' figures by running their commands: `python -m perf.doc_figures`."""

import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import matplotlib
import typer
from PIL import Image

from perf.manual_pages import DOCS_DIRECTORY, GUIDES, find_final_figure, run_examples
from relayloop import sim

DEMO_GUIDE = DOCS_DIRECTORY / "guides/compare-agents.md"
DEMO_RUNS_PATH = DOCS_DIRECTORY / "figures/demo-runs.csv"
"""The runs behind the demo's published table. Tests repeat a sample of them."""
DEMO_KEY_COLUMNS = ["model", "trust.initial", "family"]

_DEMO_VALUE_COLUMNS = ["feedback_drift", "update_slope", "update_weight", "initial_mae"]
_MAX_IMAGE_SIZE = (1000, 1000)


def run_command(*arguments: str) -> subprocess.CompletedProcess[str]:
    """Run `relayloop` with `arguments` in a new process, and capture its output."""
    program = "from relayloop.cli.main import main; main()"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def write_small_image(source: Path, target: Path) -> None:
    """Copy a PNG with a smaller size and a palette of 256 colours."""
    with Image.open(source) as original:
        image = original.convert("RGB")
    image.thumbnail(_MAX_IMAGE_SIZE, Image.Resampling.LANCZOS)
    image.quantize().save(target, optimize=True)


def write_demo_runs(results: sim.Results) -> None:
    """Write the runs of the demo's `results` to `DEMO_RUNS_PATH`."""
    runs = results.runs.sort_values("run")[DEMO_KEY_COLUMNS + _DEMO_VALUE_COLUMNS]
    runs.to_csv(DEMO_RUNS_PATH, index=False, float_format="%.6g")


def main(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run the guides in NAMES, by default all. Print their output and store their figures."""
    guides = {guide.stem: guide for guide in GUIDES}
    if unknown_names := set(names or ()) - set(guides):
        raise typer.BadParameter(f"unknown guides {sorted(unknown_names)}; expected {list(guides)}")
    matplotlib.use("agg")
    for name in names or guides:
        figure_path = find_final_figure(guides[name])
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            result = run_examples(guides[name].read_text("utf-8"), run_command)
            write_small_image(Path(figure_path.name), figure_path)
            if guides[name] == DEMO_GUIDE:
                write_demo_runs(result.namespace["results"])
        print(f"{name}\n{result.output}")


if __name__ == "__main__":
    typer.run(main)
