"""Retrieval: a shortlist by embedding, ranked by the matcher."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Self

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.knowledge import knowledge_of
from qareid.runtime.gallery.models import adopt_model, ready_for_reading
from qareid.runtime.identity import ranking
from qareid.runtime.inference.engine import SHORTLIST, Engine
from qareid.runtime.inference.signatures import Clothes, Signatures
from qareid.runtime.results import Match, Verdict
from qareid.runtime.sources.clock import to_seconds
from qareid.runtime.store.migration import open_store
from qareid.runtime.store.sightings import StoredSignatures, describe_sighting, undecided_sightings
from qareid.runtime.store.store import Store
from qareid.runtime.store.vectors import VectorIndex
from qareid.runtime.support.progress import warn
from qareid.runtime.tracking.tracklets import Crop


class Searcher:
    """For one of the two scores. It keeps the embeddings that fill that score's shortlist in memory."""

    def __init__(self, store: Store, engine: Engine, clothes: Clothes = "any") -> None:
        self.store, self.engine = store, engine
        self.index = VectorIndex(store, engine.shortlist_sizes(SHORTLIST, clothes))
        self.clothes: Clothes = clothes

    def search(
        self,
        photos: Sequence[Crop],
        top: int = 1,
        cameras: Collection[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        rerank: bool = True,
    ) -> Verdict:
        """Who the photos show, judged on the whole gallery, and the best sightings that pass the filters."""
        with self.store.transaction():
            self.index.catch_up()
            if unknown := [camera for camera in cameras if camera not in self.index.cameras]:
                known = ", ".join(sorted(self.index.cameras))
                raise QaReidError(f"no camera is called '{unknown[0]}'; the gallery has {known}")
            thresholds, people = self.engine.thresholds_for(self.clothes), self.store.size_of("people")
            threshold = round(thresholds.to_name(people), 4)
            rank = partial(self.rank, photos, people, rerank)
            best = matches = rank(top)
            if best and not best[0]["person"]:  # a run is under way
                best = rank(1, without=undecided_sightings(self.store))
            if cameras or since or until:
                period = {key: to_seconds(time) for key, time in (("since", since), ("until", until)) if time}
                matches = rank(top, cameras=cameras, **period)
        found = best[0] if best and best[0]["score"] > threshold else None
        return {
            "person": found["person"] if found else None,
            "person_id": found["person_id"] if found else None,
            "threshold": threshold,
            "matches": matches,
        }

    def rank(self, photos: Sequence[Crop], people: int, rerank: bool, top: int, **filters: Any) -> list[Match]:
        knowledge, read = knowledge_of(self.store, self.engine, self.clothes), StoredSignatures(self.store, self.engine)
        query = Signatures.concatenate([photo.signature for photo in photos])
        asked = knowledge.evidence_in_photos(query, [photo.infrared for photo in photos])
        nearest: list[int] = []
        for kind, count in self.engine.shortlist_sizes(SHORTLIST, self.clothes).items():
            point = query.vectors_for(kind).mean(0)
            point = knowledge.site.probe(asked.point, len(point)) if kind == self.clothes else point
            nearest += self.index.nearest(point, max(count, top), kind, **filters)
        read(nearest)
        if not (shortlist := [key for key in dict.fromkeys(nearest) if key not in read.damaged]):
            return []
        found = knowledge.evidence([key] for key in shortlist)
        deviations = ranking.judge(self.engine, self.clothes, query, asked, read(shortlist), found)
        deviations = ranking.rerank(deviations, found) if rerank else deviations
        return [
            {
                **describe_sighting(self.store, shortlist[place]),
                "score": round(knowledge.thresholds.as_score(float(deviations[place]), people), 4),
                "false_match": round(knowledge.thresholds.false_match(float(deviations[place]), people), 6),
            }
            for place in np.argsort(-deviations, kind="stable")[:top]
        ]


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
