"""The terms of the joint loss, Eq. 6 and 7."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

TRIPLET_MARGIN = 0.3
COSINE_SCALE = 16.0
LAST_PLACE = -1e4  # a logit: finite, so that differences stay numbers


class IdentityLoss(nn.Module):
    """Cross-entropy over the training people, on cosines."""

    def __init__(self, dims: int, people: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(0.005 * torch.randn(people, dims))

    def forward(self, vectors: Tensor, people: Tensor, weights: Tensor) -> Tensor:
        cosines = vectors @ functional.normalize(self.centres).T
        losses = functional.cross_entropy(COSINE_SCALE * cosines, people, reduction="none", label_smoothing=0.1)
        return (weights * losses).sum() / weights.sum().clamp(min=1)


def triplet_loss(vectors: Tensor, matches: Tensor, same: Tensor) -> Tensor:
    """Each unit vector's farthest of its `matches`, against its nearest stranger."""
    distances = (2 - 2 * vectors @ vectors.T).clamp(min=1e-6).sqrt()
    farthest, nearest = distances.masked_fill(~matches, 0).amax(1), distances.masked_fill(same, 2).amin(1)
    return (farthest - nearest + TRIPLET_MARGIN).relu().mean()


def matching_loss(logits: Tensor, same: Tensor) -> Tensor:
    """Eq. 6."""
    return functional.binary_cross_entropy_with_logits(logits, same.float())


def ranking_loss(logits: Tensor, same: Tensor, weights: Tensor) -> Tensor:
    """Each true match against all of its query's strangers. Not in the paper: it trains what Top-1 measures."""
    strangers = logits.masked_fill(same, -torch.inf).logsumexp(1, keepdim=True)
    return shortfall(logits, strangers, weights * same)


def threshold_loss(logits: Tensor, same: Tensor, weights: Tensor) -> Tensor:
    """Each true match against every query's strangers, so that a score means the same for all queries and sites."""
    strangers = logits.masked_fill(same, -torch.inf).flatten().logsumexp(0) - math.log(len(logits))
    return shortfall(logits, strangers, weights * same)


def shortfall(logits: Tensor, strangers: Tensor, matches: Tensor) -> Tensor:
    """How far matches lie below strangers, in a mean that `matches` weighs. A picture is no match for itself."""
    counted = matches.fill_diagonal_(0)
    return (counted * functional.softplus(strangers - logits)).sum() / counted.sum().clamp(min=1e-6)


def imitation_loss(ours: Tensor, theirs: Tensor) -> Tensor:
    """One less the cosine with a teacher's output for each picture, which has unit length."""
    return 1 - (functional.normalize(ours.flatten(1)) * theirs.flatten(1)).sum(1).mean()


def neighbour_loss(logits: Tensor, theirs: Tensor) -> Tensor:
    """How far each picture's ranking of the batch is from the one that a teacher's vectors give."""
    itself = torch.eye(len(logits), dtype=torch.bool, device=logits.device)
    rankings = (logits, COSINE_SCALE * theirs @ theirs.T)
    ours, target = (each.masked_fill(itself, LAST_PLACE).log_softmax(1) for each in rankings)
    return functional.kl_div(ours, target, reduction="batchmean", log_target=True)
