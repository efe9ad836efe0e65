"""What a program keeps in memory of a gallery's cameras and clusters. All of it can be read again from the store."""

from collections.abc import Iterable, Sequence
from itertools import batched

import numpy as np

from qareid.runtime.identity.evidence import Evidence
from qareid.runtime.identity.linkage import NEIGHBOURS
from qareid.runtime.identity.site import Site, View, embeddings_of
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Clothes, Signatures
from qareid.runtime.store.clusters import ClusterIndex
from qareid.runtime.store.embeddings import Embeddings
from qareid.runtime.store.sightings import check_model, last_sighting
from qareid.runtime.store.store import Store

GROWTH = 1.1  # of the gallery, after which the whole site and its busy cameras are learned again
GROUPS_AT_ONCE = 1024


class Knowledge:
    """For one of the two scores. Get it with `knowledge_of`, in the transaction that uses it."""

    def __init__(self, store: Store, engine: Engine, clothes: Clothes) -> None:
        self.store, self.engine, self.thresholds = store, engine, engine.thresholds_for(clothes)
        self.clothes: Clothes = clothes
        self.revision, self.learned_at = store.setting("revision", 0), last_sighting(store)
        self.seen = self.learned_at
        self.embeddings = Embeddings(store, clothes, self.thresholds)
        self.site = Site(self.thresholds, self.embeddings.sample)
        self.clusters = ClusterIndex(store)

    def catch_up(self) -> None:
        if (last := last_sighting(self.store)) > GROWTH * self.learned_at:
            self.site, self.learned_at = Site(self.thresholds, self.site.sample), last
        elif last != self.seen:
            self.site.notice_traffic()
        self.seen = last

    def evidence(self, groups: Iterable[Sequence[int]]) -> list[Evidence]:
        """Of each group of stored sightings."""
        found = []
        for some in batched(groups, GROUPS_AT_ONCE, strict=False):
            vectors, views = self.embeddings.read([key for group in some for key in group])
            found += self.site.evidence(vectors, views, list(map(len, some)))
        return found

    def nearest_clusters(self, evidence: Iterable[Evidence]) -> set[int]:
        points = self.site.probe(np.stack([each.point for each in evidence]), self.engine.shapes.vector_dims)
        return self.clusters.nearest(points, NEIGHBOURS)

    def evidence_in_photos(self, signatures: Signatures, infrared: Sequence[bool]) -> Evidence:
        """Their camera is unknown, so the whole site's bias stands for its own."""
        views = [View(None, each) for each in infrared]
        return self.site.evidence(embeddings_of(signatures, self.clothes, self.thresholds), views, [len(views)])[0]


def knowledge_of(store: Store, engine: Engine, clothes: Clothes = "any") -> Knowledge:
    check_model(store, engine)
    clothes = clothes if engine.shapes.changed_dims else "any"
    known = store.memory.get(key := (Knowledge, clothes))
    if not known or known.engine is not engine or known.revision != store.setting("revision", 0):
        known = store.memory[key] = Knowledge(store, engine, clothes)
    known.catch_up()
    return known
