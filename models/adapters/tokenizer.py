"""The tokenizer and the chat template that were saved with an adapter."""

import hashlib
from copy import deepcopy
from typing import Any

from relayloop.common.input_files import parse_json, read_text
from relayloop.models.adapters.card import Adapter

_TEMPLATE_FILE = "chat_template.jinja"
_TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
_VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
_OTHER_FILES = ("merges.txt", "added_tokens.json", "special_tokens_map.json")


def compute_tokenizer_digest(adapter: Adapter) -> str | None:
    """Return the SHA-256 of the tokenizer files of `adapter`, or None if it has none."""
    file_names = (_TEMPLATE_FILE, _TOKENIZER_CONFIG_FILE, *_VOCABULARY_FILES, *_OTHER_FILES)
    paths = (adapter.directory / file_name for file_name in file_names)
    contents = [path.read_bytes() for path in paths if path.is_file()]
    return hashlib.sha256(b"".join(contents)).hexdigest() if contents else None


def load_adapter_tokenizer(adapter: Adapter, base_tokenizer: Any) -> Any:
    """Return the tokenizer that `adapter` was trained with.

    A vocabulary or a chat template that was not saved with `adapter` comes from `base_tokenizer`,
    which is not modified.
    """
    from transformers import AutoTokenizer  # slow to import, and not needed for the digest

    template = _read_chat_template(adapter)
    if any((adapter.directory / file_name).is_file() for file_name in _VOCABULARY_FILES):
        tokenizer: Any = AutoTokenizer.from_pretrained(adapter.directory, trust_remote_code=False)
    elif template:
        tokenizer = deepcopy(base_tokenizer)
    else:
        return base_tokenizer
    tokenizer.chat_template = template or base_tokenizer.chat_template
    return tokenizer


def _read_chat_template(adapter: Adapter) -> str | dict[str, str] | None:
    """Return the saved template, or templates by name. Its own file has priority."""
    template_path = adapter.directory / _TEMPLATE_FILE
    config_path = adapter.directory / _TOKENIZER_CONFIG_FILE
    if template_path.is_file():
        return read_text(template_path)
    if not config_path.is_file():
        return None
    config = parse_json(read_text(config_path))
    template: str | list[dict[str, str]] | None = config.get("chat_template")
    if isinstance(template, list):
        return {entry["name"]: entry["template"] for entry in template}
    return template
