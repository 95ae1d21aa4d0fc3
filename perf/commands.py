"""Time each command and its Python call, on small and large inputs: `python -m perf.commands`.

No case uses a neural model. A command's time is that of its whole process, and a call's excludes
the imports.
"""

import re
import resource
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import typer

from perf.timing import measure_command

_IMPORTS = """
from relayloop import bench, sim
from relayloop.bench import lineage
from relayloop.cli import reports
for package in (bench, sim, lineage, reports):
    for name in package.__all__:
        getattr(package, name)
"""


class Case(NamedTuple):
    """A command, and the Python call that computes the same result."""

    command: str
    call: str | None = None
    setup: str | None = None
    """The call of a function in `perf.command_inputs` that writes the input files."""


def _iter_cases() -> Iterator[Case]:
    yield Case("--help")
    yield Case("list")
    yield Case("schema", "sim.json_schema()")
    yield Case("check trust-rules", "sim.estimate(sim.load_study('trust-rules'))")
    yield from _iter_network_cases()
    yield from _iter_audit_cases()
    for person_count in (30, 1000):
        setup = f"write_judgment_table({person_count})"
        yield Case("fit judgments.csv", "sim.fit('judgments.csv', 'advice')", setup)
    yield from _iter_result_cases()
    yield from _iter_benchmark_cases()


def _iter_network_cases() -> Iterator[Case]:
    for agent_count, suffix in [(30, "csv"), (10_000, "csv"), (10_000, "graphml"), (10_000, "gml")]:
        call = f"sim.estimate(sim.load_study('{suffix}.toml'))"
        yield Case(f"check {suffix}.toml", call, f"write_network_scenarios({agent_count})")


def _iter_audit_cases() -> Iterator[Case]:
    for report_count in (20, 100_000):
        setup = f"write_report_files({report_count})"
        for file_name in ("mesh.json", "mesh.csv"):
            call = f"bench.audit([bench.read_transcript('{file_name}')])"
            yield Case(f"audit {file_name}", call, setup)
        for file_name in ("chain.csv", "mesh.csv"):
            call = f"reports.write_audit(bench.read_transcript('{file_name}'), 'out')"
            yield Case(f"audit {file_name} --out out", call, setup)
    for post_count in (20, 10_000):
        call = "lineage.audit_posts(lineage.read_posts('posts.csv'), lineage_only=True).totals"
        command = "audit posts.csv --infer --lineage-only"
        yield Case(command, call, f"write_post_table({post_count})")


def _iter_result_cases() -> Iterator[Case]:
    for run_count in (200, 20_000):
        setup = f"write_sweep_results({run_count})"
        yield Case(
            "plan sweep --endpoint feedback_drift --width 0.01",
            "sim.plan_sample_size(sim.read_results('sweep'), 'feedback_drift', 0.01)",
            setup,
        )
        yield Case(
            "crossings sweep --endpoint human_relays --level 3",
            "sim.find_crossings(sim.read_results('sweep'), 'human_relays', 3)",
            setup,
        )
        yield Case("report sweep", "reports.write_report('sweep')", setup)


def _iter_benchmark_cases() -> Iterator[Case]:
    functions = {"evaluate": "evaluate", "weighting": "weighting", "echo": "measure_echoes"}
    for name, function in functions.items():
        command = f"bench {name} --model naive --out out"
        yield Case(f"{command} --quick", f"sim.{function}('naive', out='out', quick=True)")
        yield Case(command, f"sim.{function}('naive', out='out')")
    for seed_count in (1, 3):
        names = [str(index) for index in range(2 * seed_count)]
        call = f"bench.compare({names[:seed_count]}, {names[seed_count:]})"
        command = f"bench compare {' '.join(names)} --out out"
        yield Case(command, call, f"write_evaluations({seed_count})")


def get_child_cpu_seconds() -> float:
    """Return the CPU time of this process's terminated children."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _time_statement(imports: str, statement: str) -> float:
    """Execute `imports` and then `statement`, and return the CPU seconds of the latter."""
    namespace: dict[str, Any] = {}
    exec(imports, namespace)
    start = time.process_time()
    exec(statement, namespace)
    return time.process_time() - start


def _call_in_subprocess(function: Callable[..., float], *arguments: str) -> float:
    """Call `function` in a new process, since a command's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def _measure_case(case: Case, root: Path, *, times_call: bool) -> list[str]:
    """Return the cells of the row of `case`. Its inputs are written below `root` if missing."""
    directory = root / re.sub(r"\W+", "_", case.setup or "empty")
    directory.mkdir(parents=True, exist_ok=True)
    with chdir(directory):
        if case.setup and not Path("complete").exists():
            _call_in_subprocess(_time_statement, "from perf.command_inputs import *", case.setup)
            Path("complete").touch()
        shutil.rmtree("out", ignore_errors=True)
        start = get_child_cpu_seconds()
        seconds, peak_gib = measure_command(*shlex.split(case.command))
        cpu_seconds = get_child_cpu_seconds() - start
        call_seconds = ""
        if case.call and times_call:
            shutil.rmtree("out", ignore_errors=True)
            call_seconds = f"{_call_in_subprocess(_time_statement, _IMPORTS, case.call):.2f}"
    figures = [f"{value:.2f}" for value in (seconds, cpu_seconds, peak_gib)]
    return [case.command, case.setup or "", *figures, call_seconds]


def main(only: str = "", calls: bool = True, inputs: Path | None = None) -> None:
    """Print a row for each case whose command and input match the regular expression `only`.

    With `inputs`, the generated files are kept in that directory for the next run.
    """
    print("| Command | Input | Wall s | CPU s | Peak GiB | Python call, CPU s |")
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = (inputs or Path(temporary_directory)).resolve()
        for case in _iter_cases():
            if re.search(only, f"{case.command} {case.setup}"):
                print("|", " | ".join(_measure_case(case, root, times_call=calls)), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
