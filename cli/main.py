"""The entry point. Commands import their work when they run, so that `--help` is quick."""

import atexit
import gc
import os
import re
import sys
from argparse import Action, ArgumentParser
from typing import NoReturn

from qareid.cli import galleries, models, people, service, tracking, training
from qareid.runtime.errors import printable
from qareid.runtime.support.command import execute


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """It quotes the arguments, and an address may hold a password."""
        super().error(printable(re.sub(r"(?is)((?:rtsp|mqtt|http)s?:/).*", r"\1/...", message)))


class ShowVersion(Action):
    def __call__(self, parser: ArgumentParser, *given: object, **named: object) -> None:
        from importlib.metadata import version  # slow to import

        print("qareid", version("qareid"))
        parser.exit()


def command_line() -> Parser:
    parser = Parser("qareid", description="Find the same person across cameras, even after a change of clothes.")
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    service.add_demo(commands)
    galleries.add_commands(commands)
    people.add_commands(commands)
    service.add_commands(commands)
    tracking.add_commands(commands)
    models.add_commands(commands)
    training.add_commands(commands)
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = command_line().parse_args(argv)
    if argv is None and "gallery" in arguments and arguments.action is not training.adapt:  # the process is ours
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would spin on the cores that ours work on
        os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # and so would OpenCV's
        atexit.register(gc.freeze)  # spares the last collection, which takes longer than a search
    return execute(arguments.action, arguments, arguments.show)


if __name__ == "__main__":
    sys.exit(main())
