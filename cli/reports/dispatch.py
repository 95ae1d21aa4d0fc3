"""Write the report that suits the kind of study in a directory."""

from pathlib import Path
from typing import Any

from relayloop.bench.echo.analysis import EchoManifest, read_echo_study
from relayloop.bench.metrics.comparison import ComparisonManifest, read_comparison
from relayloop.bench.metrics.evaluation import EvaluationManifest, read_evaluation
from relayloop.bench.weighting.analysis import WeightingManifest, read_weighting
from relayloop.cli.reports.comparison import write_comparison_report
from relayloop.cli.reports.echo import write_echo_report
from relayloop.cli.reports.evaluation import write_evaluation_report
from relayloop.cli.reports.simulation import write_simulation_report
from relayloop.cli.reports.weighting import write_weighting_report
from relayloop.common.errors import InputError
from relayloop.common.manifest import Manifest, read_manifest
from relayloop.common.study_directory import StudyDirectory
from relayloop.sim.results.manifest import SimulationManifest
from relayloop.sim.results.reader import read_results


def write_report(results: StudyDirectory[Any] | str | Path) -> Path:
    """Write `report.html` and `figures/` for a simulation or any study of the benchmark.

    Parameters
    ----------
    results
        The result of `sim.run`, `sim.weighting` or `measure_echoes`, or an output directory.

    Returns
    -------
    Path
        The `report.html` in that directory.

    Raises
    ------
    InputError
        If the directory holds no finished study of one of these kinds.
    """
    directory = results.directory if isinstance(results, StudyDirectory) else Path(results)
    kind = read_manifest(directory, Manifest).kind
    match kind:
        case SimulationManifest.KIND:
            return write_simulation_report(read_results(directory))
        case WeightingManifest.KIND:
            return write_weighting_report(read_weighting(directory))
        case EchoManifest.KIND:
            return write_echo_report(read_echo_study(directory))
        case EvaluationManifest.KIND:
            return write_evaluation_report(read_evaluation(directory))
        case ComparisonManifest.KIND:
            return write_comparison_report(read_comparison(directory), directory)
    raise InputError(
        f"{directory}: expected the output of `run`, `bench evaluate`, `bench weighting`, "
        f"`bench echo` or `bench compare`, got a study of the kind {kind!r}"
    )
