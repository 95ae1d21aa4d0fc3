"""Parameters whose value differs between the members of a group."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    RootModel,
    WrapValidator,
    model_serializer,
    model_validator,
)

from relayloop.common.errors import InputError
from relayloop.common.validation import Number, Probability, Schema, UnitInterval, validate_data

_BETA_MARGIN = 1e-12  # keeps a Beta draw strictly between 0 and 1


def _preserve_integer(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate a number without converting an int, since a study's hash tells 1 from 1.0."""
    number = validate(value)
    return value if isinstance(value, int) else number


_Bound = Annotated[Number, WrapValidator(_preserve_integer)]
_Shape = Annotated[Number, Field(gt=0), WrapValidator(_preserve_integer)]


class Distribution(Schema):
    """An alternative to a number: each member of a group draws its own value. Give one key."""

    uniform: tuple[_Bound, _Bound] | None = None
    """The lower and upper bounds."""
    beta: tuple[_Shape, _Shape] | None = None
    """The two shape parameters."""
    choice: Annotated[list[Any], Field(min_length=1)] | None = None
    """Equally likely values."""

    @model_validator(mode="after")
    def _check_single_key(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise InputError("a distribution has exactly one of `uniform`, `beta` and `choice`")
        return self

    @model_serializer
    def _serialize_single_key(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.model_fields_set}

    def compute_quantile(self, probability: float) -> Any:
        """Return the value at the cumulative `probability`."""
        if self.uniform:
            lower, upper = map(float, self.uniform)
            return lower + probability * (upper - lower)
        if self.choice:
            return self.choice[int(probability * len(self.choice))]
        from scipy.special import betaincinv  # slow to import

        alpha, beta = map(float, self.beta or (1, 1))
        return min(max(float(betaincinv(alpha, beta, probability)), _BETA_MARGIN), 1 - _BETA_MARGIN)

    def list_extremes(self) -> list[Any]:
        """Return values whose validity implies that of every draw: the bounds, or all choices."""
        return self.choice or [self.compute_quantile(0), self.compute_quantile(1)]


def parse_distribution(value: Any) -> Distribution | None:
    """Return `value` as a `Distribution`, or None if it is not a table with one of its keys."""
    if isinstance(value, dict) and any(key.lower() in Distribution.model_fields for key in value):
        return validate_data(Distribution, value)
    return None


def sample_number(value: float | Distribution, draw: Callable[[], float]) -> float:
    """Return `value` as a float, or for a distribution its quantile at `draw()`."""
    return float(value.compute_quantile(draw()) if isinstance(value, Distribution) else value)


def _validate_varying(number_schema: type[RootModel[float]], value: Any) -> float | Distribution:
    if distribution := parse_distribution(value):
        for extreme in distribution.list_extremes():
            validate_data(number_schema, extreme)
        return distribution
    number: float = _preserve_integer(value, lambda raw: validate_data(number_schema, raw).root)
    return number


def _make_varying_validator(number_type: Any, schema_type: Any = UnitInterval) -> PlainValidator:
    validate = partial(_validate_varying, RootModel[number_type])
    return PlainValidator(validate, json_schema_input_type=schema_type | Distribution)


_SERIALIZE_BY_VALUE = PlainSerializer(lambda value: value)

VaryingUnitInterval = Annotated[
    float | Distribution, _make_varying_validator(UnitInterval), _SERIALIZE_BY_VALUE
]
"""A number from 0 to 1, or a distribution of such numbers."""
VaryingNumber = Annotated[
    float | Distribution, _make_varying_validator(Number, Number), _SERIALIZE_BY_VALUE
]
"""Any finite number, or a distribution."""
VaryingProbability = Annotated[
    float | Distribution, _make_varying_validator(Probability), _SERIALIZE_BY_VALUE
]
"""A number strictly between 0 and 1, or a distribution of such numbers."""
