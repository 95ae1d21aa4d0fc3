"""The `relayloop` command. Each subcommand imports its libraries when it runs, so help is fast."""

import io
import sys
import warnings

import typer

from relayloop.cli.commands import bench, evidence, fitting, planning, scenarios, training
from relayloop.common.garbage_collection import reduce_garbage_collection
from relayloop.common.resources import limit_threads_to_cpu_quota

_FAILURE_STATUS = 1
_BAD_INPUT_STATUS = 2

app = typer.Typer(
    help="Simulate human-AI feedback loops, and measure every belief against the exact one.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(scenarios.app)
app.add_typer(planning.app)
app.add_typer(fitting.app)
app.add_typer(evidence.app)
app.add_typer(training.app)
app.add_typer(bench.app, name="bench")


def main() -> None:
    """Run the command in `sys.argv`.

    An `InputError` exits with status 2, and an `OSError` or `MemoryError` with status 1. Each
    prints one message and no traceback.
    """
    _configure_process()
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        from relayloop.common.errors import InputError  # a subclass of ValueError

        if not isinstance(error, InputError | OSError | MemoryError):
            raise
        from relayloop.cli import terminal

        status = _BAD_INPUT_STATUS if isinstance(error, InputError) else _FAILURE_STATUS
        terminal.exit_with_error(error, status)


def _configure_process() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal's encoding may lack a character
        sys.stdout.reconfigure(errors="backslashreplace")
    limit_threads_to_cpu_quota()
    reduce_garbage_collection()
