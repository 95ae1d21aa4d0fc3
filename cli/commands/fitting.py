"""The command that fits a rule to human judgments. Its docstring is its help text."""

from pathlib import Path
from typing import Annotated

import typer

from relayloop.cli.commands.options import DEFAULT_SEED, OutOption

app = typer.Typer()


@app.command("fit")
def fit_rule(
    file: Annotated[
        Path,
        typer.Argument(
            help="A table with the columns person, before, advice and after, or the file or "
            "directory of a supported experiment."
        ),
    ],
    rule: Annotated[
        str, typer.Option(metavar="R", help="A belief, trust or learning rule, or module:name.")
    ] = "advice",
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Fix a parameter. Repeat for more."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(help="belief, trust or learning. Only your own learning rule needs it."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Selects the held-out people.")] = DEFAULT_SEED,
    out: OutOption = None,
) -> None:
    """Fit a rule to human judgments, and print the scenario keys that use the fit."""
    from relayloop import sim
    from relayloop.cli import fit_summary, terminal
    from relayloop.cli.progress import show_progress
    from relayloop.common.overrides import parse_assignments

    values = parse_assignments(assignments or [])
    with show_progress() as progress:
        fit = sim.fit(file, rule, values, kind=kind, seed=seed, progress=progress)
    fit_summary.print_fit(fit)
    if out:
        from relayloop.cli.reports.fit import write_fit

        terminal.print_lines("", f"Report: {write_fit(fit, out)}")
