"""The schema of the `[wording]` table. Field docstrings generate docs/reference.md."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from relayloop.bench.evidence.files import NonEmptyString
from relayloop.common.errors import InputError
from relayloop.common.validation import Integer, Number, Schema, resolve_path


def _resolve_rewriter_name(name: str, info: ValidationInfo) -> str:
    return resolve_path(name, info.context or Path()) if ":" in name else name


RewriterName = Annotated[str, Field(min_length=1), AfterValidator(_resolve_rewriter_name)]
"""A model's name, whose case matters, or `module:name`."""


class WordingTable(Schema):
    """The texts of reports, and whether listeners are shown anything else."""

    text_only: bool = False
    """Show listeners each report's text, without its author and its citations."""
    yes: list[NonEmptyString] = Field(default_factory=list)
    """First-hand accounts of an observation of YES. Each observation draws another one."""
    no: list[NonEmptyString] = Field(default_factory=list)
    """The same for an observation of NO."""
    instruction: NonEmptyString = "Rewrite this sentence in other words:"
    """Precedes the parent's text in the prompt of a model that `relay.rewrite` names."""
    temperature: Annotated[Number, Field(gt=0, le=2)] = 0.7
    """The temperature at which that model's reply is sampled."""
    max_tokens: Annotated[Integer, Field(ge=1, le=100_000)] = 128
    """The number of tokens after which that reply is cut."""

    @model_validator(mode="after")
    def _check_accounts(self) -> Self:
        if bool(self.yes) != bool(self.no):
            raise InputError("give accounts for both `yes` and `no`, or for neither")
        accounts: set[str] = set()
        for account in (*self.yes, *self.no):
            if account in accounts:
                raise InputError(f"the account {account!r:.60} is listed twice; remove one")
            accounts.add(account)
        return self
