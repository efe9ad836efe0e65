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
    pictures, places = labels[..., 4].nonzero(as_tuple=True)
    truth, kinds = labels[pictures, places, None, :4], labels[pictures, places, None, 4]
    guesses = found[pictures]  # labelled boxes x cells
    shared = shared_area(truth, guesses)
    overlap = shared / (area(truth) + area(guesses) - shared)
    centres, reach = (truth[..., :2] + truth[..., 2:]) / 2, (extents(truth) / 2).clamp(min=LEAST_REACH)
    across, down = ((middles[:, axis] - centres[..., axis]).abs() < reach[..., axis] for axis in (0, 1))
    fitness = (overlap + 0.01) ** 6 * logits.sigmoid().sqrt()[pictures] * (across & down & (kinds == PERSON))
    is_chosen = (fitness >= fitness.topk(CELLS_PER_PERSON).values[:, -1:]) & (fitness > 0)

    def most(values: Tensor) -> Tensor:
        """Over each picture's boxes."""
        return torch.zeros_like(logits).scatter_reduce_(0, pictures[:, None].expand_as(values), values, "amax")

    is_owned = is_chosen & (overlap >= most(overlap * is_chosen)[pictures])
    fitness = fitness * is_owned
    scores = most(fitness / (fitness.amax(1, keepdim=True) + 1e-20) * (overlap * is_owned).amax(1, keepdim=True))
    is_unsure = most(((shared > 0.5 * area(guesses)) & (kinds == UNSURE)).float()) > 0
    owners, cells = is_owned.nonzero(as_tuple=True)
    boxes = torch.zeros_like(found)
    boxes[pictures[owners], cells] = truth[owners, 0]
    return boxes, scores, is_unsure & (scores == 0)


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
