"""Task-aligned assignment (Feng et al., 2021): each person teaches the cells that already find them best."""

import torch
from torch import Tensor
from torch.nn import functional

from qareid.train.detection.boxes import PERSON, UNSURE, area, extents, shared_area

CELLS_PER_PERSON = 10
LEAST_REACH = 6  # pixels from a box's centre to the cells that may find it: a distant person can lie between cells
BOX_WEIGHT = 4.0


@torch.no_grad()
def assign(middles: Tensor, found: Tensor, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each cell: the box to find, the score to give, and whether to leave its score alone."""
    truth, kinds = labels[:, :, None, :4], labels[:, :, None, 4]  # B x people x cells
    shared = shared_area(truth, found[:, None])
    overlap = shared / (area(truth) + area(found[:, None]) - shared)
    centres, reach = (truth[..., :2] + truth[..., 2:]) / 2, (extents(truth) / 2).clamp(min=LEAST_REACH)
    across, down = ((middles[:, axis] - centres[..., axis]).abs() < reach[..., axis] for axis in (0, 1))
    fitness = (overlap + 0.01) ** 6 * logits.sigmoid().sqrt()[:, None] * (across & down & (kinds == PERSON))
    is_chosen = (fitness >= fitness.topk(CELLS_PER_PERSON).values[..., -1:]) & (fitness > 0)
    owners = torch.where(is_chosen, overlap, -1).argmax(1, keepdim=True)
    is_owned = is_chosen & torch.zeros_like(is_chosen).scatter_(1, owners, True)
    fitness = fitness * is_owned
    scores = (fitness / (fitness.amax(2, keepdim=True) + 1e-20) * (overlap * is_owned).amax(2, keepdim=True)).amax(1)
    is_unsure = ((shared > 0.5 * area(found[:, None])) & (kinds == UNSURE)).any(1)
    return labels[..., :4].take_along_dim(owners.mT, 1), scores, is_unsure & (scores == 0)


def box_loss(found: Tensor, true: Tensor) -> Tensor:
    """Distance-IoU (Zheng et al., 2020). torchvision's would make a GPU wait for its masks."""
    shared = shared_area(found, true)
    hull = torch.maximum(found[..., 2:], true[..., 2:]) - torch.minimum(found[..., :2], true[..., :2])
    apart = ((found - true)[..., :2] + (found - true)[..., 2:]) / 2
    return 1 - shared / (area(found) + area(true) - shared) + apart.square().sum(-1) / (hull.square().sum(-1) + 1e-6)


def detection_losses(middles: Tensor, found: Tensor, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    boxes, scores, is_unsure = assign(middles, found, logits, labels)
    total = scores.sum().clamp(min=1)
    misses = functional.binary_cross_entropy_with_logits(logits, scores, reduction="none")
    return {
        "score": (misses * ~is_unsure).sum() / total,
        "box": BOX_WEIGHT * (box_loss(found, boxes) * scores).sum() / total,
    }
