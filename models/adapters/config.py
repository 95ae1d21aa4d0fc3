"""Read the keys of peft's `adapter_config.json` that relayloop needs, without importing peft."""

import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from relayloop.common.errors import prefix_errors
from relayloop.common.input_files import parse_json, read_text
from relayloop.common.validation import validate_data
from relayloop.models.adapters.card import CONFIG_FILE, Adapter

_QUANTIZED_COPY_SUFFIX = re.compile(r"(-unsloth)?-bnb-4bit/?$", re.IGNORECASE)


class AdapterConfig(BaseModel):
    """Some of the keys of a peft configuration."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    peft_type: str
    base_model_name_or_path: str | None = None
    revision: str | None = None
    """The base model's revision."""
    init_lora_weights: bool | str | None = True
    alora_invocation_tokens: list[int] | None = None
    """For aLoRA, the tokens from whose last occurrence in a prompt the adapter is active."""

    @property
    def has_standard_initialization(self) -> bool:
        """Whether it is a LoRA whose initialisation only sets weights that the file replaces."""
        return self.peft_type == "LORA" and self.init_lora_weights in (True, False, "gaussian")

    @property
    def unquantized_base_name(self) -> str | None:
        """If the base is a `-bnb-4bit` copy, its name without that suffix. Otherwise None."""
        name, match_count = _QUANTIZED_COPY_SUFFIX.subn("", self.base_model_name_or_path or "")
        return name if match_count else None

    @property
    def has_directory_base(self) -> bool:
        """Whether `base_model_name_or_path` is a path, and not a hub id."""
        name = self.base_model_name_or_path
        return bool(name and (name.startswith(("/", ".")) or Path(name).is_dir()))


def read_adapter_config(adapter: Adapter) -> AdapterConfig:
    """Return the configuration of `adapter`. Raise `InputError` if it is invalid."""
    path = adapter.directory / CONFIG_FILE
    with prefix_errors(path):
        return validate_data(AdapterConfig, parse_json(read_text(path)))
