"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qareid.runtime.support.command import Result, add_json_flag, show_plainly


def add_command(
    commands: Any,
    name: str,
    about: str,
    action: Callable[[Namespace], Any],
    show: Callable[[Result], None] = show_plainly,
) -> ArgumentParser:
    parser = commands.add_parser(name, help=about, description=about)
    parser.set_defaults(action=action, show=show)
    add_json_flag(parser)
    return parser


def add_bundle(parser: Any) -> None:
    parser.add_argument("--bundle", type=Path, metavar="DIR", help="default: the embedded model")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be 1 or more")
    return int(text)
