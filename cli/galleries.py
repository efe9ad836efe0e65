"""The commands that work on a gallery."""

import json
import os
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Event, current_thread, main_thread
from time import monotonic
from typing import Any, TextIO

from qareid import runtime
from qareid.cli.options import add_command
from qareid.cli.tables import show_run
from qareid.runtime.results import RunResult
from qareid.runtime.support.progress import log


def open_gallery(arguments: Namespace, create: bool = False) -> runtime.Gallery:
    """With no `--bundle`, the gallery loads the model that it was made with."""
    bundle, engine = getattr(arguments, "bundle", None), None
    if bundle:
        engine = runtime.Engine.load(None if str(bundle) == "embedded" and not bundle.exists() else bundle)
    return runtime.Gallery(arguments.gallery, engine, create)


def reading(arguments: Namespace) -> dict[str, Any]:
    return {"input": arguments.input, "detector": arguments.detector}


def run(arguments: Namespace) -> RunResult:
    from qareid.runtime.gallery.options import check_for_ray, open_sources

    sources, _ = open_sources(arguments.sources, arguments.site)  # a mistyped one makes no gallery
    if arguments.ray is not None:
        check_for_ray(sources, arguments.watch)
    is_endless, stop = arguments.watch or any(source.is_live for source in sources), Event()
    options = reading(arguments) | {key: getattr(arguments, key) for key in ("site", "again", "trust_clock")}
    options |= {"retain_days": arguments.retain, "stop": stop}
    if arguments.events:
        options["on_event"] = partial(print_event, arguments.stdout, stop)
    with ending_on_signals(stop if is_endless else None), open_gallery(arguments, create=True) as gallery:
        if arguments.watch:
            return log_changes(gallery.watch(arguments.sources, **options))
        return gallery.run(arguments.sources, ray=arguments.ray, **options)


def print_event(out: TextIO, stop: Event, event: object) -> None:
    try:
        print(json.dumps(event), file=out, flush=True)
    except BrokenPipeError:  # as in `qareid run --events | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), out.fileno())  # or the flush at exit fails too
        stop.set()


@contextmanager
def ending_on_signals(stop: Event | None) -> Iterator[None]:
    """Ctrl-C and a service manager's SIGTERM set `stop`. Without it they interrupt, as a later Ctrl-C does."""
    first: list[float] = []  # wrappers such as `timeout` send one signal twice

    def handle(number: int, _: object) -> None:
        if not first:
            first.append(monotonic())
            stop.set() if stop else signal.default_int_handler(number, None)
        elif number == signal.SIGINT and monotonic() - first[0] > 0.5:
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def log_changes(results: Iterator[RunResult]) -> RunResult:
    """Returns the last result, with the counts of all."""
    shown, read, expired = "", 0, 0
    for result in results:
        read, expired = read + result["read"], expired + result["expired"]
        counts = "{sightings:,} sightings of {people:,} people; backlog: {backlog:,} files".format(**result)
        if (status := f"{counts}; skipped: {len(result['skipped']):,}") != shown:
            log(f"{datetime.now():%H:%M:%S}  {(shown := status)}")
    result["read"], result["expired"] = read, expired
    return result


def add_gallery(parser: ArgumentParser, reads_images: bool = False) -> None:
    parser.add_argument("--gallery", type=Path, required=True, metavar="DIR")
    if reads_images:
        parser.add_argument("--input", choices=["auto", "crops", "frames"], default="auto", help="what the stills are")
        parser.add_argument("--detector", type=Path, metavar="FILE", help="an ONNX graph; default: the bundle's")
        about = "a model's folder, or `embedded` (default: the one that the gallery was made with)"
        parser.add_argument("--bundle", type=Path, metavar="DIR", help=about)


def add_sources(parser: ArgumentParser) -> None:
    about = "a folder, a file or an rtsp:// address; NAME=SOURCE names its camera"
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=about)
    parser.add_argument("--site", type=Path, metavar="FILE", help="a TOML file of sources and zones")
    add_gallery(parser, reads_images=True)
    parser.add_argument("--retain", type=float, metavar="DAYS", help="from now on, erase older sightings; 0 keeps all")
    parser.add_argument("--trust-clock", action="store_true", help="let sightings expire after a leap of the clock")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "run", "Read footage or live cameras into a gallery", run, show_run)
    add_sources(parser)
    parser.add_argument("--watch", action="store_true", help="keep following the folders")
    parser.add_argument("--events", action="store_true", help="print who appears and leaves, a JSON object a line")
    parser.add_argument("--again", action="store_true", help="look through files that were read, for people missed")
    parser.add_argument("--ray", metavar="local|ADDRESS", help="read an archive on Ray's workers")
