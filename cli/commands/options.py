"""Options that several commands share."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

DEFAULT_SEED = 17
"""Equal to `DATA_SEED`, whose module is too slow to import for `--help`."""
DEFAULT_CUTOFF = 0.95

AssignmentsOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set a key by its dotted name. Repeat for more."),
]
OutOption = Annotated[Path | None, Option(metavar="DIR", help="The output directory.")]
ModelOption = Annotated[
    str | None,
    Option(
        metavar="M",
        help="exact, naive, scaled:SLOPE, a hub id, a directory or module:name. "
        "By default the adapter's base model.",
    ),
]
AdapterOption = Annotated[
    str | None, Option(metavar="A", help="bundled:NAME, a hub id or a directory.")
]
DtypeOption = Annotated[str | None, Option(metavar="D", help="float32 (default), bfloat16 or nf4.")]
DeviceOption = Annotated[str | None, Option(help="auto (default), cpu, cuda, cuda:N or mps.")]
LabelsOption = Annotated[
    tuple[str, str] | None, Option(metavar="YES NO", help="The two answer tokens.")
]
UrlOption = Annotated[
    str | None,
    Option(help="The base URL of an OpenAI-compatible server. --model names one of its models."),
]
ReadoutOption = Annotated[
    str | None,
    Option(
        metavar="R",
        help="answer (default), logits (default with an adapter), "
        "choice, stated, read or probability.",
    ),
]
CutoffOption = Annotated[float, Option(help="The probability of YES at which a decision is taken.")]
NoCacheOption = Annotated[
    bool, Option("--no-cache", help="Neither read nor write the score cache.")
]
WorkersOption = Annotated[
    int | None,
    Option(
        metavar="N",
        help="The number of worker processes, which share the cores. With --ray, of actors.",
    ),
]
RayOption = Annotated[
    str | None,
    Option(metavar="[ADDRESS]", help="Use a Ray cluster. Without an address, start a private one."),
]
ShardOption = Annotated[
    str | None,
    Option(metavar="I/N", help="Run the I-th of N shards. The last to finish writes the summary."),
]
SeedOption = Annotated[int, Option(help="The seed that selects the families.")]


class CommandWithRay(TyperCommand):
    """A command whose `--ray` option has an optional value, which typer cannot declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse `args`, treating a `--ray` that has no value as `--ray=local`."""
        completed_args = [
            "--ray=local" if argument == "--ray" and next_argument.startswith("-") else argument
            for argument, next_argument in pairwise([*args, "--"])
        ]
        return super().parse_args(ctx, completed_args)
