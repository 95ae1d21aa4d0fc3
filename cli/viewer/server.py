"""Serve the viewer on the loopback interface."""

import socket
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from relayloop.cli.viewer.session import ViewerSession
from relayloop.common.errors import InputError

_LOOPBACK_ADDRESS = "127.0.0.1"


def view(
    scenario: str | Path,
    values: Mapping[str, Any] | None = None,
    *,
    port: int = 8765,
    cache: bool = True,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the viewer for a scenario, until the process is interrupted.

    Parameters
    ----------
    scenario
        A TOML file, or the name of a shipped scenario.
    values
        Overrides by dotted key.
    port
        The port on 127.0.0.1. 0 selects any free port.
    cache
        Whether language models use the score cache on disk.
    on_ready
        Called with the viewer's URL once the port is open.

    Raises
    ------
    InputError
        If the extra `view` is not installed, the scenario is invalid or too large to draw, or
        `port` is unavailable.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise InputError("the viewer is not installed; install relayloop with the extra `view`")
    import uvicorn

    from relayloop.cli.viewer.app import create_app

    app = create_app(ViewerSession(scenario, values or {}, cache))
    try:
        server_socket = socket.create_server((_LOOPBACK_ADDRESS, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port}: {error}; choose another --port") from None
    with server_socket:
        on_ready(f"http://{_LOOPBACK_ADDRESS}:{server_socket.getsockname()[1]}")
        config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)
        uvicorn.Server(config).run([server_socket])
