"""Clusters: the tracklets of one person that look alike. Callers hold the transaction."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from qareid.runtime.identity.exemplars import choose_exemplars
from qareid.runtime.identity.site import unit
from qareid.runtime.inference.engine import top_indices
from qareid.runtime.store.store import IN_LIST, Store, listed
from qareid.runtime.store.vectors import from_bytes, to_bytes, unit_vectors
from qareid.runtime.support.cores import blocks, on_all_cores

ROWS_AT_ONCE, POINTS_AT_ONCE = 4096, 256
MOST_RECENT = 4096  # clusters that an index holds apart, before it reads all of them again

# A cluster's sightings, and whether a user named or merged each one.
SIGHTINGS = """
SELECT id, EXISTS (
    SELECT 1 FROM corrected AS c JOIN corrections ON corrections.id = correction
    WHERE c.tracklet = members.tracklet AND (name IS NOT NULL OR kind = 'merge') AND NOT undone
) FROM members JOIN sightings USING (tracklet)
"""


class StoredCluster(NamedTuple):
    number: int
    person: int
    named: bool
    exemplars: list[int]
    anchors: list[int]  # exemplars of the sightings that a user named


def packed(sightings: Iterable[int]) -> bytes:
    return np.array(choose_exemplars(sightings), "<i8").tobytes()


def unpacked(blob: bytes) -> list[int]:
    return np.frombuffer(blob, "<i8").tolist()


def read_clusters(store: Store, numbers: Iterable[int] | None = None) -> list[StoredCluster]:
    """Those that still exist, or all of them."""
    query = (
        "SELECT c.id, person, name IS NOT NULL, exemplars, anchors FROM clusters AS c JOIN people ON people.id = person"
    )
    rows = store.rows(query) if numbers is None else store.rows(f"{query} WHERE c.id {IN_LIST}", listed(numbers))
    return [StoredCluster(row[0], row[1], bool(row[2]), unpacked(row[3]), unpacked(row[4])) for row in rows]


def evidence_for_name(store: Store, person: int) -> list[list[int]]:
    """For each cluster, sightings that a user vouched for. Once all have expired, those that matched them stand in."""
    clusters = read_clusters(store, store.column("SELECT id FROM clusters WHERE person = ?", person))
    return [each.anchors for each in clusters if each.anchors] or [each.exemplars for each in clusters]


def clusters_of(store: Store, tracklets: Iterable[int]) -> dict[int | None, list[int]]:
    """Sorts tracklets by their clusters. Those that a run has not placed come under None."""
    found: dict[int | None, list[int]] = {}
    query = f"SELECT tracklet, cluster FROM members WHERE tracklet {IN_LIST}"
    for tracklet, cluster in store.rows(query, listed(tracklets)):
        found.setdefault(cluster, []).append(tracklet)
    return found


def save_cluster(store: Store, person: int, numbers: Collection[int], tracklets: Collection[int]) -> None:
    """Makes one cluster of stored ones and of tracklets. Its cost does not grow with the oldest one's size."""
    parts = read_clusters(store, numbers) if numbers else []
    number = min(numbers) if numbers else store.insert("clusters", person=person)
    if absorbed := [each for each in numbers if each != number]:
        store.execute(f"UPDATE members SET cluster = ? WHERE cluster {IN_LIST}", (number, listed(absorbed)))
        store.execute(f"DELETE FROM clusters WHERE id {IN_LIST}", (listed(absorbed),))
    store.execute(f"UPDATE members SET cluster = ? WHERE tracklet {IN_LIST}", (number, listed(tracklets)))
    summarise(store, number, store.rows(f"{SIGHTINGS} WHERE tracklet {IN_LIST}", listed(tracklets)), parts)


def refresh_clusters(store: Store, person: int) -> None:
    """After a person has lost tracklets, or been named, or been encoded again."""
    for number in store.column("SELECT id FROM clusters WHERE person = ?", person):
        if rows := store.rows(f"{SIGHTINGS} WHERE cluster = ?", number):
            summarise(store, number, rows, [])
        else:
            store.execute("DELETE FROM clusters WHERE id = ?", (number,))


def summarise(store: Store, number: int, sightings: list, parts: list[StoredCluster]) -> None:
    exemplars = packed([*(key for key, _ in sightings), *(key for part in parts for key in part.exemplars)])
    anchors = packed([*(key for key, named in sightings if named), *(key for part in parts for key in part.anchors)])
    vectors = store.column(f"SELECT vector FROM sightings WHERE id {IN_LIST}", listed(unpacked(exemplars)))
    vector = unit(unit_vectors(vectors).mean(0)).astype("<f4").tobytes()
    store.update("clusters", number, exemplars=exemplars, anchors=anchors, vector=vector, changed=now(store))


def now(store: Store) -> int:
    return store.setting("changes", 0)


class ClusterIndex:
    """The clusters' mean embeddings, a byte per value. It may also hold outdated ones, which do no harm."""

    def __init__(self, store: Store) -> None:
        self.store, self.read_at = store, -1
        self.blocks: list[tuple[np.ndarray, np.ndarray]] = []  # numbers and vectors
        self.recent: dict[int, bytes] = {}

    def catch_up(self) -> None:
        if self.read_at >= 0:
            query = "SELECT id, vector FROM clusters WHERE changed >= ? LIMIT ?"
            for number, vector in self.store.rows(query, self.read_at, MOST_RECENT + 1):
                self.recent[number] = shrunk([vector]).tobytes()
        if self.read_at < 0 or len(self.recent) > MOST_RECENT:
            self.blocks, self.recent = [], {}
            cursor = self.store.execute("SELECT id, vector FROM clusters")
            while rows := cursor.fetchmany(ROWS_AT_ONCE):
                self.blocks.append((np.array([row[0] for row in rows]), shrunk([row[1] for row in rows])))
        self.read_at = now(self.store)

    def nearest(self, points: np.ndarray, count: int) -> set[int]:
        """The clusters that are among the `count` nearest to any of the points."""
        self.catch_up()
        recent = [(np.array([*self.recent]), from_bytes([*self.recent.values()]))] if self.recent else []

        def search(some: slice) -> list[int]:
            best, products = [], []
            for numbers, vectors in (*self.blocks, *recent):
                block = points[some] @ vectors.astype(np.float32).T
                best.append(numbers[places := top_indices(block, count)])
                products.append(np.take_along_axis(block, places, 1))
            return np.take_along_axis(np.hstack(best), top_indices(np.hstack(products), count), 1).ravel().tolist()

        found = on_all_cores(search, blocks(len(points), POINTS_AT_ONCE)) if self.blocks or recent else []
        return {number for numbers in found for number in numbers}


def shrunk(vectors: list[bytes]) -> np.ndarray:
    return to_bytes(np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1))
