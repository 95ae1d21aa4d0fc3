"""Commands that train adapters. Each docstring is a command's help text."""

from pathlib import Path
from typing import Annotated

import typer

from relayloop.cli.commands.options import AssignmentsOption, OutOption

_BASELINE_TABLES = ("primary", "seeds", "shifts", "loop")
_CONTROL_TABLES = ("components",)

app = typer.Typer()

ConfigArgument = Annotated[
    str, typer.Argument(help="A TOML file, or a preset from `relayloop list`.")
]


@app.command("train")
def train_adapter(
    config: ConfigArgument, assignments: AssignmentsOption = None, out: OutOption = None
) -> None:
    """Train an adapter. Run the same command again to resume."""
    from relayloop.cli import terminal
    from relayloop.cli.progress import show_progress
    from relayloop.common.overrides import parse_assignments
    from relayloop.train import train

    overrides = parse_assignments(assignments or [])
    with show_progress() as progress:
        adapter_directory = train(config, overrides, out=out, progress=progress)
    from relayloop.cli.reports import losses

    terminal.print_table(losses.build_validation_table(adapter_directory))
    figure_path = losses.write_loss_curves(adapter_directory)
    terminal.print_lines(f"Loss curves: {figure_path}", f"Adapter: {adapter_directory}")


@app.command("replicate")
def replicate_experiment(
    config: ConfigArgument,
    assignments: AssignmentsOption = None,
    seeds: Annotated[
        list[int] | None,
        typer.Option(
            "--seed", metavar="N", help="A training seed. Repeat for more. By default 0, 1 and 2."
        ),
    ] = None,
    controls: Annotated[
        list[str] | None,
        typer.Option(
            "--control",
            metavar="NAME",
            help="Add all-views, pair-invariance or no-order, at the first seed on fresh sets.",
        ),
    ] = None,
    reuse: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Skip the runs that have an evaluation in DIR."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Test 8 families of each set.")] = False,
    out: OutOption = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="The number of processes that evaluate.")
    ] = None,
) -> None:
    """Train, evaluate and compare task-only and LQET over seeds.

    Run the same command again to resume.
    """
    from relayloop.cli import terminal
    from relayloop.cli.progress import show_progress
    from relayloop.cli.replication import BASELINE_OBJECTIVE, DEFAULT_SEEDS, replicate
    from relayloop.cli.reports.benchmark import build_comparison_tables, list_comparison_notes
    from relayloop.common.overrides import parse_assignments

    with show_progress() as progress:
        replication = replicate(
            config,
            parse_assignments(assignments or []),
            seeds=seeds or DEFAULT_SEEDS,
            controls=controls or (),
            reuse=reuse or (),
            out=out,
            quick=quick,
            workers=workers,
            progress=progress,
        )
    for objective, comparison in replication.comparisons.items():
        tables = build_comparison_tables(comparison)
        table_names = _BASELINE_TABLES if objective == BASELINE_OBJECTIVE else _CONTROL_TABLES
        for name in table_names:
            terminal.print_lines(tables[name].title)
            terminal.print_table(tables[name].cells)
        terminal.print_lines(comparison.verdict, *list_comparison_notes(comparison))
        terminal.print_lines(f"Report: {replication.reports[objective]}", "")
