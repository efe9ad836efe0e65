"""The command that tracks people without a gallery."""

import signal
from argparse import Namespace
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

from qareid.cli.options import add_bundle, add_command
from qareid.runtime.errors import FileError
from qareid.runtime.support.command import Result


def track(arguments: Namespace) -> Result:
    from qareid.runtime.inference.engine import Engine
    from qareid.runtime.tracking.command import track
    from qareid.runtime.tracking.site import load_site

    if "://" in arguments.source and current_thread() is main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # ends a live camera as Ctrl-C does
    site = load_site(arguments.site) if arguments.site else None
    engine = Engine.load(arguments.bundle)
    return dict(
        track(arguments.source, arguments.out, arguments.video, engine=engine, detector=arguments.detector, site=site)
    )


def show_tracked(result: Result) -> None:
    for key, label in (("skipped", "Skipped"), ("notices", "Note:")):
        for each in result[key]:
            print(label, FileError(each["path"], each["reason"]))
    print("{tracklets} tracklets in {frames} frames: {out}".format_map(result))
    if result["video"]:
        print("Annotated clip:", result["video"])


def add_commands(commands: Any) -> None:
    parser = add_command(
        commands, "track", "Follow the people on one camera, into MOTChallenge text.", track, show_tracked
    )
    parser.add_argument("source", metavar="SOURCE", help="a clip, a folder of frames or clips, or an rtsp:// address")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a row for each person in each frame")
    parser.add_argument("--video", type=Path, metavar="FILE", help="also write the clip with the boxes drawn on it")
    parser.add_argument("--detector", type=Path, metavar="FILE", help="an ONNX graph; default: the bundle's")
    parser.add_argument("--site", type=Path, metavar="FILE", help="a site file, for the camera's zones")
    add_bundle(parser)
