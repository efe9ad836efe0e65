"""The commands that ask and say who is who."""

import sys
from argparse import Namespace
from datetime import datetime
from pathlib import Path
from typing import Any

from qareid.cli.galleries import add_gallery, open_gallery, reading
from qareid.cli.options import add_command, positive
from qareid.cli.tables import show_erasure, show_people, show_preview, show_search
from qareid.runtime.errors import QaReidError
from qareid.runtime.results import Erasure, Person, Preview, Undone
from qareid.runtime.sources.clock import end_of
from qareid.runtime.support.command import Result

CHANGES = {
    "name": "PERSON NAME",
    "merge": "PERSON PERSON...",
    "split": "PERSON SIGHTING...",
    "suggest": "[PERSON]",
    "reject": "PERSON PERSON",
    "undo": "",
}
USAGE = "one of: " + "; ".join(f"{change} {words}".strip() for change, words in CHANGES.items())


def search(arguments: Namespace) -> Result:
    report = arguments.gallery / "search.html" if arguments.report is True else arguments.report
    options = {key: getattr(arguments, key) for key in ("since", "until", "clothes", "same_person", "rerank")}
    options |= {"cameras": arguments.camera, "report": report, **reading(arguments)}
    with open_gallery(arguments) as gallery:
        results = gallery.search(arguments.photos, arguments.top, **options)
    return {"results": results} | ({"report": str(report)} if report else {})


def enroll(arguments: Namespace) -> Person:
    with open_gallery(arguments, create=True) as gallery:
        return gallery.enroll(arguments.name, arguments.photos, **reading(arguments))


def people(arguments: Namespace) -> Result | Person | Undone:
    with open_gallery(arguments) as gallery:
        match [arguments.change, *arguments.words]:
            case [None]:
                return {"people": gallery.people()}
            case ["name", person, name]:
                return gallery.name(person, name)
            case ["merge", person, *others] if others:
                return gallery.merge(person, *others)
            case ["split", person, *sightings] if sightings:
                return gallery.split(person, sightings, arguments.cut)
            case ["suggest", *person] if len(person) < 2:
                return {"suggestions": gallery.suggest(person[0] if person else None, arguments.top)}
            case ["reject", person, other]:
                return gallery.reject(person, other)
            case ["undo"]:
                return gallery.undo()
    raise QaReidError(f"people takes {USAGE}")


def forget(arguments: Namespace) -> Erasure | Preview:
    is_one_person = arguments.person is not None and arguments.older_than is None
    if arguments.dry_run and not is_one_person:
        raise QaReidError("--dry-run takes a person")
    with open_gallery(arguments) as gallery:
        if arguments.dry_run:
            return gallery.preview_forget(arguments.person)
        if is_one_person and not arguments.yes and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
            show_preview(gallery.preview_forget(arguments.person))
            print("Erase them for good? [y/N] ", end="", flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise QaReidError("nothing was erased")
        return gallery.forget(arguments.person, arguments.older_than)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "search", "Find the people in some photos", search, show_search)
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO")
    add_gallery(parser, reads_images=True)
    parser.add_argument("--top", type=positive, default=5, metavar="K", help="matches to list (default: %(default)s)")
    parser.add_argument("--camera", action="append", default=[], help="only this camera's; may be repeated")
    parser.add_argument("--since", type=datetime.fromisoformat, metavar="TIME", help="such as 2025-06-02T08:00")
    parser.add_argument("--until", type=end_of, metavar="TIME")
    about = "changed: go only by what a change of clothes leaves (default: %(default)s)"
    parser.add_argument("--clothes", choices=["any", "changed"], default="any", help=about)
    parser.add_argument("--same-person", action="store_true", help="the photos show one person: pool them")
    parser.add_argument("--no-rerank", dest="rerank", action="store_false", help="score each sighting on its own")
    parser.add_argument(
        "--report", type=Path, nargs="?", const=True, metavar="FILE", help="write a page on why they matched"
    )

    parser = add_command(commands, "enroll", "Name a person from photos", enroll, show_people)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO")
    add_gallery(parser, reads_images=True)

    parser = add_command(commands, "people", "List people, and correct who is who", people, show_people)
    parser.add_argument("change", nargs="?", choices=CHANGES, help=USAGE)
    parser.add_argument(
        "words", nargs="*", metavar="...", help="a SIGHTING is its number in sightings.csv, or its file"
    )
    parser.add_argument("--cut", action="store_true", help="split: move just these sightings, cutting their tracklets")
    parser.add_argument("--top", type=positive, default=20, metavar="K", help="suggestions (default: %(default)s)")
    add_gallery(parser)

    parser = add_command(commands, "forget", "Erase a person, or old sightings, for good", forget, show_erasure)
    parser.add_argument("person", nargs="?", metavar="PERSON")
    parser.add_argument("--older-than", type=float, metavar="DAYS")
    parser.add_argument("--dry-run", action="store_true", help="show what would be erased, and erase nothing")
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask, even on a terminal")
    add_gallery(parser)
