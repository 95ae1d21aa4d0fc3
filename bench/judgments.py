"""The judgments file: JSON Lines of transcripts, each with a human's log odds."""

import json
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from relayloop.bench.evidence.files import NonEmptyString, parse_transcript, serialize_transcript
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.render import render
from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.input_files import read_json_lines
from relayloop.common.validation import Integer, Number, Schema, validate_data

_Index = Annotated[Integer, Field(ge=0)]
_EXCERPT_LENGTH = 40


@dataclass(frozen=True)
class Judgment:
    """One human's log odds of YES after reading `transcript`. The other fields are optional."""

    transcript: Transcript
    log_odds: float
    run: int | None = None
    episode: int | None = None
    round: int | None = None
    agent: str | None = None
    group: str | None = None
    unit: str | None = None
    """The independent unit. Judgments of different units share no world."""
    exact_log_odds: float | None = None

    @cached_property
    def prompt(self) -> str:
        """The rendered transcript."""
        return render(self.transcript)


class _JudgmentLine(Schema):
    """One line of a judgments file. The keys are written in this order."""

    format: Literal[1] = 1
    run: _Index | None = None
    episode: _Index | None = None
    round: _Index | None = None
    agent: NonEmptyString | None = None
    group: NonEmptyString | None = None
    unit: NonEmptyString | None = None
    transcript: dict[str, Any]
    prompt: str | None = None
    log_odds: Number
    exact_log_odds: Number | None = None


def encode_judgment(judgment: Judgment) -> bytes:
    """Return `judgment` as one line of a judgments file, with its final newline."""
    converted = {"format": 1, "transcript": serialize_transcript(judgment.transcript)}
    line = {
        key: converted[key] if key in converted else getattr(judgment, key)
        for key in _JudgmentLine.model_fields
    }
    return f"{json.dumps(line)}\n".encode()


def read_judgments(path: str | Path) -> dict[int, Judgment]:
    """Read and validate a judgments file.

    Parameters
    ----------
    path
        A UTF-8 JSON Lines file. Each line needs `transcript` and `log_odds`. A byte order mark,
        CRLF line endings and blank lines are accepted.

    Returns
    -------
    dict
        The judgments by line number, counted from 1.

    Raises
    ------
    InputError
        If the file is unreadable, too large or empty, or a line is invalid. The message names
        `path`, the line and the key.
    """
    judgments = {}
    with prefix_errors(path):
        for line_number, data in read_json_lines(Path(path)).items():
            with prefix_errors(f"line {line_number}"):
                judgments[line_number] = _parse_judgment(data)
        if not judgments:
            raise InputError("has no judgments; add lines with `transcript` and `log_odds`")
    return judgments


def _parse_judgment(data: object) -> Judgment:
    # A later format may have other keys, so this check precedes the schema's.
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > 1:
        raise InputError(f"format: must be 1, got {data['format']}; upgrade relayloop")
    line = validate_data(_JudgmentLine, data)
    with prefix_errors("transcript"):
        transcript = parse_transcript(line.transcript)
    judgment = Judgment(transcript, **line.model_dump(exclude={"format", "transcript", "prompt"}))
    if line.prompt is not None and line.prompt != judgment.prompt:
        start = len(commonprefix([line.prompt, judgment.prompt]))  # noqa: RUF071 (not paths)
        excerpt = slice(start, start + _EXCERPT_LENGTH)
        raise InputError(
            f"prompt: has {line.prompt[excerpt]!r} at character {start + 1}, but `transcript` "
            f"renders as {judgment.prompt[excerpt]!r}; correct `transcript`, or remove `prompt`"
        )
    return judgment
