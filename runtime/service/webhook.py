"""Posting each event as JSON."""

import json
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from string import punctuation
from urllib.parse import quote

from qareid.runtime.results import Event
from qareid.runtime.service.addresses import parse_address
from qareid.runtime.support.progress import warn

PATIENCE = 10.0  # seconds
NEVER_ACCEPTED = (400, 413, 422)  # the fault is that event's, which must not hold up the rest


class Webhook:
    """It follows no redirect and takes no proxy, so events go only to the host that was named."""

    def __init__(self, url: str) -> None:
        self.address = parse_address(url, "--webhook", {"http": 80, "https": 443})
        self.headers = {"Content-Type": "application/json", "User-Agent": "qareid"}
        if self.address.user or self.address.password:
            login = b64encode(f"{self.address.user}:{self.address.password}".encode()).decode()
            self.headers["Authorization"] = f"Basic {login}"

    def refresh(self, *_: object) -> None:
        """It has no state."""

    def close(self) -> None:
        """Each event has its own connection."""

    def send(self, number: int, event: Event) -> None:
        address = self.address
        connect = HTTPSConnection if address.scheme == "https" else HTTPConnection
        target = quote(f"/{address.target.removeprefix('/')}", punctuation)
        with closing(connect(address.host, address.port, timeout=PATIENCE)) as connection:
            connection.request("POST", target, json.dumps(event), self.headers | {"X-Qareid-Event": str(number)})
            with connection.getresponse() as response:
                status = response.status
        if status in NEVER_ACCEPTED:
            warn(f"{address.name} refused event {number} with status {status}, so it is not sent again")
        elif not 200 <= status < 300:
            raise ConnectionError(f"it answers with status {status}")
