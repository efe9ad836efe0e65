"""Section 2.2 in its stable form: one product, Bi-GMP, BatchNorm and the MLP. docs/matcher.md derives it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from qareid.train.config import Architecture
from qareid.train.model.encoder import Half


class Side(NamedTuple):
    """A batch of signatures, as queries or as gallery."""

    cells: Tensor
    scale: Tensor
    centre: Tensor
    vector: Tensor


type Product = Callable[[Tensor, Tensor], Tensor]


def bidirectional_maxima(queries: Tensor, gallery: Tensor, multiply: Product = torch.mm) -> Tensor:
    """Q x G x 2 x N: each query cell's best product with a gallery cell, and each gallery cell's with a query cell."""
    products = multiply(gallery.flatten(0, 1), queries.flatten(0, 1).T).view(*gallery.shape[:2], *queries.shape[:2])
    return torch.stack([products.amax(1).permute(1, 0, 2), products.amax(3).permute(2, 0, 1)], 2).float()


def maxima_within(batch: Tensor) -> Tensor:
    """`bidirectional_maxima` of a batch with itself, where one direction holds the other."""
    cells = batch.flatten(0, 1)
    groups = batch.split(len(batch) if batch.is_cuda else 1)  # on a CPU, one image's products stay in cache
    products = ((cells @ group.flatten(0, 1).T).unflatten(1, group.shape[:2]) for group in groups)
    # `max` remembers where its maxima were, which makes its gradient far cheaper.
    maxima = torch.cat([each.max(2).values.T for each in products]).view(len(batch), *batch.shape[:2])
    return torch.stack([maxima.transpose(0, 1), maxima], 2)


class Matcher(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(config.cells)
        hidden, output = nn.Linear(config.cells, config.head_width), nn.Linear(config.head_width, 1)
        # The head starts as a rising function of the mean maximum, so that the trunks learn from the first step.
        nn.init.uniform_(hidden.weight, 0, 2 / config.cells)
        nn.init.uniform_(hidden.bias, -1, 2)
        nn.init.constant_(output.weight, 2 / config.head_width)
        nn.init.constant_(output.bias, -3)
        self.mlp = nn.Sequential(hidden, nn.ReLU(), output)
        self.vector_weight, self.by_vector_alone = config.vector_weight, config.matching == "vector"

    def pooled(self, maxima: Tensor, query: Side, gallery: Side) -> Tensor:
        """Bi-GMP of Eq. 5, up to an affine map that the BatchNorm absorbs."""
        gain, offset = 2 * query.scale[:, None] * gallery.scale, query.centre @ gallery.centre.T / 2
        return maxima * gain[..., None, None] - offset[..., None, None]

    def cell_logits(self, maxima: Tensor, query: Side, gallery: Side) -> Tensor:
        """Both directions go through one head, so that score(a, b) = score(b, a)."""
        directions = self.mlp(self.norm(self.pooled(maxima, query, gallery).flatten(0, 2)))
        return directions.view(maxima.shape[:3]).sum(2)

    def forward(self, maxima: Tensor, query: Side, gallery: Side) -> Tensor:
        """Logits, queries x gallery. Their sigmoid is the paper's p."""
        if self.by_vector_alone:
            return query.vector @ gallery.vector.T
        return self.with_cosines(self.cell_logits(maxima, query, gallery), query.vector, gallery.vector)

    def with_cosines(self, logits: Tensor, queries: Tensor, gallery: Tensor) -> Tensor:
        return logits + self.vector_weight * (queries @ gallery.T) if self.vector_weight else logits

    def within(self, half: Half) -> Tensor:
        """`cell_logits` of a training batch with itself."""
        side = Side(half.cells, torch.ones(len(half.cells), device=half.cells.device), half.centre, half.vector)
        maxima = maxima_within(half.cells.to(half.features.dtype))  # BF16, where the trunks ran in it
        return self.cell_logits(maxima.float(), side, side)


def either_score(appearance: Tensor, body: Tensor, config: Architecture) -> Tensor:
    """Two ways to be one person, whose odds add: in the same outfit, or in another, which leaves only the body."""
    same_outfit, other_outfit = appearance + config.body_share * body, body - config.change_cost
    # As `logaddexp`, whose exported form overflows.
    return torch.maximum(same_outfit, other_outfit) + functional.softplus(-(same_outfit - other_outfit).abs())
