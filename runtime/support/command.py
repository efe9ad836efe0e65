"""What every command shares: one result on stdout, as text or JSON, and errors on one line."""

import json
import logging
import os
import sqlite3
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

from qareid.runtime.errors import QaReidError, printable
from qareid.runtime.support.progress import logger

Result = dict[str, Any]
EXTRAS = dict.fromkeys(("safetensors", "scipy", "timm", "torch"), "train") | {
    "onnx": "export",
    "onnxscript": "export",
    "onnxsim": "export",
    "polygraphy": "export",
    "ray": "ray",
    "transformers": "detr",
    **dict.fromkeys(("fastapi", "paho", "prometheus_client", "starlette", "uvicorn"), "serve"),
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


class LineHandler(logging.Handler):
    """Prints to whatever is stderr now, so that a progress bar can make room."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            print(*map(printable, record.getMessage().splitlines()), sep="\n", file=sys.stderr, flush=True)


@contextmanager
def showing_the_log() -> Iterator[None]:
    handler, level = LineHandler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def execute(
    action: Callable[[Namespace], Any], arguments: Namespace, show: Callable[[Result], None] = show_plainly
) -> int:
    """Runs a command, and returns its exit status. One with `--events` has stdout to itself, as `arguments.stdout`."""
    arguments.stdout = sys.stdout
    try:
        with redirect_stdout(sys.stderr), showing_the_log():  # libraries' chatter must not spoil the result
            result = action(arguments)
    except KeyboardInterrupt:
        print("Interrupted. What was finished is kept.", file=sys.stderr)
        return 130
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        return fail(f"this needs {error.name}: in qareid's folder, pip install '.[{EXTRAS[error.name]}]'")
    except (QaReidError, OSError, sqlite3.Error) as error:
        return fail(str(error))
    if is_first_process():
        out = sys.stderr if getattr(arguments, "events", False) else sys.stdout
        with redirect_stdout(out), suppress(BrokenPipeError):  # as in `qareid people | head`
            print(json.dumps(result)) if arguments.json else show(result)
    return 0


def fail(message: str) -> int:
    print("error:", printable(" ".join(message.splitlines())), file=sys.stderr)
    return 1
