"""The commands that work on a gallery."""

import signal
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from qareid import runtime
from qareid.cli.options import add_bundle, add_command, positive
from qareid.cli.tables import show_people, show_run, show_search
from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.support.command import Result


def open_gallery(arguments: Namespace, create: bool = False) -> runtime.Gallery:
    engine = runtime.Engine.load(arguments.bundle) if "bundle" in arguments else None
    return runtime.Gallery(arguments.gallery, engine, create)


def reading(arguments: Namespace) -> dict[str, Any]:
    return {"input": arguments.input, "detector": arguments.detector}


def demo(arguments: Namespace) -> Result:
    from qareid.runtime.synthetic import render_camera_folder

    render_camera_folder(cameras := arguments.out / "cameras")
    arguments.gallery = arguments.gallery or arguments.out / "gallery"
    with open_gallery(arguments, create=True) as gallery:
        return gallery.run(cameras) | {"folder": str(cameras), "gallery": str(arguments.gallery)}


def run(arguments: Namespace) -> Result:
    if not arguments.folder.is_dir():
        raise FileError(arguments.folder, "no such folder")
    with open_gallery(arguments, create=True) as gallery:
        if arguments.watch:
            return watch(gallery, arguments)
        return gallery.run(arguments.folder, retain_days=arguments.retain, **reading(arguments))


def watch(gallery: runtime.Gallery, arguments: Namespace) -> Result:
    """Until Ctrl-C, or a service manager's SIGTERM."""
    from qareid.runtime.support.progress import log

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    result, shown = None, ""
    with suppress(KeyboardInterrupt):
        for result in gallery.watch(arguments.folder, retain_days=arguments.retain, **reading(arguments)):
            counts = "{sightings:,} sightings of {people:,} people; backlog: {backlog:,} files".format(**result)
            if (status := f"{counts}; skipped: {len(result['skipped']):,}") != shown:
                log(f"{datetime.now():%H:%M:%S}  {(shown := status)}")
    if result is None:
        raise KeyboardInterrupt
    return result


def search(arguments: Namespace) -> Result:
    report = arguments.gallery / "search.html" if arguments.report is True else arguments.report
    filters = {"cameras": arguments.camera, "since": arguments.since, "until": arguments.until}
    with open_gallery(arguments) as gallery:
        results = gallery.search(arguments.photos, arguments.top, report=report, **filters, **reading(arguments))
    return {"results": results} | ({"report": str(report)} if report else {})


def enroll(arguments: Namespace) -> Result:
    with open_gallery(arguments, create=True) as gallery:
        return gallery.enroll(arguments.name, arguments.photos, **reading(arguments))


def people(arguments: Namespace) -> Result:
    with open_gallery(arguments) as gallery:
        match [arguments.change, *arguments.words]:
            case [None]:
                return {"people": gallery.people()}
            case ["name", person, name]:
                return gallery.name(person, name)
            case ["merge", person, *others] if others:
                return gallery.merge(person, *others)
            case ["split", person, *sightings] if sightings:
                return gallery.split(person, sightings)
    raise QaReidError(f"people takes {CHANGES}")


def forget(arguments: Namespace) -> Result:
    with open_gallery(arguments) as gallery:
        return gallery.forget(arguments.person, arguments.older_than)


def end_of(text: str) -> datetime:
    """A bare date includes the whole of that day."""
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time.max)
    return datetime.fromisoformat(text)


def add_gallery(parser: ArgumentParser, reads_images: bool = False) -> None:
    parser.add_argument("--gallery", type=Path, required=True, metavar="DIR")
    if reads_images:
        parser.add_argument("--input", choices=["auto", "crops", "frames"], default="auto", help="what the stills are")
        parser.add_argument("--detector", type=Path, metavar="FILE", help="a FastestDet, YOLO or DETR graph in ONNX")
        add_bundle(parser)


CHANGES = "one of: name PERSON NAME; merge PERSON PERSON...; split PERSON SIGHTING..."


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "demo", "Render a small camera folder, and run on it", demo, show_run)
    parser.add_argument("--out", type=Path, default=Path("qareid-demo"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--gallery", type=Path, metavar="DIR", help="default: gallery, inside --out")
    add_bundle(parser)

    parser = add_command(commands, "run", "Read a camera folder into a gallery, and write its report", run, show_run)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    add_gallery(parser, reads_images=True)
    parser.add_argument("--watch", action="store_true", help="keep following the folder")
    parser.add_argument("--retain", type=float, metavar="DAYS", help="from now on, erase older sightings; 0 keeps all")

    parser = add_command(commands, "search", "Find the people in some photos", search, show_search)
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO")
    add_gallery(parser, reads_images=True)
    parser.add_argument("--top", type=positive, default=5, metavar="K", help="matches to list (default: %(default)s)")
    parser.add_argument("--camera", action="append", default=[], help="only this camera's; may be repeated")
    parser.add_argument("--since", type=datetime.fromisoformat, metavar="TIME", help="such as 2025-06-02T08:00")
    parser.add_argument("--until", type=end_of, metavar="TIME")
    parser.add_argument(
        "--report", type=Path, nargs="?", const=True, metavar="FILE", help="write a page on why they matched"
    )

    parser = add_command(commands, "enroll", "Name a person from photos", enroll, show_people)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO")
    add_gallery(parser, reads_images=True)

    parser = add_command(commands, "people", "List people, or name, merge or split them", people, show_people)
    parser.add_argument("change", nargs="?", choices=["name", "merge", "split"], help=CHANGES)
    parser.add_argument(
        "words", nargs="*", metavar="...", help="a SIGHTING is its number in sightings.csv, or its file"
    )
    add_gallery(parser)

    parser = add_command(commands, "forget", "Erase a person, or old sightings, for good", forget)
    parser.add_argument("person", nargs="?", metavar="PERSON")
    parser.add_argument("--older-than", type=float, metavar="DAYS")
    add_gallery(parser)
