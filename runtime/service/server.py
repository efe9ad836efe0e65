"""The HTTP application, and the server that it runs in."""

import socket
import sys
import time
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.service import correcting, reading, searching, watching
from qareid.runtime.service.access import LARGEST_BODY, MOST_FILES, Guard
from qareid.runtime.service.metrics import Timing, request_times
from qareid.runtime.service.service import Service
from qareid.runtime.service.web import answer
from qareid.runtime.support.background import in_background

GRACE = 5  # seconds for the requests that are under way when the service ends
NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


async def refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        reasons = (f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in error.errors()[:5])
        return answer({"detail": "; ".join(reasons)}, 422)
    is_ours = isinstance(error, FileError) and error.path.is_relative_to(request.app.state.service.gallery.store.path)
    return answer({"detail": str(error)}, 503 if is_ours or isinstance(error, OSError) else 400)


def make_app(service: Service, token: str, hosts: Collection[str] | None = ()) -> FastAPI:
    """It has no page of interactive docs, which would load from another host."""
    app = FastAPI(
        title="qareid",
        version="1",
        docs_url=None,
        redoc_url=None,
        telemetry=NO_TELEMETRY,
        max_body_size=LARGEST_BODY,
        form_limits={"max_files": MOST_FILES, "max_fields": 1000, "max_part_size": 10_000},
        exception_handlers=dict.fromkeys((QaReidError, OSError, RequestValidationError), refuse),
    )
    app.state.service, app.state.times = service, request_times()
    for module in (reading, searching, correcting, watching):
        app.include_router(module.router)
    app.add_middleware(Guard, token=token, hosts=hosts)
    app.add_middleware(Timing, times=app.state.times)

    def with_security() -> dict[str, Any]:
        schema = FastAPI.openapi(app)
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"token": []}]}

    app.openapi = with_security  # type: ignore[method-assign]
    return app


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except (OSError, OverflowError) as error:
        raise QaReidError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms for its header's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = "localhost" if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/"


def show_link(url: str, token: str) -> None:
    """Only on a terminal, and not through the log. A browser sends what follows # to no server."""
    if terminal := next((each for each in (sys.stderr, sys.__stdout__) if each and each.isatty()), None):
        print(f"Sign in: {url}#token={quote(token)}", file=terminal, flush=True)


@contextmanager
def serving(
    service: Service, listener: socket.socket, token: str, hosts: Collection[str] = ()
) -> Iterator[Future[None]]:
    """Beyond loopback, a machine has names that are not known here, so any is answered to unless `hosts` are given."""
    app = make_app(service, token, hosts if hosts or is_loopback(listener) else None)
    quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}  # paths hold names
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", timeout_graceful_shutdown=GRACE, **quiet))
    running = in_background(server.run, [listener])
    try:
        while not (server.started or running.done()):
            time.sleep(0.01)
        yield running
    finally:
        service.closing.set()
        server.should_exit = True
        running.result()
