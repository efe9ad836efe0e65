"""What a run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.events import Listener
from qareid.runtime.gallery.journal import Journal
from qareid.runtime.sources.address import Source, parse_source
from qareid.runtime.tracking.site import Site, load_site

type Sources = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Options:
    interval: float | None = None  # seconds between a watcher's looks
    again: bool = False
    trust_clock: bool = False
    on_event: Listener | None = None
    stop: Event | None = None
    journal: Journal | None = None
    ray: str | None = None  # local, auto or a cluster's address


def check_for_ray(sources: Sequence[Source], watching: bool) -> None:
    if watching or any(source.is_live for source in sources):
        raise QaReidError("--ray reads an archive once; follow folders and live cameras in a run without it")


def open_sources(given: Sources, site_file: str | Path | None, required: bool = True) -> tuple[list[Source], Site]:
    site = load_site(site_file) if site_file else Site()
    sources = [parse_source(each) for each in (*([given] if isinstance(given, str | Path) else given), *site.sources)]
    if required and not sources:
        raise QaReidError("a run takes a folder, a file or a camera's address, or a site file that lists some")
    names = [source.name for source in sources if source.is_live]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise QaReidError(f"two cameras are called '{twice}'; give each its own name, as NAME=ADDRESS")
    return sources, site
