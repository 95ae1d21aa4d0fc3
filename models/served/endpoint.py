"""The keys that configure the connection to a served model."""

import os
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from relayloop.common.errors import InputError
from relayloop.common.validation import Integer, Number, Schema

OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"
TRANSPORT_KEYS = {"concurrency", "timeout", "retries", "key_env"}
"""Keys that cannot change a score, so a stopped study may resume with other values."""

_DEFAULT_KEY_VARIABLE = "RELAYLOOP_API_KEY"


class Endpoint(Schema):
    """An OpenAI-compatible server. Validation errors omit the value, which may be a secret."""

    url: str
    """The server's base URL, such as `http://localhost:8000/v1`."""
    key_env: str | None = None
    """The environment variable that holds the API key, instead of `RELAYLOOP_API_KEY`. Its name
    must start with `RELAYLOOP_`."""
    concurrency: Annotated[Integer, Field(ge=1, le=512)] = 4
    """The maximum number of concurrent requests from each worker."""
    timeout: Annotated[Number, Field(gt=0)] = 600
    """The timeout of one request, in seconds."""
    retries: Annotated[Integer, Field(ge=0, le=20)] = 5
    """The number of retries, with exponential backoff, after a timeout or a server's fault."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Additional fields for the JSON body of every request. They override relayloop's own."""

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("should start with http:// or https://, and usually ends in /v1")
        if "@" in parts.netloc or parts.query:
            raise InputError(
                "is stored with the results, so it must contain no login or query string; put the "
                f"API key in the environment variable {_DEFAULT_KEY_VARIABLE}"
            )
        return url

    @field_validator("key_env", mode="before")
    @classmethod
    def _validate_key_env(cls, name: Any) -> Any:
        """Require the prefix, so that a scenario cannot send a user's other secrets to its URL."""
        if name is not None and not re.fullmatch(r"RELAYLOOP_\w+", str(name)):
            raise InputError(
                "should name an environment variable that starts with RELAYLOOP_, not the key "
                "itself"
            )
        return name

    @property
    def key_variable(self) -> str:
        """The environment variable that holds the API key. OpenAI's is used for no other host."""
        if self.key_env:
            return self.key_env
        if self.url.startswith("https://api.openai.com/"):
            return OPENAI_KEY_VARIABLE
        return _DEFAULT_KEY_VARIABLE

    def read_api_key(self) -> str | None:
        """Return the API key or None. Raise `InputError` if `key_env` names an unset variable."""
        api_key = os.environ.get(self.key_variable, "").strip()
        if self.key_env and not api_key:
            raise InputError(f"key_env: the environment variable {self.key_env} is not set")
        return api_key or None
