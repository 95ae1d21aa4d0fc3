"""What a manifest records about each scorer."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from relayloop.bench.scorer import Scorer


class _Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class PrecisionNoise(_Description):
    """The difference, in log odds, between scores in a reduced precision and in float32."""

    mean: float | None = None
    max: float | None = None
    prompts: int | None = None
    """The number of validation prompts that were compared."""
    not_measured: str | None = None
    """The reason why the other fields are missing."""


class LanguageModelDescription(_Description):
    """A local or served language model. A field that does not apply to its kind is None."""

    model: str | None = None
    """The scorer's name in the study."""
    kind: Literal["transformers", "openai"]
    name: str
    url: str | None = None
    revision: str | None = None
    fingerprint: str | None = None
    adapter: str | None = None
    adapter_hash: str | None = None
    training: dict[str, Any] | None = None
    """The training configuration in the adapter's card."""
    precision: str | None = None
    device: str | None = None
    labels: list[str]
    prompt_format: int | None = None
    packed: bool | None = None
    """Whether prompts were scored as a packed prefix tree."""
    label_probability: float | None = None
    """The mean probability of the two tokens that the readout scores, on validation prompts."""
    request_fields: dict[str, Any] | None = None
    """The sampling and thinking fields that a server was sent, by type of request."""
    precision_noise: PrecisionNoise | None = None
    readout: str | None = None
    """None for `logits`."""


class OtherScorerDescription(_Description):
    """A rule or a user's scorer, with any keys that its `describe` method returns."""

    model: str | None = None
    """The scorer's name in the study."""


ScorerDescription = Annotated[
    LanguageModelDescription | OtherScorerDescription, Field(union_mode="left_to_right")
]


def describe_scorer(scorer: Scorer, name: str) -> ScorerDescription:
    """Return the description of `scorer`, which the study refers to as `name`."""
    fields = {"kind": type(scorer).__qualname__}
    if hasattr(scorer, "describe"):
        fields = scorer.describe()
    return TypeAdapter(ScorerDescription).validate_python({"model": name, **fields})
