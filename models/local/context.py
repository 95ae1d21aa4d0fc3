"""Read a model's context length from its configuration, without its weights or torch."""

from collections.abc import Mapping
from typing import Any

from relayloop.common.errors import prefix_errors
from relayloop.common.input_files import parse_json, read_text

_CONFIG_FILE = "config.json"
_CONTEXT_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len")


def get_context_length(config: Mapping[str, Any]) -> int | None:
    """Return the maximum number of tokens that `config` states, or None if it has no limit."""
    text_config = config.get("text_config") or config
    return next((text_config[key] for key in _CONTEXT_LENGTH_KEYS if text_config.get(key)), None)


def read_context_length(name: str, revision: str | None) -> int | None:
    """Return the context length of the model `name` at `revision`, or None if it has no limit.

    Raises
    ------
    InputError
        If the model's configuration cannot be fetched or parsed.
    """
    from relayloop.models.hub import fetch_files  # huggingface_hub is slow to import

    path = fetch_files("model", name, revision, patterns=(_CONFIG_FILE,)).directory / _CONFIG_FILE
    with prefix_errors(path):
        return get_context_length(parse_json(read_text(path)))
