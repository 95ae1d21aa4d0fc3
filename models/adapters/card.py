"""Find an adapter's files and read its card, which records how it was trained."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.bench.training_ranges import TrainingRanges
from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.common.input_files import parse_json, read_text
from relayloop.common.validation import Schema, validate_data
from relayloop.models.adapters.migration import migrate_card

CARD_FILE = "card.json"
WEIGHTS_FILE = "adapter_model.safetensors"
CONFIG_FILE = "adapter_config.json"
BUNDLED_ADAPTERS = {
    path.parent.name: path.parent
    for path in sorted(Path(__file__).parent.glob(f"bundled/*/{CARD_FILE}"))
}
"""The directory of each bundled adapter, by its name without the prefix `bundled:`."""
BUNDLED_ADAPTERS["robust"] = BUNDLED_ADAPTERS["lqet"]


class AdapterLimits(Schema):
    """What an adapter requires of the code that runs it."""

    scores_only: bool = False
    """Whether it supports only the `logits` readout."""
    needs_exact_weights: bool = False
    """Whether it subtracts some of the base's weights, which must then not be quantised."""
    layer_count: int | None = None
    """The number of the base's first layers that affect its scores. None means all."""


class Accuracy(Schema):
    """The measurement on validation transcripts from which a card's ranges come."""

    rmse: float | None
    """Of the log odds, over the transcripts inside the ranges. None if there are none."""
    transcripts_inside: int
    transcripts_measured: int
    includes_relays: bool
    """If False, each transcript was scored without its relays."""


class AdapterCard(Schema):
    """The content of `card.json`, which determines where an adapter may be used."""

    format: Literal[2] = 2
    base_model: str
    base_revision: str | None
    base_fingerprint: str
    labels: tuple[str, str]
    quantisation: Literal["nf4"] | None
    prompt_format: int
    data_seed: int
    config: dict[str, Any]
    """The complete training configuration."""
    ranges: TrainingRanges
    accuracy: Accuracy | None = None
    """None if `ranges` are those of the training data, and were not measured."""
    limits: AdapterLimits = AdapterLimits()

    @property
    def is_reader(self) -> bool:
        """Whether the adapter was trained to classify single reports, not to score transcripts."""
        return self.config.get("objective") == "reading"


@dataclass(frozen=True)
class Adapter:
    """A peft adapter whose files are on this machine."""

    name: str
    directory: Path
    card: AdapterCard | None
    """None for an adapter that another tool trained."""

    def compute_digest(self) -> str:
        """Return the SHA-256 of the adapter's configuration and weights."""
        paths = (self.directory / file_name for file_name in (CONFIG_FILE, WEIGHTS_FILE))
        return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def find_adapter(name: str) -> Adapter:
    """Locate an adapter, downloading it if necessary, and read its card.

    Parameters
    ----------
    name
        `bundled:NAME`, a hub id or a directory.

    Returns
    -------
    Adapter
        Its directory and card.

    Raises
    ------
    InputError
        If the adapter is missing or incomplete, or its card is invalid or has another prompt
        format.
    """
    directory = _find_directory(name)
    for file_name in (CONFIG_FILE, WEIGHTS_FILE):
        if not (directory / file_name).is_file():
            raise InputError(
                f"the adapter {name!r} has no {file_name}; set `adapter` to a complete peft "
                "directory"
            )
    card_path = directory / CARD_FILE
    if not card_path.is_file():
        return Adapter(name, directory, card=None)
    with prefix_errors(card_path):
        card = validate_data(AdapterCard, migrate_card(parse_json(read_text(card_path))))
    if card.prompt_format != PROMPT_FORMAT:
        raise InputError(
            f"the adapter {name!r} was trained on prompt format {card.prompt_format}, and this "
            f"release writes format {PROMPT_FORMAT}; use the release that trained it, or retrain it"
        )
    return Adapter(name, directory, card)


def is_bundled(name: str) -> bool:
    """Return whether the adapter's `name` has the form `bundled:NAME`."""
    return name.lower().startswith("bundled:")


def _find_directory(name: str) -> Path:
    if not is_bundled(name):
        from relayloop.models.hub import fetch_files  # huggingface_hub is slow to import

        return fetch_files("adapter", name).directory
    directories = {f"bundled:{short_name}": path for short_name, path in BUNDLED_ADAPTERS.items()}
    if name.lower() not in directories:
        raise make_unknown_name_error("adapter", name, directories)
    return directories[name.lower()]
