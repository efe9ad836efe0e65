"""Who may ask: the token, and the checks that every request passes before its body is read.

There are no cookies. The app sends the token as a header, which a browser never adds for another site's page.
"""

import os
import secrets
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qareid.runtime.errors import FileError
from qareid.runtime.sources.address import value_of
from qareid.runtime.support.files import PRIVATE_FILE, atomic_file

TOKEN_FILE = "token"
PUBLIC = ("/", "/health", "/openapi.json")  # they say nothing of the gallery
LARGEST_BODY, MOST_FILES = 32_000_000, 64
HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


def given_token() -> str:
    """From QAREID_TOKEN, or the file that QAREID_TOKEN_FILE names. Empty if there is none."""
    is_set = "QAREID_TOKEN" in os.environ or os.environ.get("QAREID_TOKEN_FILE")
    return value_of("${QAREID_TOKEN}").strip() if is_set else ""


def kept_token(folder: Path) -> str:
    """Made on first use. One that others could read is replaced."""
    path = folder / TOKEN_FILE
    try:
        if (os.name == "nt" or not path.stat().st_mode & 0o077) and (token := path.read_text("utf-8-sig").strip()):
            return token
    except FileNotFoundError:
        pass
    except OSError as error:
        raise FileError.of(error, path) from None
    with atomic_file(path, PRIVATE_FILE) as partial:
        partial.write_text(f"{(token := secrets.token_urlsafe(32))}\n")
    return token


def is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False


def host_in(authority: str) -> str:
    with suppress(ValueError):
        return (urlsplit(f"//{authority}").hostname or "").rstrip(".")
    return ""


def is_from_another_site(headers: Headers) -> bool:
    """Browsers say so themselves over HTTPS and on loopback. Elsewhere they give the page's origin."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


class Guard:
    """Whatever is not PUBLIC needs the token, so a new route is closed. With `hosts`, no other name is answered to."""

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str] | None) -> None:
        self.app, self.token = app, os.fsencode(token)
        self.hosts = None if hosts is None else {"localhost", *map(host_in, hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self.refusal(scope["path"], Headers(scope=scope)) or self.app)(scope, receive, send_guarded)

    def refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        scheme, _, token = headers.get("authorization", "").encode("latin-1").partition(b" ")
        has_token = scheme.lower() == b"bearer" and secrets.compare_digest(token.strip(), self.token)
        if path not in PUBLIC and not has_token:
            detail = "this needs the token, as `Authorization: Bearer TOKEN`"
            return JSONResponse({"detail": detail}, 401, {"www-authenticate": "Bearer"})
        host = host_in(headers.get("host", ""))
        if self.hosts is not None and host not in self.hosts and not is_address(host):  # as after DNS rebinding
            return JSONResponse({"detail": "the service does not answer to this name; see --allow-host"}, 403)
        if path not in PUBLIC and is_from_another_site(headers):
            return JSONResponse({"detail": "requests from another site's page are refused"}, 403)
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return JSONResponse({"detail": f"a request may hold at most {LARGEST_BODY // 10**6} MB"}, 413)
        return None
