"""Reads the embeddings that decisions rest on, each with its view. Callers hold the transaction."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from qareid.runtime.identity.exemplars import MODULUS, SCATTER, choose_exemplars
from qareid.runtime.identity.site import View, joined
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.inference.thresholds import Thresholds
from qareid.runtime.store.store import IN_LIST, Store, listed
from qareid.runtime.store.vectors import COLUMNS, unit_vectors

PROBES = 2  # spread over the gallery, for each sighting that is wanted of the whole site


class Embeddings:
    """Those of one score."""

    def __init__(self, store: Store, clothes: Clothes, thresholds: Thresholds) -> None:
        self.store, self.thresholds = store, thresholds
        self.columns = f"{COLUMNS[clothes]}, coalesce(changed_vector, x'')"

    def of_rows(self, rows: list) -> np.ndarray:
        vectors, body = (unit_vectors([row[column] for row in rows]) for column in (0, 1))
        return joined(vectors, body, self.thresholds)

    def read(self, sightings: Sequence[int]) -> tuple[np.ndarray, list[View]]:
        query = f"SELECT {self.columns}, camera, infrared FROM json_each(?) AS wanted CROSS JOIN sightings AS s"
        rows = self.store.rows(f"{query} ON s.id = wanted.value", listed(sightings))  # a cross join keeps their order
        return self.of_rows(rows), [View(row[2], bool(row[3])) for row in rows]

    def sample(self, view: View, count: int) -> np.ndarray:
        """Sightings from all of a view's time, and mostly the same ones from run to run."""
        where, among = "camera = ?2", view.camera
        if among is None:
            first, last = (self.store.value(f"SELECT {end}(id) FROM sightings") or 0 for end in ("min", "max"))
            among = listed(range(first, last + 1, (last - first) // (PROBES * count) + 1))
            where = "id IN (SELECT (SELECT min(id) FROM sightings WHERE id >= value) FROM json_each(?2))"
        query = f"SELECT {self.columns} FROM sightings WHERE infrared = ?1 AND {where}"
        scattered = f"ORDER BY id * {SCATTER} % {MODULUS} LIMIT {count}"
        return self.of_rows(self.store.rows(f"{query} {scattered}", view.infrared, among))


def exemplars_of(store: Store, tracklets: Iterable[int]) -> dict[int, list[int]]:
    query = f"SELECT tracklet, id FROM sightings WHERE tracklet {IN_LIST} ORDER BY tracklet"
    rows = groupby(store.execute(query, (listed(tracklets),)), lambda row: row[0])
    return {tracklet: choose_exemplars(row[1] for row in own) for tracklet, own in rows}


def days_of(store: Store, sightings: Iterable[int]) -> set[int]:
    """On their cameras' clocks. An enrolled photo may be of any day, and counts as day 0."""
    query = f"SELECT iif(enrolled, 0, CAST(local_time / 86400 AS INTEGER)) FROM seen WHERE id {IN_LIST}"
    return set(store.column(query, listed(sightings)))
