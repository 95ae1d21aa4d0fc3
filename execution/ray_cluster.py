"""Connect to a Ray cluster or start a private one, and wait until it has a usable node."""

import logging
import os
import secrets
import site
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from relayloop.common.errors import BackendUnavailableError, InputError, summarize_error
from relayloop.common.resources import get_cpu_count

Resources = dict[str, float]

_SCALE_UP_TIMEOUT_SECONDS = 30 * 60


def import_ray() -> Any:
    """Return the module `ray`. Raise `InputError` if it is not installed."""
    try:
        import ray
    except ImportError:
        raise InputError("Ray is not installed; install relayloop with the extra `ray`") from None
    return ray


@contextmanager
def connect_to_cluster(address: str | bool | None) -> Iterator[bool]:
    """Connect to `address` for the block. An existing connection is reused and left open.

    Yields
    ------
    bool
        Whether this call started a private cluster, as it does if `address` is True or "local".

    Raises
    ------
    BackendUnavailableError
        If the cluster is unreachable or rejects this process's token.
    """
    ray = import_ray()
    if ray.is_initialized():
        yield False
        return
    is_private = address in (True, "local")
    with ExitStack() as stack:
        if is_private:
            stack.enter_context(_require_new_token())
            stack.callback(ray.shutdown)
            with isolate_new_nodes():
                ray.init(
                    "local",
                    num_cpus=get_cpu_count(),
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
        else:
            stack.callback(ray.shutdown)
            try:
                ray.init(address, logging_level=logging.ERROR)
            except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
                message = f"cannot connect to Ray at {address}: {summarize_error(error)}"
                raise BackendUnavailableError(message) from None
        yield is_private


@contextmanager
def isolate_new_nodes() -> Iterator[None]:
    """Make the Ray nodes that start in the block listen on loopback and contact no other host.

    Ray queries cloud metadata services unless it finds a cluster file in the home directory, so
    it gets a temporary one.
    """
    from ray._private import ray_constants

    with TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        # This process read RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER into the constant on importing Ray.
        with (
            patch.dict(os.environ, environment),
            patch.object(ray_constants, "ENABLE_RAY_CLUSTER", new=False),
        ):
            yield


def wait_for_nodes(required: Resources) -> list[Resources]:
    """Return the resources of each live node, once one of them has `required`.

    If none has, the request for them makes an autoscaler start such a node.

    Raises
    ------
    BackendUnavailableError
        If no such node joins before the timeout.
    """
    ray = import_ray()

    def list_nodes() -> list[Resources]:
        return [node["Resources"] for node in ray.nodes() if node["Alive"]]

    if not any(required.keys() <= node.keys() for node in list_nodes()):
        problem = f"the Ray cluster has no node with a {' and a '.join(required)}"
        duration = f"{_SCALE_UP_TIMEOUT_SECONDS / 60:.0f} minutes"
        warnings.warn(f"{problem}; waiting up to {duration} for one", stacklevel=2)
        request = ray.util.placement_group([required])
        try:
            if not request.wait(_SCALE_UP_TIMEOUT_SECONDS):
                raise BackendUnavailableError(f"{problem} after {duration}; start a worker node")
        finally:
            ray.util.remove_placement_group(request)
    return list_nodes()


@contextmanager
def _require_new_token() -> Iterator[None]:
    """Turn on Ray's authentication for the block, with a token that exists only in memory."""
    environment = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    try:
        with patch.dict(os.environ, environment):
            _reload_authentication_settings()
            yield
    finally:
        _reload_authentication_settings()


def _reload_authentication_settings() -> None:
    """Make Ray read the mode and the token again. It caches both, and has no public reset."""
    raylet = import_ray()._raylet
    raylet.Config.initialize("")
    raylet.AuthenticationTokenLoader.instance().reset_cache()
