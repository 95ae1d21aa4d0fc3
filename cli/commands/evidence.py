"""Commands on the user's own transcripts and prompts. Each docstring is a command's help text."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from relayloop.cli.commands.options import (
    DEFAULT_CUTOFF,
    AdapterOption,
    CutoffOption,
    DeviceOption,
    DtypeOption,
    LabelsOption,
    ModelOption,
    NoCacheOption,
    ReadoutOption,
    UrlOption,
)

app = typer.Typer()


@app.command("audit")
def audit_files(
    files: Annotated[
        list[Path], typer.Argument(help="Transcripts as JSON, or reports as CSV or .xlsx.")
    ],
    infer: Annotated[
        bool,
        typer.Option(
            "--infer",
            help="Propose the lineage of posts from their text. "
            "A --model reads them in place of the default models.",
        ),
    ] = False,
    lineage_only: Annotated[
        bool,
        typer.Option(
            "--lineage-only", help="With --infer: only who copied whom, with no neural model."
        ),
    ] = False,
    model: ModelOption = None,
    adapter: AdapterOption = None,
    dtype: DtypeOption = None,
    device: DeviceOption = None,
    labels: LabelsOption = None,
    url: UrlOption = None,
    readout: ReadoutOption = None,
    no_cache: NoCacheOption = False,
    question: Annotated[str | None, typer.Option(help="Overrides the table's question.")] = None,
    prior: Annotated[float | None, typer.Option(help="Overrides the file's prior.")] = None,
    reliability: Annotated[
        float | None, typer.Option(help="The reliability of each source that has none in the file.")
    ] = None,
    citations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of citing and cited ids.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HEADER", help="Your header for a column. Repeat for more."),
    ] = None,
    outcomes: Annotated[
        tuple[str, str] | None, typer.Option(metavar="YES NO", help="The table's two outcomes.")
    ] = None,
    neutral: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="A stance that takes no side.")
    ] = None,
    cutoff: CutoffOption = DEFAULT_CUTOFF,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Draw the graph, and export CSV, GraphML and PROV-JSON."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON line for each file.")
    ] = False,
) -> None:
    """Show which of your reports echo which observation, and what that does to a belief."""
    from relayloop.bench.evidence.table_layout import TableLayout
    from relayloop.common.errors import InputError

    layout = TableLayout(
        _parse_columns(column or []), citations, outcomes, tuple(neutral or ()), question
    )
    options = {
        "model": model,
        "adapter": adapter,
        "dtype": dtype,
        "device": device,
        "labels": labels,
        "url": url,
        "readout": readout,
    }
    model_options: dict[str, Any] = {name: value for name, value in options.items() if value}
    model_options["cache"] = not no_cache
    output_directories = _list_output_directories(files, out)
    if infer:
        from relayloop.cli.commands.inference import run_inference

        run_inference(
            files,
            output_directories,
            layout=layout,
            reader_options=model_options,
            lineage_only=lineage_only,
            prior=prior,
            reliability=reliability,
            cutoff=cutoff,
            as_json=as_json,
        )
    elif lineage_only:
        raise InputError("--lineage-only needs --infer")
    else:
        from relayloop.cli.commands.coded_audit import run_audit

        run_audit(
            files,
            output_directories,
            layout=layout,
            scorer_options=model_options,
            prior=prior,
            reliability=reliability,
            cutoff=cutoff,
            as_json=as_json,
        )


def _parse_columns(assignments: list[str]) -> dict[str, str]:
    from relayloop.common.errors import InputError

    columns: dict[str, str] = {}
    for assignment in assignments:
        name, _, header = assignment.partition("=")
        if not header or name.strip().lower() in columns:
            raise InputError(f"--column: expected NAME=HEADER once for a name, got {assignment!r}")
        columns[name.strip().lower()] = header
    return columns


def _list_output_directories(files: list[Path], out: Path | None) -> list[Path]:
    if out is None:
        return []
    if len(files) == 1:
        return [out]
    return [out / f"{number}-{file.stem}" for number, file in enumerate(files, 1)]


@app.command("score")
def score_file(
    file: Annotated[Path, typer.Argument(help='JSON Lines of {"prompt": ...}.')],
    model: ModelOption = None,
    adapter: AdapterOption = None,
    dtype: DtypeOption = None,
    device: DeviceOption = None,
    labels: LabelsOption = None,
    url: UrlOption = None,
    readout: ReadoutOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Print each line of a prompts file with its `log_odds`."""
    from relayloop.cli import terminal
    from relayloop.cli.progress import show_progress
    from relayloop.common.errors import prefix_errors
    from relayloop.models.loading import load_scorer
    from relayloop.models.prompt_scoring import read_prompts, score_prompts

    lines, prompts = read_prompts(file)
    scorer = load_scorer(
        model,
        adapter=adapter,
        dtype=dtype,
        device=device,
        labels=labels,
        url=url,
        readout=readout,
        cache=not no_cache,
    )
    with show_progress() as progress, prefix_errors(file):
        scores = score_prompts(scorer, prompts, progress)
    for line, log_odds in zip(lines, scores, strict=True):
        print(json.dumps(line | {"log_odds": log_odds}))
    terminal.warn_of_precision_noise(scorer)


@app.command("cache")
def manage_cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all cached scores.")] = False,
) -> None:
    """Show the score cache, or clear it."""
    from relayloop import models
    from relayloop.cli import terminal

    if clear:
        models.clear_cache()
    path = models.get_cache_path()
    score_counts = models.cached_scores()
    size_mib = path.stat().st_size / 2**20 if score_counts else 0
    terminal.print_lines(
        f"{path}: {sum(score_counts.values()):,} scores, {size_mib:.1f} MiB",
        *(f"{count:>12,}  {model}" for model, count in score_counts.items()),
    )
