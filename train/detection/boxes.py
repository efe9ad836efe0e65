"""Batches of labelled boxes: rows of left, top, right, bottom, and a kind. Lists are padded with rows of zeros."""

import torch
from torch import Tensor

ABSENT, UNSURE, PERSON = 0, 1, 2  # an unsure box is taught neither as a person nor as background
MOST_BOXES = 128  # in a picture


def extents(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:4] - boxes[..., :2]).clamp(min=0)


def area(boxes: Tensor) -> Tensor:
    width, height = extents(boxes).unbind(-1)
    return width * height + 1e-6


def shared_area(first: Tensor, second: Tensor) -> Tensor:
    width, height = (
        torch.minimum(first[..., axis + 2], second[..., axis + 2]) - torch.maximum(first[..., axis], second[..., axis])
        for axis in (0, 1)
    )
    return width.clamp(min=0) * height.clamp(min=0)


def doubted(boxes: Tensor, where: Tensor) -> Tensor:
    """With the people among those boxes made unsure."""
    kinds = torch.where(where, boxes[..., 4].clamp(max=UNSURE), boxes[..., 4])
    return torch.cat([boxes[..., :4], kinds[..., None]], -1)


def compact(boxes: Tensor) -> Tensor:
    """The first MOST_BOXES of each list, people first."""
    order = boxes[..., 4].argsort(dim=1, descending=True, stable=True)[:, :MOST_BOXES]
    return boxes.take_along_dim(order[..., None], 1)
