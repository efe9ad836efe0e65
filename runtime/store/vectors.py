"""The embeddings, a byte per value, and the index of them that a search keeps in memory."""

from collections.abc import Collection, Iterable

import numpy as np

from qareid.runtime.identity.site import unit
from qareid.runtime.inference.engine import top_indices
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.store.store import Store
from qareid.runtime.support.cores import on_all_cores

LEVELS_PER_DEVIATION = 28  # a unit vector's values have a deviation of 1 / √D, and a byte spans ±4.5 of them
BLOCK, ROWS_AT_ONCE = 2**16, 2**14
LABELS = np.dtype([("id", np.int64), ("camera", np.int32), ("time", np.float64)])
COLUMNS = {"any": "vector", "changed": "changed_vector"}


def to_bytes(vectors: np.ndarray) -> np.ndarray:
    return np.rint(128 + vectors * (LEVELS_PER_DEVIATION * vectors.shape[-1] ** 0.5)).clip(0, 255).astype(np.uint8)


def from_bytes(blobs: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(blobs), np.uint8).reshape(len(blobs), -1)


def unit_vectors(blobs: list[bytes]) -> np.ndarray:
    return unit(from_bytes(blobs).astype(np.float32) - 128) if blobs else np.zeros((0, 0), np.float32)


class VectorIndex:
    """Some `kinds` of embedding, with each sighting's camera and its time on that camera's clock."""

    def __init__(self, store: Store, kinds: Iterable[Clothes] = ("any",)) -> None:
        self.store, self.kinds, self.revision = store, list(kinds), None
        self.blocks: list[list[np.ndarray]] = []  # labels, and then each kind's vectors
        self.cameras: dict[str, int] = {}

    def __len__(self) -> int:
        return sum(len(block[0]) for block in self.blocks)

    def catch_up(self) -> None:
        """Reads the sightings that were added since the last call; all of them if any was removed."""
        if (revision := self.store.setting("revision", 0)) != self.revision:
            self.blocks, self.cameras, self.revision = [], {}, revision
        last = int(self.blocks[-1][0]["id"][-1]) if self.blocks else 0
        columns = ", ".join(COLUMNS[kind] for kind in self.kinds)
        query = f"SELECT id, camera, time + utc_offset, {columns} FROM sightings WHERE id > ? ORDER BY id"
        cursor = self.store.execute(query, (last,))
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            labels = [(row[0], self.cameras.setdefault(row[1], len(self.cameras)), row[2]) for row in rows]
            vectors = (from_bytes([row[COLUMNS[kind]] for row in rows]) for kind in self.kinds)
            block = [np.array(labels, LABELS), *vectors]
            if self.blocks and len(self.blocks[-1][0]) + len(rows) <= BLOCK:
                block = [np.concatenate(parts) for parts in zip(self.blocks.pop(), block, strict=True)]
            self.blocks.append(block)

    def nearest(
        self,
        vector: np.ndarray,
        count: int,
        kind: Clothes = "any",
        cameras: Collection[str] = (),
        since: float = -np.inf,
        until: float = np.inf,
        without: Collection[int] = (),
    ) -> list[int]:
        """The `count` sightings whose vectors are closest, among those that pass the filters."""
        codes = [self.cameras.get(camera, -1) for camera in cameras]

        def search(block: list[np.ndarray]) -> np.ndarray:
            labels, vectors = block[0], block[1 + self.kinds.index(kind)]
            allowed = (labels["time"] >= since) & (labels["time"] <= until)
            if codes:
                allowed &= np.isin(labels["camera"], codes)
            if without:
                allowed &= np.isin(labels["id"], list(without), invert=True)
            likeness = np.einsum("nd,d->n", vectors, vector)  # unlike `@`, it makes no float copy of the bytes
            best = top_indices(np.where(allowed, likeness, -np.inf), count)
            best = np.sort(best[allowed[best]])
            return np.column_stack([-likeness[best], labels["id"][best]])

        candidates = np.concatenate([np.empty((0, 2)), *on_all_cores(search, self.blocks)])
        return candidates[candidates[:, 0].argsort(kind="stable")[:count], 1].astype(int).tolist()
