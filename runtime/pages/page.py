"""Self-contained HTML pages. Their data travels as JSON, and their scripts set it as text, never as markup."""

import json
from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np

from qareid.runtime.inference.images import encode_image, shrink
from qareid.runtime.support.files import PRIVATE_FILE, atomic_file

MARK = '<!doctype html><meta name="generator" content="qareid">'
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def write_page(path: Path, title: str, script: str, data: dict[str, Any]) -> None:
    style, shared, own = (Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "page.js", script))
    head = (
        f'{MARK}<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}"><title>{title}</title><style>{style}</style>'
        '<body><script id="data" type="application/json">'
    )
    payload = json.JSONEncoder(separators=(",", ":")).iterencode(data)  # in parts: whole copies would take tens of MB
    with atomic_file(path, PRIVATE_FILE) as partial, partial.open("w", encoding="utf-8") as page:
        page.write(head)
        page.writelines(part.replace("<", "\\u003c") for part in payload)
        page.write(f"</script><script>{shared}{own}</script></html>")


def is_our_page(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(MARK)) == MARK.encode()
    except OSError:
        return False


def picture(image: np.ndarray, longest: int = 128, quality: int = 75) -> str:
    return "data:image/jpeg;base64," + b64encode(encode_image(shrink(image, longest), quality=quality)).decode()
