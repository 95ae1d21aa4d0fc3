"""Commands that plan a study from stored results. Each docstring is a command's help text."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

DirectoryArgument = Annotated[Path, typer.Argument(help="The output of `run`.")]
EndpointOption = Annotated[
    str, typer.Option(metavar="NAME", help="An endpoint of summary.csv, such as accuracy.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON line for each row.")]


@app.command("plan")
def plan_sample_size(
    directory: DirectoryArgument,
    endpoint: EndpointOption,
    width: Annotated[
        float,
        typer.Option(metavar="W", help="The target: a 95% interval's upper minus lower bound."),
    ],
    as_json: JsonOption = False,
) -> None:
    """From a pilot, estimate the families or replicates that an interval width needs."""
    from relayloop import sim
    from relayloop.cli import planning_summary

    pilot = sim.read_results(directory)
    plan = sim.plan_sample_size(pilot, endpoint, width)
    if as_json:
        planning_summary.print_json_lines(plan.conditions, plan.contrasts)
    else:
        planning_summary.print_plan(pilot, plan, endpoint, width)


@app.command("crossings")
def find_crossings(
    directory: DirectoryArgument,
    endpoint: EndpointOption,
    level: Annotated[float, typer.Option(metavar="L", help="The endpoint's value to locate.")],
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="KEY", help="The swept numeric key, if there are several."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate where an endpoint crosses a level along a swept key."""
    from relayloop import sim
    from relayloop.cli import planning_summary

    results = sim.read_results(directory)
    crossings = sim.find_crossings(results, endpoint, level, key)
    if as_json:
        planning_summary.print_json_lines(crossings)
    else:
        planning_summary.print_crossings(results, crossings, endpoint, level)
