"""Batches of labelled boxes: rows of left, top, right, bottom, and a kind. Lists are padded with rows of zeros."""

import torch
from torch import Tensor

ABSENT, UNSURE, PERSON = 0, 1, 2  # an unsure box is taught neither as a person nor as background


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
