"""The `relayloop bench` commands. Each function's docstring is its help text."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from relayloop.cli.commands.options import (
    DEFAULT_CUTOFF,
    DEFAULT_SEED,
    AdapterOption,
    CommandWithRay,
    CutoffOption,
    DeviceOption,
    DtypeOption,
    LabelsOption,
    ModelOption,
    NoCacheOption,
    OutOption,
    RayOption,
    ReadoutOption,
    SeedOption,
    ShardOption,
    UrlOption,
    WorkersOption,
)

app = typer.Typer(
    help="Evaluate a model, compare methods, and study evidence weighting and echoes.",
    no_args_is_help=True,
)


@app.command("families")
def print_families(
    split: Annotated[
        str, typer.Argument(help="train, validation, iid, a shift, or recursive.")
    ] = "iid",
    count: Annotated[
        int | None, typer.Option(help="The number of families. By default the paper's number.")
    ] = None,
    seed: SeedOption = DEFAULT_SEED,
) -> None:
    """Print a split as JSON Lines, one line for each view."""
    from relayloop.bench import draw_families, json_lines

    lines = json_lines(draw_families(split, count, seed))
    sys.stdout.buffer.writelines(map(str.encode, lines))


@app.command("evaluate", cls=CommandWithRay)
def evaluate_model(
    model: ModelOption = None,
    adapter: AdapterOption = None,
    dtype: DtypeOption = None,
    device: DeviceOption = None,
    labels: LabelsOption = None,
    url: UrlOption = None,
    readout: ReadoutOption = None,
    quick: Annotated[bool, typer.Option("--quick", help="Use 8 families of each set.")] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Use the second, disjoint test sets.")
    ] = False,
    beyond: Annotated[
        bool, typer.Option("--beyond", help="Add a set of extreme priors and long records.")
    ] = False,
    seed: SeedOption = DEFAULT_SEED,
    out: OutOption = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    shard: ShardOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Score every test set and the closed loop. Run the same command again to resume."""
    from relayloop import sim
    from relayloop.cli import terminal
    from relayloop.cli.progress import show_progress

    with show_progress() as progress:
        evaluation = sim.evaluate(
            model,
            out=out,
            quick=quick,
            fresh=fresh,
            beyond=beyond,
            seed=seed,
            workers=workers,
            ray=ray,
            shard=shard,
            cache=not no_cache,
            readout=readout,
            progress=progress,
            adapter=adapter,
            dtype=dtype,
            device=device,
            labels=labels,
            url=url,
        )
    terminal.exit_if_unfinished(evaluation)
    from relayloop.cli.reports import benchmark, scorers
    from relayloop.cli.reports.evaluation import write_evaluation_report

    for table in benchmark.build_evaluation_tables(evaluation):
        terminal.print_table(table)
    terminal.print_lines(
        *benchmark.list_evaluation_notes(evaluation),
        *benchmark.list_flag_notes(evaluation),
        *scorers.list_precision_notes([evaluation.manifest.model]),
        f"Results: {evaluation.directory}",
        f"Report: {write_evaluation_report(evaluation)}",
    )


@app.command("compare")
def compare_methods(
    directories: Annotated[
        list[Path],
        typer.Argument(help="Evaluations: the baseline's for each seed, then the method's."),
    ],
    replicates: Annotated[int, typer.Option(help="The number of bootstrap replicates.")] = 10_000,
    out: OutOption = None,
) -> None:
    """Compare two methods over seeds, with the paper's tables and figures."""
    from relayloop import bench
    from relayloop.cli import terminal

    seed_count = len(directories) // 2
    comparison = bench.compare(
        directories[:seed_count], directories[seed_count:], replicates=replicates
    )
    from relayloop.cli.reports import benchmark, write_comparison

    report_path = write_comparison(comparison, out)
    terminal.print_table(benchmark.build_comparison_tables(comparison)["primary"].cells)
    notes = benchmark.list_comparison_notes(comparison)
    terminal.print_lines(comparison.verdict, *notes, f"Report: {report_path}")


@app.command("weighting", cls=CommandWithRay)
def measure_weighting(
    model: ModelOption = None,
    adapter: AdapterOption = None,
    dtype: DtypeOption = None,
    device: DeviceOption = None,
    labels: LabelsOption = None,
    url: UrlOption = None,
    readouts: Annotated[
        list[str] | None,
        typer.Option(
            "--readout",
            metavar="R",
            help="A readout. Repeat for more. By default answer (logits with an adapter), choice "
            "and stated. A function of the prompt needs probability.",
        ),
    ] = None,
    cutoff: CutoffOption = DEFAULT_CUTOFF,
    shuffles: Annotated[
        int | None, typer.Option(help="The number of report orders for each case. By default 3.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Use one order and at most 16 reports.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The seed of the shuffles.")] = DEFAULT_SEED,
    out: OutOption = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    shard: ShardOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Measure how a model's probability grows with the evidence.

    Run the same command again to resume.
    """
    from relayloop import sim
    from relayloop.cli import terminal
    from relayloop.cli.progress import show_progress

    with show_progress() as progress:
        study = sim.weighting(
            model,
            readouts=readouts or (),
            cutoff=cutoff,
            shuffles=shuffles,
            quick=quick,
            seed=seed,
            out=out,
            workers=workers,
            ray=ray,
            shard=shard,
            cache=not no_cache,
            progress=progress,
            adapter=adapter,
            dtype=dtype,
            device=device,
            labels=labels,
            url=url,
        )
    terminal.exit_if_unfinished(study)
    from relayloop.cli.reports import weighting

    terminal.print_table(weighting.build_summary_table(study))
    report_path = weighting.write_weighting_report(study)
    terminal.print_lines(*weighting.list_notes(study), f"Report: {report_path}")


@app.command("echo", cls=CommandWithRay)
def measure_echoes(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="M",
            help="module:name of a function of (question, documents), a hub id, a directory, "
            "or exact or naive as a reference.",
        ),
    ] = None,
    adapter: Annotated[
        str | None, typer.Option(metavar="A", help="A hub id or a directory.")
    ] = None,
    dtype: DtypeOption = None,
    device: DeviceOption = None,
    labels: LabelsOption = None,
    url: UrlOption = None,
    readout: Annotated[
        str | None,
        typer.Option(
            metavar="R",
            help="answer (default), logits (default with an adapter), choice or stated.",
        ),
    ] = None,
    echoes: Annotated[int, typer.Option(help="The number of echoes in a list, from 1 to 8.")] = 4,
    sets: Annotated[
        int | None, typer.Option(help="The number of matched sets. By default 60.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Use 12 sets.")] = False,
    seed: Annotated[int, typer.Option(help="The seed of the wording and order.")] = DEFAULT_SEED,
    out: OutOption = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    shard: ShardOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Measure how many independent observations an echo is worth to a model or a pipeline.

    Run the same command again to resume.
    """
    from relayloop.cli import terminal
    from relayloop.cli.progress import show_progress
    from relayloop.sim.benchmarks import echo

    with show_progress() as progress:
        study = echo.measure_echoes(
            model,
            echoes=echoes,
            sets=sets,
            quick=quick,
            seed=seed,
            out=out,
            workers=workers,
            ray=ray,
            shard=shard,
            cache=not no_cache,
            progress=progress,
            readout=readout,
            adapter=adapter,
            dtype=dtype,
            device=device,
            labels=labels,
            url=url,
        )
    terminal.exit_if_unfinished(study)
    from relayloop.cli.reports import echo as echo_report

    terminal.print_lines(*echo_report.list_findings(study), "")
    terminal.print_table(echo_report.build_summary_table(study))
    report_path = echo_report.write_echo_report(study)
    terminal.print_lines(*echo_report.list_notes(study), f"Report: {report_path}")
