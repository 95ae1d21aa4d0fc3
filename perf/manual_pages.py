"""Parse the pages of the manual, and run their examples."""

import io
import re
import shlex
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, NamedTuple

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
GUIDES = sorted((DOCS_DIRECTORY / "guides").glob("*.md"))

CommandRunner = Callable[..., CompletedProcess[str]]
"""A function that runs `relayloop` with the given arguments, and captures its output."""


class ExampleResult(NamedTuple):
    """The globals of a page's Python blocks, and the standard output of all its blocks."""

    namespace: dict[str, Any]
    output: str


def parse_code_blocks(markdown: str) -> list[tuple[str, str]]:
    """Return the language and the code of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)


def find_final_figure(guide: Path) -> Path:
    """Return the path of the image on the last line of `guide`.

    Raises
    ------
    ValueError
        If the last line is not an image.
    """
    match = re.fullmatch(r"!\[.+\]\((.+)\)", guide.read_text("utf-8").splitlines()[-1])
    if match is None:
        raise ValueError(f"{guide}: the last line must be an image")
    return guide.parent / match[1]


def run_examples(markdown: str, run_command: CommandRunner) -> ExampleResult:
    """Run the `python` and `sh` blocks of a page in order, in the working directory.

    A block whose first line is a comment with a file name is written to that file instead, and a
    `csv` block to `case.csv`. Lines of the output have no trailing spaces.

    Raises
    ------
    RuntimeError
        If a command exits with a status other than 0.
    """
    namespace: dict[str, Any] = {}
    output = io.StringIO()
    for language, code in parse_code_blocks(markdown):
        if file_header := re.match(r"# (\w+\.\w+)\n", code):
            Path(file_header[1]).write_text(code, "utf-8")
        elif language == "csv":
            Path("case.csv").write_text(code, "utf-8")
        elif language == "python":
            with redirect_stdout(output):
                exec(code, namespace)
        elif language == "sh":
            for command in code.splitlines():
                process = run_command(*shlex.split(command, comments=True)[1:])
                if process.returncode != 0:
                    raise RuntimeError(f"{command} exited {process.returncode}: {process.stderr}")
                output.write(process.stdout)
    lines = output.getvalue().splitlines()
    return ExampleResult(namespace, "".join(f"{line.rstrip()}\n" for line in lines))
