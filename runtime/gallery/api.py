"""`Gallery`: everything that the gallery's commands do."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.gallery import erasure, people
from qareid.runtime.gallery.enrolment import enroll
from qareid.runtime.gallery.run import Run
from qareid.runtime.gallery.search import Searcher
from qareid.runtime.inference.engine import Engine
from qareid.runtime.pages.explanation import write_explanation
from qareid.runtime.pages.summary import outdate_reports, update_reports
from qareid.runtime.store.signatures import adopt_model
from qareid.runtime.store.store import Store, describe_sighting
from qareid.runtime.tracking.reader import Photo, Reader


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

    def __enter__(self) -> Gallery:
        return self

    def __exit__(self, *error: object) -> None:
        self.store.connection.close()

    @contextmanager
    def writing(self) -> Iterator[Store]:
        with self.store.writing():
            erasure.scrub(self.store)
            outdate_reports(self.store)
            yield self.store
            update_reports(self.store)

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
        found = list(map(Reader(input, detector).people_in, as_list(photos)))
        if not found:
            raise QaReidError("enrolling takes one photo or more")
        if crowd := next((each for each in found if len(each) > 1), None):
            raise FileError(crowd[0].source.path, f"shows {len(crowd)} people; crop it to the one to enrol")
        with self.writing() as store:
            adopt_model(store, self.engine)
            return people.list_people(store, enroll(self.searcher, name, [each[0] for each in found]))[0]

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
            other = people.split_person(store, people.find_person(store, person), sightings)
            return people.list_people(store, other)[0]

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
