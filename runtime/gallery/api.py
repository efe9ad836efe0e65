"""`Gallery`: everything that the gallery's commands do."""

import time as clock
from collections import deque
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Self
from weakref import WeakSet

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery import adding, corrections, erasure, models, reports
from qareid.runtime.gallery.enrolment import enroll
from qareid.runtime.gallery.events import Listener
from qareid.runtime.gallery.knowledge import knowledge_of
from qareid.runtime.gallery.options import Options, Sources, check_for_ray, open_sources
from qareid.runtime.gallery.photos import Finding, Photo, as_list, encode_crops
from qareid.runtime.gallery.search import Searchers
from qareid.runtime.gallery.splitting import split_person
from qareid.runtime.gallery.suggestions import suggest
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.results import (
    Erasure,
    Evidence,
    Person,
    Preview,
    RunResult,
    SearchResult,
    Sighting,
    Suggestion,
    Undone,
)
from qareid.runtime.store.erasure import tracklets_before
from qareid.runtime.store.migration import open_store
from qareid.runtime.store.people import list_people, tracklets_of
from qareid.runtime.store.sightings import list_sightings
from qareid.runtime.store.store import Store
from qareid.runtime.support.progress import warn

MOST_LIKELY = 20  # other people that `forget` shows


class Gallery:
    def __init__(self, folder: str | Path, engine: Engine | None = None, create: bool = True) -> None:
        self.store = open_store(Path(folder), create)
        self.runs: WeakSet[Generator[RunResult]] = WeakSet()
        self.searchers = Searchers(self.store)
        self.expired_at: float | None = None  # when `add` last applied the retention period
        if engine:
            self.engine = engine
        erasure.finish_erasing(self.store)

    @cached_property
    def engine(self) -> Engine:
        return models.remembered_engine(self.store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends any `watch`, storing what it holds, and brings the reports up to date after `add`."""
        with self.store, self.searchers:
            for run in list(self.runs):
                run.close()
            if self.expired_at is not None:
                self.expired_at = None
                reports.update_reports(self.store)

    @contextmanager
    def writing(self) -> Iterator[Store]:
        with self.store.writing():
            yield self.store
        reports.update_reports(self.store)

    def run(
        self,
        folder: Sources = (),
        input: str = "auto",
        detector: str | Path | None = None,
        retain_days: float | None = None,
        *,
        site: str | Path | None = None,
        on_event: Listener | None = None,
        stop: Event | None = None,
        again: bool = False,
        trust_clock: bool = False,
        ray: str | None = None,
    ) -> RunResult:
        """Reads what is new in one source or several. With a live camera among them, it goes on until `stop` is set."""
        options = Options(None, again, trust_clock, on_event, stop, ray=ray)
        return deque(self.start(folder, site, Finding(input, detector, self.engine), retain_days, options), maxlen=1)[0]

    def watch(
        self,
        folder: Sources = (),
        input: str = "auto",
        detector: str | Path | None = None,
        retain_days: float | None = None,
        interval: float = 2.0,
        *,
        site: str | Path | None = None,
        on_event: Listener | None = None,
        stop: Event | None = None,
        again: bool = False,
        trust_clock: bool = False,
    ) -> Generator[RunResult]:
        """Follows the sources until it is closed or `stop` is set. Yields as `run` after each look, with `backlog`."""
        options = Options(interval, again, trust_clock, on_event, stop)
        return self.start(folder, site, Finding(input, detector, self.engine), retain_days, options)

    def start(
        self, given: Sources, site: str | Path | None, finding: Finding, retain_days: float | None, options: Options
    ) -> Generator[RunResult]:
        from qareid.runtime.gallery.run import Run  # late: a search needs no tracker
        from qareid.runtime.gallery.stage import Stage

        sources, zones = open_sources(given, site, required=not options.journal)
        stage = Stage(self.engine, finding, zones, options.interval is not None)
        if options.ray is not None:
            check_for_ray(sources, stage.watching)
            from qareid.runtime.gallery.distributed.dispatch import RayStage  # late: Ray is an extra

            stage = RayStage(stage, options.ray)
        run = Run(self.store, stage, sources, options)
        if retain_days is not None:
            erasure.set_retention(self.store, retain_days)
        self.runs.add(results := run.results())
        return results

    def add(
        self, crops: Photo | Sequence[Photo], camera: str, time: adding.Time = None, track: int | str | None = None
    ) -> list[Sighting]:
        """Stores crops from another system, and returns their sightings. Those of one `track` are of one person."""
        adding.check_track(track)
        encoded = encode_crops(self.engine.encode, adding.loose_crops(as_list(crops), camera, time))
        with self.store.turn():
            models.adopt_model(self.store, self.engine)
            if self.expired_at is None or clock.monotonic() - self.expired_at > erasure.EXPIRY_INTERVAL:
                self.expired_at = clock.monotonic()
                erasure.expire(self.store)
            with self.store.writing():
                return adding.add_crops(self.store, self.engine, encoded, camera, track)

    def search(
        self,
        photos: Photo | Sequence[Photo],
        top: int = 5,
        cameras: Collection[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        input: str = "auto",
        detector: str | Path | None = None,
        report: str | Path | None = None,
        clothes: Clothes = "any",
        same_person: bool = False,
        rerank: bool = True,
    ) -> list[SearchResult]:
        """A result for each person in each photo, or one for all with `same_person`. `report` names a page to write."""
        if top < 1:
            raise QaReidError("top must be 1 or more")
        finding, cameras = Finding(input, detector, self.engine), [cameras] if isinstance(cameras, str) else cameras
        find = finding.lone_people_in if same_person else finding.everyone_in
        queries, searcher = find(as_list(photos)), self.searchers.get(self.engine, clothes)
        crops = encode_crops(self.engine.encode, queries)
        results: list[SearchResult] = [
            {
                "query": group[0].place.source,
                "box": list(group[0].place.box),
                **searcher.search(group, top, cameras, since, until, rerank),
            }
            for group in ([crops] if same_person else [[crop] for crop in crops])
        ]
        if report:
            pictures = [query.pixels for query in queries[: len(results)]]
            reports.explain(self.store, self.engine, pictures, results, clothes, Path(report))
        return results

    def enroll(
        self, name: str, photos: Photo | Sequence[Photo], input: str = "auto", detector: str | Path | None = None
    ) -> Person:
        """Adds photos under a name. An unnamed person whom they show takes that name."""
        crops = encode_crops(self.engine.encode, Finding(input, detector, self.engine).lone_people_in(as_list(photos)))
        models.adopt_model(self.store, self.engine)
        with self.writing() as store:
            return list_people(store, enroll(store, self.engine, name, crops))[0]

    def people(self) -> list[Person]:
        with self.store.transaction():
            return list_people(self.store)

    def sightings(self, person: str | None = None) -> list[Sighting]:
        """One person's, or everyone's, in order of time."""
        with self.store.transaction():
            return list(list_sightings(self.store, corrections.find_person(self.store, person) if person else None))

    def evidence(self, person: str, out: str | Path) -> Evidence:
        """Writes a ZIP file of their page, crops and sources, which says what a user confirmed."""
        from qareid.runtime.gallery.evidence import export  # late: no other command needs zipfile

        return export(self.store, corrections.find_person(self.store, person), Path(out))

    def name(self, person: str, name: str) -> Person:
        with self.writing() as store:
            corrections.name_person(store, number := corrections.find_person(store, person), name)
            return list_people(store, number)[0]

    def merge(self, person: str, *others: str) -> Person:
        with self.writing() as store:
            first, *rest = (corrections.find_person(store, each) for each in (person, *others))
            notices, [merged] = corrections.merge_people(store, first, rest), list_people(store, first)
        for notice in notices:
            warn(notice)
            merged["notices"] = notices
        return merged

    def split(self, person: str, sightings: Sequence[int | str | Path], cut: bool = False) -> Person:
        """Moves sightings, given by number or source file, to a new person, who is returned.

        The rest of their tracklets go too, unless `cut` is set or they show the person who stays.
        """
        engine = None if cut else models.engine_if_at_hand(self.store, lambda: self.engine)
        with self.writing() as store:
            knowledge = knowledge_of(store, engine) if engine else None
            other = split_person(store, corrections.find_person(store, person), sightings, cut, knowledge)
            return list_people(store, other)[0]

    def suggest(self, person: str | None = None, top: int = 20) -> list[Suggestion]:
        """Pairs who may be one person, surest first. `merge` accepts one, and `reject` refuses it."""
        store = self.searchers.get(self.engine, "any").store
        with store.transaction():
            return suggest(store, self.engine, corrections.find_person(store, person) if person else None, top)

    def reject(self, person: str, other: str) -> Person:
        """Says that two people are not one, so that they are never suggested or merged. Returns the first."""
        with self.writing() as store:
            first, second = (corrections.find_person(store, each) for each in (person, other))
            corrections.reject_pair(store, first, second)
            return list_people(store, first)[0]

    def undo(self) -> Undone:
        """Takes back the latest name, enrolment, merge, split or rejection that stands."""
        with self.store.turn():
            with self.store.writing():
                undone, photos = corrections.undo_last(self.store)
            erasure.erase(self.store, photos, "forget")
            erasure.scrub(self.store)
        reports.update_reports(self.store)
        return undone

    def preview_forget(self, person: str) -> Preview:
        """What `forget` would erase, and who else may be that person."""
        engine = models.engine_if_at_hand(self.store, lambda: self.engine)
        with self.store.transaction():
            number = corrections.find_person(self.store, person)
            likely = suggest(self.store, engine, number, MOST_LIKELY) if engine else []
            return {"person": list_people(self.store, number)[0], "likely_same": likely}

    def forget(self, person: str | None = None, older_than_days: float | None = None) -> Erasure:
        """Erases one person, or everything seen more than some days ago."""
        if (person is None) == (older_than_days is None) or not (older_than_days or 0) >= 0:
            raise QaReidError("forget takes either a person, or an age of 0 days or more")
        with self.store.turn(), self.store.naming_the_file():
            preview = None if person is None else self.preview_forget(person)
            if person is not None:
                tracklets = tracklets_of(self.store, corrections.find_person(self.store, person))
            else:
                tracklets = tracklets_before(self.store, clock.time() - erasure.DAY * (older_than_days or 0))
            erased = erasure.erase(self.store, tracklets, "forget")
            erasure.scrub(self.store)
        reports.update_reports(self.store)
        notices = {"notices": remarks} if (remarks := erasure.beyond_erasure(self.store)) else {}
        return {"erased": erased, **self.store.totals(), **(preview or {}), **notices}  # type: ignore[typeddict-item]
