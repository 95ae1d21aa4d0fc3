"""Send requests to a server, and classify the ways in which they fail."""

import threading
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

import openai
from pydantic import BaseModel, ValidationError

from relayloop.bench.scorer import Failure
from relayloop.common.errors import BackendUnavailableError, InputError, summarize_error
from relayloop.models.served.completion import Completion, find_completion_fault
from relayloop.models.served.endpoint import OPENAI_KEY_VARIABLE, Endpoint

RequestFields = Mapping[str, Any]
"""Fields of a request's JSON body, other than the model and the messages."""

_REJECTED_STATUSES = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
_UNAUTHORIZED_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_NOT_FOUND_STATUSES = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
_COMPLETIONS_PATH = "/chat/completions"
_FAULT_EXTENSION = "relayloop_fault"


class ServerConfigurationError(InputError, BackendUnavailableError):
    """The server refuses every request, so a study stops and no prompt is blamed."""


class RequestRejection(Failure):
    """The server rejected a request as invalid, for example because its prompt is too long."""


class _Tokenization(BaseModel):
    tokens: list[int]


class ChatClient:
    """A client for the model `model_name` at `endpoint`. Threads may share it."""

    def __init__(self, endpoint: Endpoint, model_name: str) -> None:
        self._endpoint = endpoint
        self._model_name = model_name
        self._api_key = endpoint.read_api_key()
        self._thread_state = threading.local()
        event_hooks: dict[str, list[Any]] = {
            "request": [self._prepare_request],
            "response": [_expose_fault],
        }
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key=self._api_key or "none",
            timeout=endpoint.timeout,
            max_retries=endpoint.retries,
            http_client=openai.DefaultHttpxClient(event_hooks=event_hooks),
        )

    def request_completion(
        self, prompt: str, fields: RequestFields
    ) -> Completion | RequestRejection:
        """Send one chat completion request, with the endpoint's retries.

        Parameters
        ----------
        prompt
            The content of the one user message.
        fields
            Further fields, such as `max_tokens`. The endpoint's `extra_body` overrides them.

        Returns
        -------
        Completion or RequestRejection
            The completion, or a rejection for HTTP status 400, 413 or 422.

        Raises
        ------
        ServerConfigurationError
            If the API key, the URL or the model's name is wrong.
        BackendUnavailableError
            If every attempt fails for another reason.
        """
        url = self._endpoint.url
        messages = [{"role": "user", "content": prompt}]
        body = {"model": self._model_name, "messages": messages, **fields}
        body |= self._endpoint.extra_body
        self._thread_state.attempt_count = 0
        try:
            content = self._client.post(_COMPLETIONS_PATH, cast_to=bytes, body=body)
            return Completion.model_validate_json(content)
        except openai.APIError as error:
            status = getattr(error, "status_code", None)
            reason = self._describe_error(error)
        # Raise outside the handler, since a chained exception could print the API key.
        if status in _REJECTED_STATUSES:
            message = f"the server refused the request ({reason})"
            return RequestRejection(message, is_server_fault=True)
        if status in _UNAUTHORIZED_STATUSES:
            raise ServerConfigurationError(
                f"{url} denied access ({reason}); check the API key in "
                f"{self._endpoint.key_variable}"
            )
        if status in _NOT_FOUND_STATUSES:
            raise ServerConfigurationError(f"{url}: check the URL and the model's name ({reason})")
        count = self._thread_state.attempt_count
        attempts = "1 attempt" if count == 1 else f"{count} attempts"
        raise BackendUnavailableError(f"the request to {url} failed after {attempts} ({reason})")

    def negotiate_fields(
        self, prompt: str, candidates: Iterable[RequestFields], advice: str = ""
    ) -> tuple[RequestFields, Completion]:
        """Return the first of `candidates` that the server accepts with `prompt`, and its reply.

        Raises
        ------
        ServerConfigurationError
            If it rejects them all, as some providers do for an invalid API key. The message has
            each distinct reason, and ends with `advice`.
        """
        reasons = []
        for fields in candidates:
            completion = self.request_completion(prompt, fields)
            if isinstance(completion, Completion):
                return fields, completion
            reasons.append(completion.message)
        raise ServerConfigurationError(
            f"{self._endpoint.url}: {'; '.join(dict.fromkeys(reasons))}. Check the API key in "
            f"{self._endpoint.key_variable}, `name` and `extra_body`{advice}"
        )

    def fetch_token_id(self, text: str) -> int | None:
        """Return the id of `text` from vLLM's route `/tokenize`, if it is one token. Else None."""
        url = self._endpoint.url.rstrip("/").removesuffix("/v1") + "/tokenize"
        body = {"model": self._model_name, "prompt": text, "add_special_tokens": False}
        self._thread_state.attempt_count = 0
        try:
            content = self._client.post(url, cast_to=bytes, body=body, options={"max_retries": 0})
            token_ids = _Tokenization.model_validate_json(content).tokens
        except (openai.APIError, ValidationError):
            return None
        return token_ids[0] if len(token_ids) == 1 else None

    def _prepare_request(self, request: Any) -> None:
        """Count an attempt, and rebuild its headers unless the host is OpenAI's.

        The openai package adds headers from `OPENAI_CUSTOM_HEADERS`, `OPENAI_ORG_ID` and other
        variables, and would send them to any host.
        """
        self._thread_state.attempt_count += 1
        if self._endpoint.key_variable == OPENAI_KEY_VARIABLE:
            return
        headers = {
            "Host": request.url.netloc.decode(),
            "Accept": "application/json",
            "Content-Type": "application/json",
            "Content-Length": str(len(request.read())),
            "User-Agent": self._client.user_agent,
        }
        if "Authorization" in request.headers:  # a redirect to another origin has removed it
            headers["Authorization"] = f"Bearer {self._api_key or 'none'}"
        request.headers.clear()
        request.headers.update(headers)

    def _describe_error(self, error: openai.APIError) -> str:
        """Return the server's or the network's reason for `error`, without the API key."""
        if isinstance(error, openai.APIStatusError):
            response = error.response
            default = f"HTTP {response.status_code}: {response.text}"
            reason = response.extensions.get(_FAULT_EXTENSION, default)
        else:
            reason = f"{error} {error.__cause__ or ''}"
        if self._api_key:
            reason = reason.replace(self._api_key, "***")
        return summarize_error(" ".join(reason.split()))


def _expose_fault(response: Any) -> None:
    """Give a faulty completion an error status, so that the openai package retries it."""
    is_completion = response.request.url.path.endswith(_COMPLETIONS_PATH)
    if is_completion and response.is_success and (fault := find_completion_fault(response.read())):
        response.extensions[_FAULT_EXTENSION] = f"HTTP {response.status_code}, but {fault}"
        response.status_code = HTTPStatus.BAD_GATEWAY
