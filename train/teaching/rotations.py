"""Each labelling finds a teacher's principal axes anew. Rotated onto them, a student keeps what it has learnt."""

from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from qareid.runtime.support.files import atomic_file

type Pairs = dict[str, tuple[Tensor, Tensor]]  # a student's outputs and its teacher's, by name


def nearest_rotation(pairs: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """The one that brings our vectors closest to theirs: the orthogonal Procrustes problem."""
    overlaps = [ours.flatten(0, -2).T @ theirs.flatten(0, -2) for ours, theirs in pairs]
    left, _, right = torch.linalg.svd(torch.stack(overlaps).sum(0))
    return left @ right


def rotations_in(file: Path, samples: Iterable[Pairs], device: torch.device) -> dict[str, Tensor]:
    """Fitted once and kept, so that a run resumes exactly."""
    if not file.exists():
        batches = list(samples)
        rotations = {name: nearest_rotation(batch[name] for batch in batches) for name in batches[0]}
        with atomic_file(file) as partial:
            save_file(rotations, partial)
    return load_file(file, str(device))
