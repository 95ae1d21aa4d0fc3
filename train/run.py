"""The entry point of training: from a configuration file to a finished adapter directory."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.common.manifest import Manifest
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.common.study_directory import (
    acquire_output_directory,
    choose_output_directory,
    mark_finished,
)
from relayloop.train.config import NETWORK_FILE, Config, load_config
from relayloop.train.judgment_data import JudgmentData, load_judgment_data
from relayloop.train.objectives import ARITHMETIC

if TYPE_CHECKING:
    from relayloop.train.recipe import TrainingRecipe


class TrainingManifest(Manifest):
    """The manifest of `train`."""

    KIND: ClassVar[str] = "training run"

    config: dict[str, Any]
    judgments: dict[str, Any] | None = None
    """The digest and the split of `data.file`, for the `judgments` objective."""


def train(
    config: str | Path,
    values: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Train an adapter. The same call resumes an interrupted run from its checkpoint.

    Parameters
    ----------
    config
        The path of a TOML file, or the name of a preset.
    values
        Overrides by dotted key, such as `{"optimiser.updates": 100}`.
    out
        The output directory. The default is `adapters/CONFIG-OBJECTIVE-SEED`, with a hash
        appended if that holds another run.
    progress
        Called with the stage's name and its completed and total counts.

    Returns
    -------
    Path
        The adapter's directory, which peft and `load_scorer` can load.

    Raises
    ------
    InputError
        If the configuration or `data.file` is invalid, `out` holds other files, a prompt is longer
        than `data.max_length`, or the loss is not finite.
    MemoryError
        If one family or judgment does not fit in the device's memory.
    """
    training_config = load_config(config, values)
    data = training_config.data
    judgment_data = None
    if data.file:
        judgment_data = load_judgment_data(Path(data.file), data.validation, data.seed)
    from relayloop.train import checkpoint, trainer  # these import torch

    recipe = _create_recipe(training_config, judgment_data)
    manifest = _create_manifest(recipe, judgment_data)
    run_name = f"{Path(config).stem}-{training_config.objective}-{training_config.seed}"
    directory = Path(out) if out else choose_output_directory(Path("adapters", run_name), manifest)
    with acquire_output_directory(directory, manifest) as finished_manifest:
        if not finished_manifest:
            trainer.run_training_loop(recipe, directory, progress)
            mark_finished(directory, manifest)
        (directory / checkpoint.CHECKPOINT_FILE).unlink(missing_ok=True)
    return directory


def _create_manifest(
    recipe: "TrainingRecipe", judgment_data: JudgmentData | None
) -> TrainingManifest:
    identity = [recipe.config.get_identity(), recipe.backbone.fingerprint, PROMPT_FORMAT]
    fields = {"config": recipe.config.model_dump(mode="json")}
    if judgment_data:
        identity.append(judgment_data.sha256)
        fields["judgments"] = judgment_data.describe_split()
    narrow = recipe.config.narrow
    if narrow and narrow.start:
        identity.append(hashlib.sha256(Path(narrow.start, NETWORK_FILE).read_bytes()).hexdigest())
    return TrainingManifest.from_identity(identity, **fields)


def _create_recipe(config: Config, judgment_data: JudgmentData | None) -> "TrainingRecipe":
    from relayloop.train.family_recipe import FamilyRecipe  # these import torch
    from relayloop.train.judgment_recipe import JudgmentRecipe
    from relayloop.train.narrow.arithmetic_recipe import ArithmeticRecipe
    from relayloop.train.narrow.family_recipe import NarrowFamilyRecipe
    from relayloop.train.narrow.refinement_recipe import RefinementRecipe

    if judgment_data:
        return JudgmentRecipe(config, judgment_data)
    if config.objective == ARITHMETIC:
        assert config.narrow
        return RefinementRecipe(config) if config.narrow.start else ArithmeticRecipe(config)
    return NarrowFamilyRecipe(config) if config.narrow else FamilyRecipe(config)
