"""What the encoder keeps of an image, and the matcher compares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from qareid.runtime.errors import QaReidError

CELL_TYPES = {"fp32": np.float32, "fp16": np.float16, "int8": np.int8}
FIELDS = ("cells", "scale", "centre", "vector")
SIDES = ("query", "gallery")
CHANGED = "changed_"  # before the names of the fields that a change of clothes leaves, in a model with two scores

type Clothes = Literal["any", "changed"]
CLOTHES: tuple[Clothes, ...] = ("any", "changed")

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
    changed_dims: int = 0  # of the second embedding; 0 in a model with one score

    @property
    def halves(self) -> dict[str, int]:
        """A signature holds the FIELDS once for each score: their names' prefix, and their embedding's length."""
        return {"": self.vector_dims} | ({CHANGED: self.changed_dims} if self.changed_dims else {})

    def prefix_for(self, clothes: Clothes) -> str:
        """Of a score's own fields and output. A model with one score gives it for both."""
        if clothes not in CLOTHES:
            raise QaReidError(f"clothes must be 'any' or 'changed', not {clothes!r}")
        return CHANGED if clothes == "changed" and self.changed_dims else ""

    def record_type(self, precision: str) -> np.dtype:
        fields: list[tuple] = []
        for prefix, dims in self.halves.items():
            fields += [
                (f"{prefix}cells", CELL_TYPES[precision], (self.cells, self.channels)),
                (f"{prefix}scale", np.float32),
                (f"{prefix}centre", np.float32, (self.channels,)),
                (f"{prefix}vector", np.float32, (dims,)),
            ]
        return np.dtype(fields)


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
        """The unit embeddings, whose dot products make the shortlist."""
        return self.records["vector"]

    def vectors_for(self, clothes: Clothes) -> np.ndarray:
        """The embeddings that make one score's shortlist. A model with one score has one for both."""
        has_its_own = clothes == "changed" and f"{CHANGED}vector" in self.fields
        return self.records[f"{CHANGED}vector"] if has_its_own else self.vectors

    @property
    def fields(self) -> tuple[str, ...]:
        return self.records.dtype.names or ()

    @staticmethod
    def concatenate(parts: Sequence[Signatures]) -> Signatures:
        if len({part.model for part in parts}) != 1:
            raise ValueError("signatures to join must come from exactly one model")
        return Signatures(np.concatenate([part.records for part in parts]), parts[0].model)


def fill_records(records: np.ndarray, outputs: Mapping[str, np.ndarray], prefix: str = "") -> None:
    """Stores one half of the encoder's outputs. INT8 cells are rounded with one scale per image."""
    cells, scale = outputs[f"{prefix}cells"].astype(np.float32, copy=False), np.ones(len(records), np.float32)
    if records["cells"].dtype == np.int8:
        rounding_slack = cells.shape[2] ** 0.5 / 2
        longest = np.sqrt(np.einsum("bnc,bnc->bn", cells, cells).max(1))
        largest = np.abs(cells).max((1, 2))
        scale = np.maximum(largest / LARGEST_VALUE, longest / (LONGEST_CELL - rounding_slack)).clip(min=1e-12)
        cells = np.rint(cells / scale[:, None, None])
    records[f"{prefix}cells"], records[f"{prefix}scale"] = cells, scale
    for name in (f"{prefix}centre", f"{prefix}vector"):
        records[name] = outputs[name]


def matcher_inputs(queries: Signatures, gallery: Signatures) -> dict[str, np.ndarray]:
    """The matcher graph's inputs, by name."""
    sides = zip(SIDES, (queries, gallery), strict=True)
    return {f"{side}_{field}": part.records[field] for side, part in sides for field in part.fields}
