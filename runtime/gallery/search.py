"""Searching: a shortlist by global vector, ranked by the matcher."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import numpy as np

from qareid.runtime.gallery.site import site_thresholds
from qareid.runtime.inference.engine import SHORTLIST, Engine
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.inference.thresholds import effective_people
from qareid.runtime.sources.clock import to_seconds
from qareid.runtime.store.signatures import signature_reader
from qareid.runtime.store.store import Store, describe_sighting
from qareid.runtime.store.vectors import VectorIndex


class Searcher:
    def __init__(self, store: Store, engine: Engine) -> None:
        self.store, self.engine, self.index = store, engine, VectorIndex(store)

    def search(
        self,
        query: Signatures,
        top: int = 1,
        cameras: Collection[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> dict[str, Any]:
        """Who the query is, judged on the whole gallery, and the best sightings that pass the filters."""
        with self.store.transaction():
            read = signature_reader(self.store, self.engine)
            self.index.catch_up()

            def ranked(**filters: Any) -> list[dict[str, Any]]:
                shortlist = self.index.nearest(query.vectors[0], max(SHORTLIST, top), **filters)
                scores = self.engine.match(query, read(shortlist))[0]
                return [
                    self.describe(shortlist[place], scores[place]) for place in np.argsort(-scores, kind="stable")[:top]
                ]

            best = matches = ranked()
            if cameras or since or until:
                period = {key: to_seconds(time) for key, time in (("since", since), ("until", until)) if time}
                matches = ranked(cameras=cameras, **period)
            people = effective_people(self.store.value("SELECT count(*) FROM people"), len(self.index))
            threshold = site_thresholds(self.store, self.engine).to_name(people)
        found = best[0] if best and best[0]["score"] > threshold else {}
        return {
            "person": found.get("person"),
            "person_id": found.get("person_id"),
            "threshold": round(threshold, 4),
            "matches": matches,
        }

    def describe(self, sighting: int, score: float) -> dict[str, Any]:
        row = self.store.execute("SELECT * FROM seen WHERE id = ?", (sighting,)).fetchone()
        return {**describe_sighting(row), "score": round(float(score), 4)}
