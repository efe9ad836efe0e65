"""What every command shares: one result on stdout, as text or JSON, and errors on one line."""

import json
import os
import sqlite3
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

from qareid.runtime.errors import QaReidError, printable

Result = dict[str, Any]
EXTRAS = dict.fromkeys(("safetensors", "scipy", "timm", "torch"), "train") | {
    "onnx": "export",
    "onnxscript": "export",
    "onnxsim": "export",
    "polygraphy": "export",
    "transformers": "detr",
}


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def show_plainly(result: Result, indent: str = "") -> None:
    for key, value in result.items():
        if isinstance(value, dict) and any(isinstance(each, dict) for each in value.values()):
            print(f"{indent}{key}:")
            show_plainly(value, indent + "  ")
        elif key != "files" and value not in (None, {}):
            text = ", ".join(f"{name} {each}" for name, each in value.items()) if isinstance(value, dict) else value
            print(f"{indent}{key}: {text}")


def is_first_process() -> bool:
    """Under torchrun, one process speaks for all."""
    return os.environ.get("RANK", "0") == "0"


def execute(
    action: Callable[[Namespace], Result], arguments: Namespace, show: Callable[[Result], None] = show_plainly
) -> int:
    """Runs a command, and returns its exit status."""
    try:
        with redirect_stdout(sys.stderr):  # libraries' chatter must not spoil the result
            result = action(arguments)
    except KeyboardInterrupt:
        print("Interrupted. What was finished is kept.", file=sys.stderr)
        return 130
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        print(
            f"error: this needs {error.name}: in qareid's folder, pip install '.[{EXTRAS[error.name]}]'",
            file=sys.stderr,
        )
        return 1
    except (QaReidError, OSError, sqlite3.Error) as error:
        print("error:", printable(" ".join(str(error).splitlines())), file=sys.stderr)
        return 1
    if is_first_process():
        with suppress(BrokenPipeError):  # as in `qareid people | head`
            print(json.dumps(result)) if arguments.json else show(result)
    return 0
