"""The global vectors, a byte per value, and the index of them that a search keeps in memory."""

from collections.abc import Collection

import numpy as np

from qareid.runtime.inference.engine import top_indices
from qareid.runtime.store.store import Store
from qareid.runtime.support.cores import on_all_cores

LEVELS_PER_DEVIATION = 28  # a unit vector's values have a deviation of 1 / √D, and a byte spans ±4.5 of them
BLOCK = 2**16
LABELS = np.dtype([("id", np.int64), ("camera", np.int32), ("time", np.float64)])


def to_bytes(vectors: np.ndarray) -> np.ndarray:
    return np.rint(128 + vectors * (LEVELS_PER_DEVIATION * vectors.shape[-1] ** 0.5)).clip(0, 255).astype(np.uint8)


def from_bytes(blobs: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(blobs), np.uint8).reshape(len(blobs), -1)


def mean_direction(vectors: np.ndarray) -> np.ndarray:
    """The unit vector along the mean of stored vectors."""
    mean = vectors.mean(0, dtype=np.float32) - 128
    return mean / max(np.linalg.norm(mean), 1e-6)


class VectorIndex:
    def __init__(self, store: Store) -> None:
        self.store, self.revision = store, None
        self.blocks: list[tuple[np.ndarray, np.ndarray]] = []  # labels and vectors
        self.cameras: dict[str, int] = {}

    def __len__(self) -> int:
        return sum(len(labels) for labels, _ in self.blocks)

    def catch_up(self) -> None:
        """Reads the sightings that were added since the last call; all of them if any was removed."""
        if (revision := self.store.setting("revision", 0)) != self.revision:
            self.blocks, self.cameras, self.revision = [], {}, revision
        last = int(self.blocks[-1][0]["id"][-1]) if self.blocks else 0
        cursor = self.store.execute("SELECT id, camera, time, vector FROM sightings WHERE id > ? ORDER BY id", (last,))
        while rows := cursor.fetchmany(BLOCK):
            labels = [(key, self.cameras.setdefault(camera, len(self.cameras)), time) for key, camera, time, _ in rows]
            block = (np.array(labels, LABELS), from_bytes([row[3] for row in rows]))
            if self.blocks and len(self.blocks[-1][0]) + len(rows) <= BLOCK:
                old = self.blocks.pop()
                block = (np.concatenate([old[0], block[0]]), np.concatenate([old[1], block[1]]))
            self.blocks.append(block)

    def nearest(
        self,
        vector: np.ndarray,
        count: int,
        cameras: Collection[str] = (),
        since: float = -np.inf,
        until: float = np.inf,
    ) -> list[int]:
        """The `count` sightings whose vectors are closest, among those that pass the filters."""
        codes = [self.cameras.get(camera, -1) for camera in cameras]

        def search(block: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            labels, vectors = block
            allowed = (labels["time"] >= since) & (labels["time"] <= until)
            if codes:
                allowed &= np.isin(labels["camera"], codes)
            likeness = np.einsum("nd,d->n", vectors, vector)  # unlike `@`, it makes no float copy of the bytes
            best = top_indices(np.where(allowed, likeness, -np.inf), count)
            best = np.sort(best[allowed[best]])
            return np.column_stack([-likeness[best], labels["id"][best]])

        candidates = np.concatenate([np.empty((0, 2)), *on_all_cores(search, self.blocks)])
        return candidates[candidates[:, 0].argsort(kind="stable")[:count], 1].astype(int).tolist()
