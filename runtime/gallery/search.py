"""Retrieval: a shortlist by embedding, ranked by the matcher."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Self

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.models import adopt_model, ready_for_reading
from qareid.runtime.gallery.site import site_thresholds
from qareid.runtime.inference.engine import SHORTLIST, Engine
from qareid.runtime.inference.signatures import Clothes, Signatures
from qareid.runtime.inference.thresholds import effective_people
from qareid.runtime.results import Match, Verdict
from qareid.runtime.sources.clock import to_seconds
from qareid.runtime.store.migration import open_store
from qareid.runtime.store.sightings import StoredSignatures, describe_sighting, undecided_sightings
from qareid.runtime.store.store import Store
from qareid.runtime.store.vectors import VectorIndex
from qareid.runtime.support.progress import warn


class Searcher:
    """For one of the two scores. It keeps the embeddings that fill that score's shortlist in memory."""

    def __init__(self, store: Store, engine: Engine, clothes: Clothes = "any") -> None:
        self.store, self.engine, self.index = (
            store,
            engine,
            VectorIndex(store, engine.shortlist_sizes(SHORTLIST, clothes)),
        )
        self.clothes: Clothes = clothes

    def search(
        self,
        query: Signatures,
        top: int = 1,
        cameras: Collection[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Verdict:
        """Who the query is, judged on the whole gallery, and the best sightings that pass the filters."""
        with self.store.transaction():
            matches = self.rank(query, top)
            found, threshold = self.judge(query, matches)
            if unknown := [camera for camera in cameras if camera not in self.index.cameras]:
                known = ", ".join(sorted(self.index.cameras))
                raise QaReidError(f"no camera is called '{unknown[0]}'; the gallery has {known}")
            if cameras or since or until:
                period = {key: to_seconds(time) for key, time in (("since", since), ("until", until)) if time}
                matches = self.rank(query, top, cameras=cameras, **period)
        return {
            "person": found["person"] if found else None,
            "person_id": found["person_id"] if found else None,
            "threshold": round(threshold, 4),
            "matches": matches,
        }

    def rank(self, query: Signatures, top: int, **filters: Any) -> list[Match]:
        read = StoredSignatures(self.store, self.engine)
        self.index.catch_up()
        shortlist: list[int] = []
        for kind, count in self.engine.shortlist_sizes(SHORTLIST, self.clothes).items():
            nearest = self.index.nearest(query.vectors_for(kind)[0], max(count, top), kind, **filters)
            shortlist = list(dict.fromkeys([*shortlist, *nearest]))
        scores = self.engine.match(query, read(shortlist), self.clothes)[0]
        best = [place for place in np.argsort(-scores, kind="stable") if shortlist[place] not in read.damaged][:top]
        return [
            {**describe_sighting(self.store, shortlist[place]), "score": round(float(scores[place]), 4)}
            for place in best
        ]

    def judge(self, query: Signatures, matches: list[Match] | None = None) -> tuple[Match | None, float]:
        """The best match that has a person, if it passes the threshold; and that threshold."""
        if matches is None or (matches and not matches[0]["person"]):  # a run is under way
            matches = self.rank(query, 1, without=undecided_sightings(self.store))
        people = effective_people(self.store.size_of("people"), len(self.index))
        threshold = site_thresholds(self.store, self.engine, self.clothes).to_name(people)
        return (matches[0] if matches and matches[0]["score"] > threshold else None), threshold


class Searchers:
    """Makes each score's searcher when it is first asked for."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.made: dict[Clothes, Searcher] = {}
        self.copy: Store | None = None
        self.copied_at = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.copy:
            self.copy.close()

    def get(self, engine: Engine, clothes: Clothes) -> Searcher:
        if clothes not in ("any", "changed"):
            raise QaReidError("clothes must be any or changed")
        clothes = clothes if engine.shapes.changed_dims else "any"
        store = self.store if ready_for_reading(self.store, engine) else self.encoded_copy(engine)
        if clothes not in self.made or self.made[clothes].store is not store:
            self.made[clothes] = Searcher(store, engine, clothes)
        return self.made[clothes]

    def encoded_copy(self, engine: Engine) -> Store:
        if not self.copy or self.copied_at != self.store.setting("changes", 0):
            warn(f"{self.store.folder} holds another model's signatures, and stays so; searching a temporary copy")
            self.__exit__()
            self.copied_at, self.copy = self.store.setting("changes", 0), open_store(self.store.folder)
            self.copy.become_a_copy()
            adopt_model(self.copy, engine)
        return self.copy
