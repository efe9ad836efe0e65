"""What the user names as a SOURCE: a folder, a file or a camera's address."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from qareid.runtime.errors import FileError, QaReidError

ADDRESS = re.compile(r"(?:(?P<name>(?:(?!:/)[^=])*)=)?(?P<scheme>[a-z][a-z0-9+]+):/+(?P<rest>.*)", re.I | re.S)
SECRET_KEY = re.compile(r"[/?&;_](?:user(?:name)?|usr|login\w*|pass\w*|pwd?|\w*token|auth\w*|\w*key|secret)=", re.I)
HARMLESS_OPTION = re.compile(r"(?:^|[?&;_])((?:channel|subtype|stream|profile|camera|chn?|id)=\w[a-z\d.]*)", re.I)
HOST = re.compile(r"(?:[\w.${}-]+|\[[\w:.%]+\])(?::\d{1,5})?(?=[/?]|$)")
NUMERIC_HOST = re.compile(r"(?:localhost|\d+(?:\.\d+){3}|\[[\w:.%]+\])(?::\d{1,5})?[/?]")
VARIABLE = re.compile(r"(\$\{\w+\})")


@dataclass(frozen=True, slots=True)
class Source:
    uri: str  # an absolute path, or an address without credentials
    name: str | None = None  # the camera's. A live camera always has one.
    is_live: bool = False
    url: str = field(default="", repr=False)  # with credentials: for FFmpeg alone

    @property
    def path(self) -> Path:
        return Path(self.uri)


def parse_source(given: str | Path) -> Source:
    """`SOURCE` or `NAME=SOURCE`. Raises FileError for a path that is not there. No error holds a password."""
    text = os.fspath(given)
    if os.path.lexists(text):
        return parse_path(text)
    if address := ADDRESS.fullmatch(text.strip()):
        return parse_address(address["name"], address["scheme"].lower(), address["rest"])
    if re.search(r":.*@", text) or SECRET_KEY.search(text):
        raise QaReidError("a source is neither a path that exists nor an address that starts with rtsp://")
    name, equals, path = text.partition("=")
    if equals and path and ("/" not in name or os.path.lexists(path)):
        return parse_path(os.path.expanduser(path), name.strip() or None)  # noqa: PTH111 (shells leave `a=~/b` alone)
    return parse_path(text)


def parse_path(text: str, name: str | None = None) -> Source:
    path = Path(text)
    if not text or not path.exists():
        raise FileError(path, "a link to nothing" if path.is_symlink() else "no such folder or file")
    # A link to a file has a name of its own, which may hold the time.
    return Source(str(path.resolve() if path.is_dir() else path.parent.resolve() / path.name), name)


def parse_address(name: str | None, scheme: str, rest: str) -> Source:
    if scheme not in ("rtsp", "rtsps"):
        raise QaReidError(f"a camera's address must start with rtsp:// or rtsps://, not {scheme}://")
    login, place = split_login(rest)
    if not HOST.match(place):
        raise QaReidError("a camera's address must look like rtsp://user:password@host:port/path")
    public = without_secrets(place)
    user, colon, password = login.partition(":")
    credentials = f"{encoded(user)}{colon}{encoded(password)}@" if login else ""
    url = f"{scheme}://{credentials}{VARIABLE.sub(lambda variable: value_of(variable[0]), place)}"
    return Source(f"{scheme}://{public}", (name or "").strip() or public.rstrip("/"), True, url)


def split_login(rest: str) -> tuple[str, str]:
    """A password may hold any character, so it ends at the last @ that is not among the options."""
    if NUMERIC_HOST.match(rest):
        return "", rest
    login = ""
    for at in re.finditer("@", rest):
        before = rest[: at.start()]
        has_host = HOST.match(rest, len(login) + bool(login))
        if has_host and SECRET_KEY.search(before, has_host.end()):
            break
        if not re.match(r"[^:]*[/?]", before):  # a user's name has no slash
            login = before
    return login, rest[len(login) + 1 :] if login else rest.removeprefix("@")


def without_secrets(place: str) -> str:
    """Any option may be a token, so only those that are known to choose a stream stay."""
    path = SECRET_KEY.split(place.partition("?")[0], maxsplit=1)[0]
    options = "&".join(HARMLESS_OPTION.findall(place[len(path) :]))
    return f"{path}?{options}" if options else path


def encoded(text: str) -> str:
    """What was typed may be percent-encoded already. A variable's value never is."""
    parts = VARIABLE.split(text)
    plain = (value_of(part) if VARIABLE.fullmatch(part) else unquote(part, errors="surrogateescape") for part in parts)
    return quote("".join(plain), safe="", errors="surrogateescape")


def value_of(variable: str) -> str:
    """`${NAME}` is that environment variable, or else the contents of the file that NAME_FILE names."""
    name = variable[2:-1]
    if name in os.environ:
        return os.environ[name]
    if not (file := os.environ.get(f"{name}_FILE")):
        raise QaReidError(f"an address holds {variable}, but neither {name} nor {name}_FILE is set")
    try:
        return Path(file).read_text("utf-8-sig", "surrogateescape").rstrip("\r\n")
    except OSError as error:
        raise FileError.of(error, file) from None
