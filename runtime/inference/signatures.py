"""What the encoder keeps of an image, and the matcher compares."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

CELL_TYPES = {"fp32": np.float32, "fp16": np.float16, "int8": np.int8}
FIELDS = ("cells", "scale", "centre", "vector")

# INT8 cells keep to two limits, which make every CPU's quickest instructions exact: no pair of uint8 x int8
# products saturates 16 bits, and no product of two cells overflows them (181² < 2¹⁵).
LARGEST_VALUE = 63
LONGEST_CELL = 181


@dataclass(frozen=True)
class Shapes:
    height: int
    width: int
    cells: int
    channels: int
    vector_dims: int

    def record_type(self, precision: str) -> np.dtype:
        return np.dtype(
            [
                ("cells", CELL_TYPES[precision], (self.cells, self.channels)),
                ("scale", np.float32),
                ("centre", np.float32, (self.channels,)),
                ("vector", np.float32, (self.vector_dims,)),
            ]
        )


@dataclass(frozen=True, eq=False)
class Signatures:
    """A sequence of signatures. Indexing, by a number too, gives another `Signatures`."""

    records: np.ndarray  # one structured record per image, with the FIELDS
    model: str  # the fingerprint of the model that made them

    def __post_init__(self) -> None:
        self.records.flags.writeable = False  # a GPU may hold a copy

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Signatures:
        return Signatures(np.atleast_1d(self.records[index]), self.model)

    @property
    def vectors(self) -> np.ndarray:
        """The unit global vectors, whose dot products make the shortlist."""
        return self.records["vector"]

    @staticmethod
    def concatenate(parts: Sequence[Signatures]) -> Signatures:
        if len({part.model for part in parts}) != 1:
            raise ValueError("signatures to join must come from exactly one model")
        return Signatures(np.concatenate([part.records for part in parts]), parts[0].model)


SignatureReader = Callable[[Iterable[int]], Signatures]  # by the numbers of their sightings


def fill_records(records: np.ndarray, outputs: Mapping[str, np.ndarray]) -> None:
    """Stores the encoder's outputs, rounding the cells with one scale per image if the records hold INT8."""
    cells, scale = outputs["cells"].astype(np.float32, copy=False), np.ones(len(records), np.float32)
    if records["cells"].dtype == np.int8:
        rounding_slack = cells.shape[2] ** 0.5 / 2
        longest = np.sqrt(np.einsum("bnc,bnc->bn", cells, cells).max(1))
        largest = np.abs(cells).max((1, 2))
        scale = np.maximum(largest / LARGEST_VALUE, longest / (LONGEST_CELL - rounding_slack)).clip(min=1e-12)
        cells = np.rint(cells / scale[:, None, None])
    records["cells"], records["scale"] = cells, scale
    records["centre"], records["vector"] = outputs["centre"], outputs["vector"]


def matcher_inputs(queries: Signatures, gallery: Signatures) -> dict[str, np.ndarray]:
    """The matcher graph's inputs, by name."""
    sides = {"query": queries, "gallery": gallery}
    return {f"{side}_{field}": part.records[field] for side, part in sides.items() for field in FIELDS}
