"""What a student is asked to imitate of a teacher's embedding and of its map."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

SAMPLED_ALBUMS = 512
WHITENING = 0.6  # 1 would give the map's faintest channels, which are mostly noise, the weight of its strongest


def leading(vectors: Tensor, dims: int) -> Tensor:
    """As much of a teacher's vectors as a student has room for. Their strongest axes come first."""
    return functional.normalize(functional.pad(vectors, (0, dims - vectors.shape[1])))


class TellingPart(nn.Module):
    """Most of a teacher's map says where people usually stand. This leaves what sets one apart, as a unit vector."""

    usual: Tensor
    gain: Tensor

    def __init__(self, maps: np.ndarray) -> None:
        super().__init__()
        sample = torch.tensor(maps[:SAMPLED_ALBUMS], dtype=torch.float32).flatten(0, 1)
        self.register_buffer("usual", sample.mean(0), persistent=False)
        deviation = (sample - self.usual).square().mean((0, 1, 2)).sqrt()
        self.register_buffer("gain", (deviation + 1e-3) ** -WHITENING, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.normalize(((maps - self.usual) * self.gain).flatten(1)).view_as(maps)
