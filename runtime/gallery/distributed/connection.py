"""Starting or joining Ray, without the calls that it makes to other hosts by default."""

import logging
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from threading import current_thread, main_thread
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._private.node import Node

from qareid.runtime.errors import QaReidError
from qareid.runtime.support.cores import CORES

# With clusters "off", Ray takes loopback for its address, and does not find one by a route to a public DNS server.
# A process that joins a cluster gets its address from its node all the same.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
PATIENCE = 5.0  # seconds for a head node to answer. Ray itself would try for minutes.


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A program's own connection is used as it is, and stays open."""
    if ray.is_initialized():
        if address != "auto":
            raise QaReidError('this program is connected to Ray already; pass ray="auto" to use that connection')
        yield
        return
    if address not in ("local", "auto"):
        check_head(address)
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, PRIVATE))
        # Ray read these two on import. Under `uv run`, the second uploads the working folder, footage and all.
        stack.enter_context(
            patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
        )
        options = stack.enter_context(local_options()) if address == "local" else {}
        stack.callback(ray.shutdown, wait_for_processes=True)
        start(address, options)
        yield


@contextmanager
def local_options() -> Iterator[dict[str, Any]]:
    # Even with no dashboard and no statistics, Ray's API server asks three clouds' metadata addresses where it runs.
    # No option leaves it out. Finding a TPU would ask one too.
    with patch.object(Node, "start_api_server"), TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        yield {"include_dashboard": False, "num_cpus": CORES, "resources": {"TPU": 0}, "_temp_dir": folder}


def start(address: str, options: dict[str, Any]) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        hint = "" if address == "local" else "; run this on a node of the cluster, with its token and its Ray version"
        raise QaReidError(f"cannot use Ray at {address}: {str(error).rstrip('.')}{hint}") from error
    finally:
        if current_thread() is main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray puts its own there


def check_head(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port) or parts.path or parts.username:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), PATIENCE).close()
    except ValueError:
        raise QaReidError("--ray takes local, auto, or the HOST:PORT of a cluster that this machine is in") from None
    except OSError as error:
        raise QaReidError(f"no Ray cluster answers at {address}: {error.strerror or error}") from error
