"""Self-contained HTML pages. Their data travels as JSON, and their scripts set it as text, never as markup."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qareid.runtime.inference.images import encode_image, shrink
from qareid.runtime.support.files import PRIVATE_FILE, atomic_file

type Kind = Literal["app", "report", "results", "evidence"]

MARK = '<!doctype html><meta name="generator" content="qareid">'
DATA = re.compile(r'(?<=<script id="data" type="application/json">)[^<]*')
ICON = "%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='%232f6f6a'%3E%3Ccircle cx='12' cy='7' r='5'/%3E%3Cpath d='M2 23a10 9 0 0 1 20 0z'/%3E%3C/svg%3E"  # noqa: E501
TITLES = {"app": "qareid", "report": "People seen", "results": "Search results", "evidence": "Evidence"}
SHARED = ("words", "ui", "router", "visits", "people", "sighting")
SCRIPTS = {
    "app": (*SHARED, "system", "matches", "client", "now", "search", "corrections", "review", "app"),
    "report": (*SHARED, "system", "snapshot", "report"),
    "results": (*SHARED, "matches", "results"),
    "evidence": (*SHARED, "snapshot", "evidence"),
}


@cache
def static(*names: str) -> str:
    return "".join((Path(__file__).parent / "static" / name).read_text("utf-8") for name in names)


def script_of(kind: Kind) -> str:
    return '"use strict";\n' + static(*(f"{name}.js" for name in SCRIPTS[kind]))


def policy(kind: Kind) -> str:
    """Only the page's own script and style run, and it reaches no other host."""
    script, style = (
        b64encode(sha256(text.encode()).digest()).decode() for text in (script_of(kind), static("page.css"))
    )
    own = f"script-src 'sha256-{script}'; style-src 'sha256-{style}'; require-trusted-types-for 'script'"
    reach = "connect-src 'self'; img-src data: blob:" if kind == "app" else "img-src data:"
    return f"default-src 'none'; base-uri 'none'; form-action 'none'; {own}; {reach}"


def as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def render(kind: Kind, data: dict[str, Any]) -> Iterator[str]:
    """In parts: whole copies would take tens of MB."""
    yield (
        f'{MARK}<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy(kind)}"><title>{TITLES[kind]}</title>'
        f'<link rel="icon" href="data:image/svg+xml,{ICON}"><style>{static("page.css")}</style>'
        '<body><noscript>This page needs JavaScript.</noscript><script id="data" type="application/json">{'
    )
    for place, (key, value) in enumerate(data.items()):
        yield from ("," * bool(place), as_json(key), ":", as_json(value))
    yield f"}}</script><script>{script_of(kind)}</script></html>"


def write_page(path: Path, parts: Iterable[str]) -> None:
    with atomic_file(path, PRIVATE_FILE) as partial, partial.open("w", encoding="utf-8", newline="") as page:
        page.writelines(parts)


def data_in(page: str) -> dict[str, Any]:
    return json.loads(found[0]) if (found := DATA.search(page)) else {}


def with_data(page: str, data: dict[str, Any]) -> str:
    return DATA.sub(lambda _: as_json(data), page, count=1)


def is_our_page(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(MARK)) == MARK.encode()
    except OSError:
        return False


def picture(image: np.ndarray, longest: int = 128, quality: int = 75) -> str:
    return "data:image/jpeg;base64," + b64encode(encode_image(shrink(image, longest), quality=quality)).decode()
