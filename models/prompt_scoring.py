"""Score prompts that are given as text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from relayloop.bench.prompts.calculator import parse_prompt
from relayloop.bench.scorer import Scorer, check_scores, score_transcripts
from relayloop.common.errors import prefix_errors
from relayloop.common.input_files import read_json_lines
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.common.validation import match_key_case, validate_data
from relayloop.models.readouts.logits import LogitsReadout


class _PromptLine(BaseModel):
    prompt: str


def read_prompts(path: str | Path) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the objects in the JSON Lines file at `path`, and the `prompt` of each.

    Raises
    ------
    InputError
        If the file cannot be parsed or a line has no `prompt`.
    """
    lines, prompts = [], []
    with prefix_errors(path):
        for line_number, line in read_json_lines(Path(path)).items():
            with prefix_errors(f"line {line_number}"):
                prompts.append(_extract_prompt(line))
            lines.append(line)
    return lines, prompts


def _extract_prompt(line: object) -> str:
    if isinstance(line, dict) and (key := match_key_case("prompt", line)) in line:
        line = {"prompt": line[key]}
    return validate_data(_PromptLine, line).prompt


def score_prompts(
    scorer: Scorer, prompts: Sequence[str], progress: ProgressCallback = ignore_progress
) -> list[float]:
    """Score text prompts.

    Parameters
    ----------
    scorer
        A language model with the `logits` readout accepts any text. Other scorers accept only
        prompts in relayloop's format, which are parsed into transcripts.
    prompts
        The prompts, without a chat template.
    progress
        Receives the progress of a language model.

    Returns
    -------
    list of float
        The log odds of YES for each prompt.

    Raises
    ------
    InputError
        If a prompt cannot be parsed or has no usable result.
    """
    if isinstance(scorer, LogitsReadout):
        scores = check_scores(scorer.model.score_labels(prompts, scorer.model.labels, progress))
    else:
        transcripts = []
        for number, prompt in enumerate(prompts, 1):
            with prefix_errors(f"prompt {number}"):
                transcripts.append(parse_prompt(prompt))
        scores = score_transcripts(scorer, transcripts)
    return [score.log_odds for score in scores]
