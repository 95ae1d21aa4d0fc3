"""Commands on scenarios and their results. Each docstring is a command's help text."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from relayloop.cli.commands.options import (
    AssignmentsOption,
    CommandWithRay,
    NoCacheOption,
    OutOption,
    RayOption,
    ShardOption,
    WorkersOption,
)

app = typer.Typer()

ScenarioArgument = Annotated[
    str, typer.Argument(help="A TOML file, or a name from `relayloop list`.")
]


@app.command("run", cls=CommandWithRay)
def run_scenario(
    scenario: ScenarioArgument,
    assignments: AssignmentsOption = None,
    out: OutOption = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    shard: ShardOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Run a scenario or sweep, into results/NAME by default.

    Run the same command again to resume.
    """
    from relayloop import sim
    from relayloop.cli import terminal
    from relayloop.cli.progress import show_progress
    from relayloop.common.overrides import parse_assignments

    overrides = parse_assignments(assignments or [])
    partial_failure = None
    try:
        with show_progress() as progress:
            results = sim.run(
                scenario,
                overrides,
                out=out,
                workers=workers,
                ray=ray,
                shard=shard,
                cache=not no_cache,
                progress=progress,
            )
    except sim.RunsFailed as error:
        results = error.results
        if results.manifest.failed == results.summary["runs"].sum():
            raise
        partial_failure = error
    terminal.exit_if_unfinished(results)
    from relayloop.cli.reports import (
        observed,
        simulation,
        simulation_findings,
        simulation_notes,
        simulation_tables,
    )

    lead_lines = [
        *simulation_findings.list_inert_key_notes(results),
        *simulation_findings.list_headline_findings(results),
    ]
    if lead_lines:
        terminal.print_lines(*lead_lines, "")
    terminal.print_table(simulation_tables.build_summary_table(results))
    if simulation_tables.has_several_groups(results, within=["kind"]):
        terminal.print_table(simulation_tables.build_group_table(results))
    if not (observed_table := observed.build_observed_table(results)).empty:
        terminal.print_table(observed_table)
    report_path = simulation.write_simulation_report(results)
    terminal.print_lines(
        *simulation_notes.list_notes(results),
        *simulation_notes.list_failure_notes(results),
        f"Report: {report_path}",
    )
    if partial_failure:
        terminal.exit_with_error(partial_failure, status=1)


@app.command("check")
def check_scenario(scenario: ScenarioArgument, assignments: AssignmentsOption = None) -> None:
    """Validate a scenario, estimate its size, and show how its network file is read."""
    from relayloop import sim
    from relayloop.cli import terminal
    from relayloop.common.errors import prefix_errors
    from relayloop.common.overrides import parse_assignments

    study = sim.load_study(scenario, parse_assignments(assignments or []))
    with prefix_errors(scenario):
        estimate = sim.estimate(study)
    memory_mib = max(estimate.memory_bytes // 2**20, 1)
    terminal.print_lines(
        f"{scenario} is valid. Conditions: {estimate.conditions:,}. Runs: {estimate.runs:,}.",
        f"The largest run has {estimate.agents:,} agents and up to about {estimate.reports:,} "
        f"reports, in about {memory_mib:,} MiB.",
        f"Questions to language models: {estimate.scores:,}.",
        *estimate.network_description,
        *(f"warning: {warning}" for warning in estimate.warnings),
    )


@app.command("list")
def print_catalog() -> None:
    """List the shipped scenarios, training presets and adapters."""
    from relayloop.cli import catalog, terminal

    for category, descriptions in catalog.build_catalog().items():
        lines = [f"  {name:<18} {description}" for name, description in descriptions.items()]
        terminal.print_lines(category, *lines, "")


@app.command("init")
def copy_from_catalog(
    name: Annotated[str, typer.Argument(help="A scenario or preset from `relayloop list`.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to create. By default NAME.toml.")
    ] = None,
) -> None:
    """Copy a shipped scenario or training preset, to edit."""
    from relayloop.cli import catalog, terminal

    path = catalog.copy_shipped_file(name, out)
    terminal.print_lines(f"Wrote {path}")


@app.command("report")
def rebuild_report(
    directory: Annotated[
        Path,
        typer.Argument(help="The output of `run`, or of a `bench` study."),
    ],
) -> None:
    """Rebuild the report of a results directory."""
    from relayloop.cli import terminal
    from relayloop.cli.reports import write_report

    report_path = write_report(directory)
    terminal.print_lines(f"Report: {report_path}")


@app.command("export")
def export_judgments(
    directory: Annotated[Path, typer.Argument(help="The output of `run`.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to create.")] = Path(
        "judgments.jsonl"
    ),
    all_rounds: Annotated[
        bool, typer.Option("--all-rounds", help="Every belief, and not only the final ones.")
    ] = False,
) -> None:
    """Write the humans' transcripts and beliefs as JSON Lines, for `train`."""
    from relayloop import sim
    from relayloop.cli import terminal

    path = sim.read_results(directory).export_judgments(out, all_rounds=all_rounds)
    terminal.print_lines(f"Wrote {path}")


@app.command("view")
def view_scenario(
    scenario: ScenarioArgument,
    assignments: AssignmentsOption = None,
    port: Annotated[
        int, typer.Option(help="The port on 127.0.0.1. 0 selects any free port.")
    ] = 8765,
    no_cache: NoCacheOption = False,
) -> None:
    """Step through one run in your browser."""
    from relayloop.cli.viewer import server
    from relayloop.common.overrides import parse_assignments

    def print_url(url: str) -> None:
        print(f"Open {url} in a browser. Ctrl-C stops the viewer.", flush=True)

    overrides = parse_assignments(assignments or [])
    server.view(scenario, overrides, port=port, cache=not no_cache, on_ready=print_url)


@app.command("schema")
def print_schema(
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a reference page in Markdown instead.")
    ] = False,
) -> None:
    """Print the JSON Schema of a scenario, for your editor."""
    from relayloop.cli.reference import render_reference
    from relayloop.sim import json_schema

    text = render_reference() if markdown else json.dumps(json_schema(), indent=2) + "\n"
    sys.stdout.buffer.write(text.encode())
