"""A judgments file, split into training and validation data. This module does not import torch."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from relayloop.bench.judgments import Judgment, read_judgments
from relayloop.common.errors import InputError
from relayloop.common.rng import KeyedRng

_UNITS_PER_VALIDATION_UNIT = 5


class JudgmentSample(NamedTuple):
    """A judgment, with its file and line number as `origin`."""

    origin: str
    judgment: Judgment


@dataclass(frozen=True)
class JudgmentData:
    """The judgments of one file. No unit has samples in both `training` and `validation`."""

    sha256: str
    """The digest of the file's bytes."""
    training: list[JudgmentSample]
    validation: list[JudgmentSample]
    validation_units: list[str]

    def describe_split(self) -> dict[str, Any]:
        """Return the file's digest and its split, for the manifest."""
        return {
            "sha256": self.sha256,
            "training_count": len(self.training),
            "validation_count": len(self.validation),
            "validation_units": self.validation_units,
        }


def load_judgment_data(path: Path, max_validation_units: int, seed: int) -> JudgmentData:
    """Read a judgments file, and hold out a fifth of its units, but at least one.

    Parameters
    ----------
    path
        The judgments file.
    max_validation_units
        The maximum number of units to hold out.
    seed
        Selects those units.

    Returns
    -------
    JudgmentData
        Both parts, each in the order of the file.

    Raises
    ------
    InputError
        If the file is invalid or has only one unit.
    """
    judgments = read_judgments(path)
    unit_by_line = _assign_units(judgments)
    units = sorted(set(unit_by_line.values()))
    if len(units) == 1:
        raise InputError(
            f"{path}: all judgments have the unit {units[0]!r}, but validation holds out whole "
            "units and so needs at least 2; export a study with more `replicates` or a higher "
            "`world.count`, or add lines with another `unit`"
        )
    held_out_count = min(max_validation_units, max(1, len(units) // _UNITS_PER_VALIDATION_UNIT))
    held_out_units = set(KeyedRng(seed, "validation units").shuffle_items(units)[:held_out_count])
    training, validation = [], []
    for line_number, judgment in judgments.items():
        sample = JudgmentSample(f"{path}: line {line_number}", judgment)
        if unit_by_line[line_number] in held_out_units:
            validation.append(sample)
        else:
            training.append(sample)
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return JudgmentData(sha256, training, validation, sorted(held_out_units))


def _assign_units(judgments: dict[int, Judgment]) -> dict[int, str]:
    """Return each line's unit. A line without `unit` shares that of the first equal prompt."""
    unit_by_prompt: dict[str, str] = {}
    for judgment in judgments.values():
        if judgment.unit is not None:
            unit_by_prompt.setdefault(judgment.prompt, judgment.unit)
    return {
        line_number: judgment.unit
        or unit_by_prompt.setdefault(judgment.prompt, f"line {line_number}")
        for line_number, judgment in judgments.items()
    }
