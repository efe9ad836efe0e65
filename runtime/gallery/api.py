"""`Gallery`: everything that the gallery's commands do."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qareid.runtime.cameras.reader import Photo, Reader
from qareid.runtime.cameras.visits import Visit
from qareid.runtime.engine import Engine
from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.gallery import erasure, people
from qareid.runtime.gallery.run import Run
from qareid.runtime.gallery.search import Searcher
from qareid.runtime.gallery.signatures import add_visit, adopt_model
from qareid.runtime.gallery.store import Store, describe_sighting
from qareid.runtime.report.explanation import write_explanation
from qareid.runtime.report.summary import write_reports


class Gallery:
    def __init__(self, folder: str | Path, engine: Engine | None = None, create: bool = True) -> None:
        self.store = Store(Path(folder), create)
        if engine:
            self.engine = engine

    @cached_property
    def engine(self) -> Engine:
        return Engine.load()

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.store, self.engine)

    def __enter__(self) -> "Gallery":
        return self

    def __exit__(self, *error: object) -> None:
        self.store.connection.close()

    @contextmanager
    def writing(self) -> Iterator[Store]:
        with self.store.writing():
            erasure.scrub(self.store)
            yield self.store
            write_reports(self.store)

    def run(
        self,
        folder: str | Path,
        input: str = "auto",
        detector: str | Path | None = None,
        retain_days: float | None = None,
    ) -> dict[str, Any]:
        """Reads a camera folder's new and changed files, groups their people, and writes the reports."""
        return Run(self.store, self.engine, Path(folder), Reader(input, detector), retain_days).once()

    def watch(
        self,
        folder: str | Path,
        input: str = "auto",
        detector: str | Path | None = None,
        retain_days: float | None = None,
        interval: float = 2.0,
    ) -> Iterator[dict[str, Any]]:
        """Follows a folder for ever. Yields as `run` after each look, with the `backlog` of files still to read."""
        return Run(self.store, self.engine, Path(folder), Reader(input, detector), retain_days).watch(interval)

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
    ) -> list[dict[str, Any]]:
        """A result for each person in each photo. `report` names a page to write, on why they matched."""
        if top < 1:
            raise QaReidError("top must be 1 or more")
        reader, cameras = Reader(input, detector), [cameras] if isinstance(cameras, str) else cameras
        queries = [sighting for photo in as_list(photos) for sighting in reader.people_in(photo)]
        adopt_model(self.store, self.engine)
        signatures = self.engine.encode([query.pixels for query in queries])
        results = [
            {
                "query": str(query.source.path),
                "box": list(query.box),
                **self.searcher.search(signatures[index], top, cameras, since, until),
            }
            for index, query in enumerate(queries)
        ]
        if unknown := [camera for camera in cameras if camera not in self.searcher.index.cameras]:
            raise QaReidError(
                f"no camera is called '{unknown[0]}'; the gallery has {', '.join(sorted(self.searcher.index.cameras))}"
            )
        if report:
            write_explanation(self.store, self.engine, [query.pixels for query in queries], results, Path(report))
        return results

    def enroll(
        self, name: str, photos: Photo | Sequence[Photo], input: str = "auto", detector: str | Path | None = None
    ) -> dict[str, Any]:
        """Adds photos under a name. An unnamed person whom they show takes that name."""
        reader, sightings = Reader(input, detector), {}
        for first, *others in map(reader.people_in, as_list(photos)):
            if others:
                raise FileError(first.source.path, f"shows {1 + len(others)} people; crop it to the one to enrol")
            sightings[first.crop] = first
        if not sightings:
            raise QaReidError("enrolling takes one photo or more")
        with self.writing() as store:
            adopt_model(store, self.engine)
            signatures = self.engine.encode([sighting.pixels for sighting in sightings.values()])
            found = [self.searcher.search(signatures[index]) for index in range(len(signatures))]
            unnamed = [each for each in found if each["person"] and each["person"] == each["person_id"]]
            surest = max(unnamed, key=lambda each: each["matches"][0]["score"], default=None)
            with store.transaction():
                person = (
                    people.person_named(store, name)
                    or (surest and people.find_person(store, surest["person"]))
                    or store.insert("people", name=None)
                )
                people.name_person(store, person, name)
                enrolled = {
                    store.crop(key) for key in store.column("SELECT id FROM seen WHERE person = ? AND enrolled", person)
                }
                for index, sighting in enumerate(sightings.values()):
                    if sighting.crop not in enrolled:
                        add_visit(store, Visit([sighting], sighting.box), signatures[index], [None], None, person)
                people.refresh_people(store, [person])
                return people.list_people(store, person)[0]

    def people(self) -> list[dict[str, Any]]:
        with self.store.transaction():
            return people.list_people(self.store)

    def sightings(self, person: str | None = None) -> list[dict[str, Any]]:
        """One person's, or everyone's, in order of time."""
        with self.store.transaction():
            where = f"WHERE person = {people.find_person(self.store, person)}" if person else ""
            return [
                describe_sighting(row) for row in self.store.execute(f"SELECT * FROM seen {where} ORDER BY time, id")
            ]

    def name(self, person: str, name: str) -> dict[str, Any]:
        with self.writing() as store, store.transaction():
            people.name_person(store, number := people.find_person(store, person), name)
            return people.list_people(store, number)[0]

    def merge(self, person: str, *others: str) -> dict[str, Any]:
        with self.writing() as store, store.transaction():
            people.merge_people(store, numbers := [people.find_person(store, each) for each in (person, *others)])
            return people.list_people(store, numbers[0])[0]

    def split(self, person: str, sightings: Sequence[int | str | Path]) -> dict[str, Any]:
        """Moves sightings, given by number or source file, to a new person, who is returned."""
        with self.writing() as store, store.transaction():
            return people.list_people(store, people.split_person(store, people.find_person(store, person), sightings))[
                0
            ]

    def forget(self, person: str | None = None, older_than_days: float | None = None) -> dict[str, int]:
        """Erases one person, or everything seen more than some days ago."""
        if (person is None) == (older_than_days is None) or not (older_than_days or 0) >= 0:
            raise QaReidError("forget takes either a person, or an age of 0 days or more")
        with self.writing() as store:
            if person is not None:
                visits = store.column("SELECT id FROM visits WHERE person = ?", people.find_person(store, person))
            else:
                visits = erasure.visits_before(store, erasure.cutoff(older_than_days or 0))
            return {"erased": erasure.erase_visits(store, visits), **store.totals()}


def as_list(photos: Photo | Sequence[Photo]) -> Sequence[Photo]:
    return [photos] if isinstance(photos, str | Path | np.ndarray) else photos
