"""The schema of a training configuration file. Its defaults are the paper's table 4."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from relayloop.bench.families.splits import DATA_SEED, MAX_FAMILIES
from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.common.input_files import find_toml, read_toml
from relayloop.common.overrides import apply_overrides, normalize_overrides
from relayloop.common.validation import (
    CaseInsensitive,
    Integer,
    Location,
    Number,
    Schema,
    validate_data,
)
from relayloop.models.spec import Device, Precision
from relayloop.train.objectives import ARITHMETIC, JUDGMENTS, OBJECTIVES

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("presets/*.toml"))}
"""The path of each shipped configuration file, by preset name."""

NETWORK_FILE = "network.safetensors"
"""The file in an adapter's directory that holds the narrow network's own weights."""

PositiveInteger = Annotated[Integer, Field(ge=1, le=MAX_FAMILIES)]


class ModelConfig(Schema):
    """The `[model]` table: the frozen base model."""

    name: Location
    """A hub id or a directory."""
    revision: str | None = None
    dtype: Precision = "nf4"
    """The precision of the frozen weights. `nf4` is QLoRA, with double quantisation and bfloat16
    arithmetic."""
    device: Device = "auto"
    labels: tuple[str, str] | None = None
    """The tokens for YES and NO. By default they are chosen for the tokenizer."""

    @property
    def quantization(self) -> Literal["nf4"] | None:
        """The quantisation with which the adapter is scored by default. None means float32."""
        return "nf4" if self.dtype == "nf4" else None


class DataConfig(Schema):
    """The `[data]` table: the training and validation families, or a judgments file."""

    seed: Integer = DATA_SEED
    families: PositiveInteger = 4000
    """The number of training families. The `judgments` objective does not use it."""
    validation: PositiveInteger = 400
    """The number of validation families, or the maximum number of held-out units of `file`."""
    max_length: PositiveInteger = 768
    """The maximum number of tokens in a prompt. A longer prompt is an error."""
    file: Location | None = Field(default=None, exclude_if=lambda value: value is None)
    """The judgments file of the `judgments` objective."""

    def check_prompt_length(self, origin: str, token_count: int) -> None:
        """Raise `InputError`, naming the prompt's `origin`, if `token_count` exceeds the limit."""
        if token_count > self.max_length:
            raise InputError(
                f"{origin} has a prompt of {token_count} tokens, but data.max_length is "
                f"{self.max_length} and prompts are never truncated; increase data.max_length"
            )


class LoraConfig(Schema):
    """The `[lora]` table: the adapter's hyperparameters."""

    rank: Annotated[Integer, Field(ge=1, le=1024)] = 32
    alpha: PositiveInteger = 64
    dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.05
    save_as: Annotated[Literal["float32", "float16"], CaseInsensitive] = "float32"
    """The dtype of the exported weights."""


class NarrowNetworkConfig(Schema):
    """The `[narrow]` table: the network that replaces the base's upper layers."""

    frozen_layers: Annotated[Integer, Field(ge=0)] = 4
    blocks: Annotated[Integer, Field(ge=4)] = 5
    width: Annotated[Integer, Field(ge=8, le=1024)] = 80
    start: Location | None = None
    """The output directory of an `arithmetic` run, which supplies the initial weights."""
    measurements: PositiveInteger = 800
    """The number of validation transcripts on which the card's ranges are measured."""

    @property
    def layer_count(self) -> int:
        """The number of the base's layers in use: the frozen ones, input, blocks and output."""
        return self.frozen_layers + self.blocks + 2


class OptimizerConfig(Schema):
    """The `[optimiser]` table: the batch size and the learning rate schedule."""

    updates: PositiveInteger = 500
    families_per_update: PositiveInteger = 16
    """The batch size. For the `judgments` objective it counts judgments."""
    learning_rate: Annotated[Number, Field(gt=0)] = 2e-4
    warmup: Annotated[Integer, Field(ge=0)] = 15
    """The number of updates of linear warm-up, before the cosine decay."""
    weight_decay: Annotated[Number, Field(ge=0)] = 0.0
    clip: Annotated[Number, Field(gt=0)] = 1.0
    """The maximum norm of the gradient."""


class Config(Schema):
    """A validated training configuration. docs/training.md lists its keys."""

    format: Literal[1] = 1
    objective: Annotated[str, CaseInsensitive] = "lqet"
    seed: Integer = 0
    """Seeds the adapter's initial weights, the order of the families, and dropout."""
    validate_every: PositiveInteger = 125
    """The number of updates between validations."""
    checkpoint_every: PositiveInteger = 25
    """The number of updates between checkpoints."""
    model: ModelConfig
    data: DataConfig = DataConfig()
    lora: LoraConfig = LoraConfig()
    narrow: NarrowNetworkConfig | None = Field(default=None, exclude_if=lambda value: value is None)
    optimiser: OptimizerConfig = OptimizerConfig()

    @field_validator("objective")
    @classmethod
    def _check_objective_name(cls, name: str) -> str:
        valid_names = [*OBJECTIVES, JUDGMENTS, ARITHMETIC]
        if name not in valid_names:
            raise make_unknown_name_error("objective", name, valid_names)
        return name

    @model_validator(mode="after")
    def _check_data_file(self) -> Self:
        if self.objective == JUDGMENTS and self.data.file is None:
            raise InputError(
                "the `judgments` objective requires data.file; set it to the path of a judgments "
                "file"
            )
        if self.objective != JUDGMENTS and self.data.file is not None:
            raise InputError(
                f"data.file requires the `judgments` objective, got `{self.objective}`; set "
                "objective=judgments, or remove data.file"
            )
        return self

    @model_validator(mode="after")
    def _check_narrow_keys(self) -> Self:
        if self.narrow is None:
            if self.objective == ARITHMETIC:
                raise InputError(
                    "the `arithmetic` objective requires a [narrow] table; see its preset"
                )
            return self
        if self.objective in (JUDGMENTS, "reading"):
            raise InputError(
                f"the narrow network cannot train on the `{self.objective}` objective; remove the "
                "[narrow] table"
            )
        if self.objective != ARITHMETIC and self.narrow.start is None:
            raise InputError(
                f"objective={self.objective} on the narrow network requires narrow.start; set it "
                "to the output directory of `relayloop train arithmetic`"
            )
        if self.model.dtype != "float32":
            raise InputError(
                f"model.dtype must be float32 for the narrow network, got {self.model.dtype}"
            )
        if self.lora != LoraConfig(save_as=self.lora.save_as):
            raise InputError(
                f"the narrow network uses only `save_as` from [lora], got {self.lora}; "
                "remove the other keys"
            )
        return self

    def get_identity(self) -> dict[str, Any]:
        """Return the keys that identify the adapter.

        These are all but `checkpoint_every`, the device, `data.file` and `narrow.start`. `train`
        adds the digests of those files, so a run can resume after they have moved.
        """
        excluded_keys: dict[str, Any] = {
            "checkpoint_every": True,
            "model": {"device"},
            "data": {"file"},
            "narrow": {"start"},
        }
        return self.model_dump(exclude=excluded_keys)


def load_config(name: str | Path, values: Mapping[str, Any] | None = None) -> Config:
    """Read and validate a training configuration.

    Parameters
    ----------
    name
        The path of a TOML file, or the name of a preset.
    values
        Overrides by dotted key, such as `{"optimiser.updates": 100}`.

    Returns
    -------
    Config
        The configuration, with `values` applied.

    Raises
    ------
    InputError
        If the file cannot be found or parsed, or a key is invalid.
    """
    path = find_toml(name, PRESETS)
    with prefix_errors(name):
        table = apply_overrides(read_toml(path), normalize_overrides(values or {}))
        return validate_data(Config, table, path.parent)
