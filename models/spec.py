"""The schema of a `[models.NAME]` table. `resolution` and `loading` read what it refers to."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ModelWrapValidatorHandler, model_validator

from relayloop.common import plugins
from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.common.validation import (
    CaseInsensitive,
    Integer,
    Location,
    Probability,
    Reference,
    Schema,
    match_key_case,
    validate_data,
)
from relayloop.models.readouts.answer import AnswerReadout
from relayloop.models.readouts.readout import Readout
from relayloop.models.readouts.registry import get_readout
from relayloop.models.rules import RULE_SCORERS, create_scaled_scorer
from relayloop.models.served.endpoint import TRANSPORT_KEYS, Endpoint

Precision = Annotated[Literal["float32", "bfloat16", "nf4"], CaseInsensitive]
ScoringPrecision = Annotated[Literal["float32", "float16", "bfloat16", "nf4"], CaseInsensitive]
Device = Annotated[str, CaseInsensitive, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]
_SCALED_SHORTHAND = re.compile(r"scaled:(?P<slope>[-+.\d][^,]*)(?:,(?P<intercept>.+))?", re.I)
_LOCAL_ONLY_KEYS = {"adapter", "dtype", "device", "memory_mib"}


def is_rule(name: str) -> bool:
    """Return whether `name` is `exact`, `naive` or `scaled[:SLOPE[,INTERCEPT]]`."""
    return name.lower() in (*RULE_SCORERS, "scaled") or bool(_SCALED_SHORTHAND.fullmatch(name))


class ModelSpec(Schema):
    """The keys that specify one scorer."""

    model_config = ConfigDict(extra="allow")

    kind: Reference = "transformers"
    """`transformers`, `openai` (implied by `url`), `exact`, `naive`, `scaled` (with `slope` and
    `intercept`), or `module:name` with its parameters as further keys."""
    name: Location | None = None
    """A hub id, a directory, or a server's name for the model. By default the adapter's base."""
    revision: str | None = None
    """A branch, tag or commit on the hub. For a server, your own name for its weights."""
    adapter: Location | None = None
    """`bundled:NAME`, a hub id or a directory."""
    dtype: ScoringPrecision | None = None
    """By default float32, or nf4 for an adapter that was trained on NF4 weights. On CUDA, float16
    for a model that has no adapter from relayloop."""
    device: Device = "auto"
    """`auto` is CUDA, else MPS, else the CPU. Or `cpu`, `mps`, `cuda`, `cuda:N`."""
    labels: tuple[str, str] | None = None
    """The tokens for yes and no. By default the adapter's, else YES and NO, else Yes and No."""
    memory_mib: Annotated[Integer, Field(ge=1)] = 1024
    """The size of the key-value cache. By default an eighth of a CUDA device's memory, and
    elsewhere at most half of the available memory."""
    readout: Annotated[str, CaseInsensitive] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """`answer` (the default), `logits` (the paper's prompt, and the default with an `adapter`),
    `choice`, `stated`, `read`, or `probability` for a function."""
    max_tokens: Annotated[Integer, Field(ge=1)] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """The token limit of a `stated` reply. By default 8,192, or 20 for a local model that answers
    at once."""
    certainty: Probability | None = Field(
        default=None, gt=0.5, exclude_if=lambda value: value is None
    )
    """The probability that replaces a stated 1 in a simulation. By default 0.9995."""

    @model_validator(mode="wrap")
    @classmethod
    def _infer_kind(cls, table: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(table, dict):
            return validate(table)
        values = {str(key).lower(): value for key, value in table.items()}
        if "url" in values and "kind" not in values:
            table = table | {"kind": "openai"}
        elif shorthand := _SCALED_SHORTHAND.fullmatch(str(values.get("kind"))):
            parameters = plugins.validate_arguments(create_scaled_scorer, shorthand.groupdict("0"))
            table = values | {"kind": "scaled"} | parameters
        spec = validate(table)
        if spec.is_served and "name" in values:
            # A server's name for a model is never a path, so undo its resolution as one.
            spec.__dict__["name"] = values["name"]
        spec._check_keys()
        return spec

    def _check_keys(self) -> None:
        if self.is_user_defined:
            return  # its parameters are validated when its module is imported
        if self.kind == "scaled":
            plugins.validate_arguments(create_scaled_scorer, self.options)
        elif self.kind in RULE_SCORERS:
            if self.options:
                key = next(iter(self.options))
                raise InputError(f"`{key}` is for language models, not for {self.kind!r}")
        elif self.is_language_model:
            self._check_language_model_keys()
        else:
            kinds = [*RULE_SCORERS, "scaled", "transformers", "openai"]
            raise make_unknown_name_error("kind of model", self.kind, kinds)

    def _check_language_model_keys(self) -> None:
        if self.is_served:
            validate_data(Endpoint, self.model_extra)
            if not self.name:
                raise InputError("give the `name` by which the server knows the model")
            if keys := _LOCAL_ONLY_KEYS & self.options.keys():
                raise InputError(f"`{min(keys)}` applies to local models only; remove it")
        elif self.model_extra:
            key = next(iter(self.model_extra))
            raise make_unknown_name_error("key", key, [*ModelSpec.model_fields, "url"])
        get_readout(self.readout)

    @property
    def is_local(self) -> bool:
        """Whether it is a language model that runs in this process."""
        return self.kind == "transformers"

    @property
    def is_served(self) -> bool:
        """Whether it is a language model behind a server."""
        return self.kind == "openai"

    @property
    def is_language_model(self) -> bool:
        """Whether it is a local or served language model."""
        return self.is_local or self.is_served

    @property
    def is_user_defined(self) -> bool:
        """Whether `kind` refers to a user's code."""
        return plugins.is_user_reference(self.kind)

    @property
    def readout_class(self) -> type[Readout]:
        """The readout of a language model. Other scorers are shown with the paper's prompt."""
        if not self.is_language_model:
            return get_readout(None)
        if self.readout is None and self.adapter is None:
            return AnswerReadout
        return get_readout(self.readout)

    @property
    def endpoint(self) -> Endpoint:
        """The server of a served model."""
        return validate_data(Endpoint, self.model_extra)

    @property
    def options(self) -> dict[str, Any]:
        """The keys other than `kind` whose values differ from the defaults."""
        return self.model_dump(exclude={"kind"}, exclude_defaults=True)

    @property
    def label(self) -> str:
        """A short name for directories and tables."""
        if self.kind == "scaled":
            slope = plugins.validate_arguments(create_scaled_scorer, self.options)["slope"]
            return f"scaled-{slope:g}"
        name = Path(self.adapter or self.name or self.kind).name
        return name.replace(":", "-") if self.is_served else name.rpartition(":")[2]

    @property
    def identity(self) -> dict[str, Any]:
        """The keys that can change its results."""
        table = self.model_dump(mode="json")
        if not self.readout_class.is_default:
            table["readout"] = self.readout_class.name  # also where it is implied
        if self.is_served:
            for key in TRANSPORT_KEYS:
                table.pop(match_key_case(key, table), None)
        return table
