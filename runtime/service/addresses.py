"""The addresses of receivers. Any part after the port may be a secret, so no message shows one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from urllib.parse import unquote, urlsplit

from qareid.runtime.errors import QaReidError
from qareid.runtime.sources.address import HOST, VARIABLE, encoded, split_login, value_of


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    target: str = field(repr=False)  # the path and the query
    user: str = field(repr=False)
    password: str = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def key(self) -> str:
        """What its queue is known by. A new password does not change it."""
        return sha256(f"{self.name}{self.target}".encode(errors="replace")).hexdigest()


def parse_address(given: str, option: str, ports: Mapping[str, int]) -> Address:
    """`ports` has the schemes that are allowed. `${NAME}` may stand for any part, or for all of it."""
    text = given.strip()
    scheme, _, rest = (value_of(text).strip() if VARIABLE.fullmatch(text) else text).partition("://")
    login, place = split_login(rest)
    if re.search("[/?#]", login):
        raise QaReidError(f"{option} is ambiguous: write / ? # in a password as %2F %3F %23, and @ in a path as %40")
    place = VARIABLE.sub(lambda variable: value_of(variable[0]), place)
    user, _, password = login.partition(":")
    try:
        parts = urlsplit(f"//{place}")
        if not (HOST.match(place) and parts.hostname):
            raise ValueError
        port = parts.port or ports[scheme.lower()]
    except ValueError, KeyError:
        forms = " or ".join(f"{each}://[user:password@]host[:port][/path]" for each in ports)
        raise QaReidError(f"{option} must look like {forms}") from None
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    return Address(scheme.lower(), parts.hostname, port, target, unquote(encoded(user)), unquote(encoded(password)))
