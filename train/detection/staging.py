"""Makes batches of training pictures on the device: views of scenes, with people pasted in and things before them."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from qareid.train.detection.boxes import ABSENT, PERSON, area, compact, doubted, extents, shared_area
from qareid.train.detection.scenes import CUT_OUT_HEIGHT, Shelf

ZOOMS = (0.9, 2.2)  # a scene's longer side, over the view's
PASTED_SHRINKS = (8, 4, 4, 2, 1)  # one person of each size may be pasted, the farthest first
PASTE_RATE, PASTE_RATE_IF_EMPTY = 0.12, 0.35
BESIDE_RATE = 0.35  # of pasted people, who overlap someone
COUNTER_RATE, POLE_RATE = 0.25, 0.2
LEAST_HEIGHT, LEAST_SHOWN = 11, 0.2  # under these pixels, or this share of a box, a person is unsure


class Dice:
    """Draws a random number for each picture of a batch."""

    def __init__(self, batch: Tensor) -> None:
        self.count, self.device = len(batch), batch.device

    def between(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(self.count, *shape, device=self.device).uniform_(low, high)

    def factor(self, low: float, high: float, *shape: int) -> Tensor:
        return self.between(math.log(low), math.log(high), *shape).exp()

    def chance(self, rate: float | Tensor, *shape: int) -> Tensor:
        return self.between(0, 1, *shape) < rate


def place(
    shelf: Shelf, scales: Tensor, middles: Tensor, side: int, tilt: float, shrink: int = 1
) -> tuple[Tensor, Tensor]:
    """Each picture scaled, tilted and perhaps mirrored, with its middle at that point of a square. Also its boxes."""
    dice = Dice(scales)
    angles, mirror = dice.between(-tilt, tilt), 1 - 2.0 * dice.chance(0.5)
    turn = torch.stack([angles.cos() * mirror, -angles.sin(), angles.sin() * mirror, angles.cos()], 1).view(-1, 2, 2)

    pixels = shelf.images.permute(0, 3, 1, 2).float()
    pixels = functional.avg_pool2d(pixels, shrink) if shrink > 1 else pixels  # sampling alone would alias
    steps = torch.arange(side, device=dice.device) + 0.5
    across, down = ((steps - middles[:, axis, None])[..., None] * (turn[:, axis] / scales)[:, None] for axis in (0, 1))
    across = across + shelf.sizes[:, None] / 2
    for axis, length in enumerate(shelf.images.shape[2:0:-1]):
        across[..., axis] *= 2 / length
        down[..., axis] *= 2 / length
    images = functional.grid_sample(pixels, (across - 1)[:, None] + down[:, :, None], align_corners=False)

    offsets = ((shelf.boxes[..., :2] + shelf.boxes[..., 2:4]) / 2 - shelf.sizes[:, None] / 2) * scales[:, None]
    centres, halves = middles[:, None] + offsets @ turn.mT, extents(shelf.boxes) * scales[:, None] / 2
    return images, torch.cat([centres - halves, centres + halves, shelf.boxes[..., 4:]], 2)


def views_of(scenes: Shelf, side: int) -> tuple[Tensor, Tensor]:
    dice = Dice(scenes.sizes)
    scales = dice.factor(*ZOOMS, 1) * dice.factor(0.88, 1.14, 2) * side / scenes.sizes.amax(1, keepdim=True)
    slack = (scenes.sizes * scales - side).abs() / 2
    return place(scenes, scales, side / 2 + slack * dice.between(-1, 1, 2), side, tilt=0.06)


def someone(boxes: Tensor, side: int) -> Tensor:
    """The box of one person in each picture, or the middle of the picture if it shows nobody."""
    is_shown = (boxes[..., 4] == PERSON) & (area(boxes.clamp(0, side)) > 1)
    luck, chosen = (torch.rand_like(boxes[..., 4]) * is_shown).max(1)
    box = boxes.take_along_dim(chosen[:, None, None], 1)[:, 0, :4].clamp(0, side)
    stand_in = torch.cat([corner := Dice(boxes).between(0, 0.8 * side, 2), corner + 0.2 * side], 1)
    return torch.where(luck[:, None] > 0, box, stand_in)


def with_people(images: Tensor, boxes: Tensor, people: Shelf) -> tuple[Tensor, Tensor]:
    dice, side = Dice(images), images.shape[-1]
    rates = torch.where(boxes[..., 4].any(1), PASTE_RATE, PASTE_RATE_IF_EMPTY)
    light = (images.mean((2, 3)) / 128).clamp(0.1, 1.2).sqrt()
    for shrink in PASTED_SHRINKS:
        chosen, is_pasted = people[torch.randint(len(people), (dice.count,), device=dice.device)], dice.chance(rates)
        scales = dice.factor(0.75, 1.6, 1) * dice.factor(0.9, 1.12, 2) / shrink * side / (1.5 * CUT_OUT_HEIGHT)
        other = someone(boxes, side)
        beside = (other[:, :2] + other[:, 2:]) / 2 + chosen.sizes * scales * dice.between(-0.9, 0.9, 2)
        middles = torch.where(dice.chance(BESIDE_RATE, 1), beside, dice.between(0, side, 2))
        layer, box = place(chosen, scales, middles, side, 0.08, shrink)
        gains = light * dice.factor(0.5, 1.3, 1) * dice.factor(0.92, 1.08, 3) * is_pasted[:, None]
        images = torch.addcmul(images, images, layer[:, 3:] * (is_pasted / -255)[:, None, None, None])
        images.addcmul_(layer[:, :3], gains[..., None, None])
        box = box * is_pasted[:, None, None]
        boxes = torch.cat([doubted(boxes, shared_area(boxes, box) > 0.8 * area(boxes)), box], 1)
    return images, boxes


def behind_things(images: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """A counter hides someone's legs, and shortens their box. A pole leaves a box as it is."""
    dice, side = Dice(images), images.shape[-1]
    left, top, right, bottom = someone(boxes, side).unbind(1)
    width, height = right - left, bottom - top
    margins, edge = width * dice.between(0.1, 1.5, 2).T, bottom - height * dice.between(0.15, 0.6)
    counter = torch.stack([left - margins[0], edge, right + margins[1], bottom + height * dice.between(0, 0.3)], 1)
    start = left + width * dice.between(-0.2, 0.9)
    pole = torch.stack([start, top - height, start + width * dice.between(0.08, 0.35), bottom + height / 3], 1)
    counter, pole = (counter * dice.chance(COUNTER_RATE, 1))[:, None], (pole * dice.chance(POLE_RATE, 1))[:, None]

    steps = torch.arange(side, device=dice.device) + 0.5
    things = torch.cat([counter, pole], 1)[..., None]
    columns, rows = ((steps > things[:, :, axis]) & (steps < things[:, :, axis + 2]) for axis in (0, 1))
    is_hidden = (rows[..., None] & columns[:, :, None]).any(1, keepdim=True)
    patch = images.roll(1, 0)[..., side // 2 :, side // 2 :][
        ..., : side // 16, : side // 16
    ]  # too small to hold anyone
    images = torch.where(is_hidden, patch.mT.repeat(1, 1, 16, 16), images)

    is_behind = (
        (boxes[..., 0] >= counter[..., 0]) & (boxes[..., 2] <= counter[..., 2]) & (boxes[..., 3] <= counter[..., 3])
    )
    covered = shared_area(boxes, counter) + shared_area(boxes, pole)
    boxes = doubted(boxes, covered > (1 - LEAST_SHOWN) * area(boxes))
    boxes[..., 3] = torch.where(is_behind, boxes[..., 3].minimum(counter[..., 1]), boxes[..., 3])
    return images, boxes


def within(boxes: Tensor, side: int) -> Tensor:
    clipped = torch.cat([boxes[..., :4].clamp(0, side), boxes[..., 4:]], 2)
    clipped = doubted(clipped, area(clipped) < LEAST_SHOWN * area(boxes))
    return torch.where(area(clipped)[..., None] > 1, clipped, ABSENT)


def mosaics(images: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Each four pictures as one, at half their size."""
    side = images.shape[-1]
    tiles = functional.avg_pool2d(images, 2).unflatten(0, (-1, 2, 2))
    boxes = torch.cat([boxes[..., :4] / 2, boxes[..., 4:]], 2).unflatten(0, (-1, 2, 2))
    boxes[:, :, 1, :, 0:4:2] += side / 2
    boxes[:, 1, :, :, 1:4:2] += side / 2
    return tiles.permute(0, 3, 1, 4, 2, 5).reshape(-1, 3, side, side), boxes.flatten(1, 3)


def scenes_for(batch_size: int) -> int:
    """A third of a batch is mosaics."""
    return batch_size + 3 * (batch_size // 3)


def staged(scenes: Shelf, people: Shelf, side: int, batch_size: int) -> tuple[Tensor, Tensor]:
    """B x 3 x side x side RGB from 0 to 255, and its boxes."""
    images, boxes = views_of(scenes, side)
    if len(people):
        images, boxes = with_people(images, boxes, people)
    images, boxes = behind_things(images, boxes)
    boxes, whole = within(boxes, side), batch_size - batch_size // 3
    tiled, tiled_boxes = mosaics(images[whole:], boxes[whole:])
    boxes = torch.cat([compact(boxes[:whole]), compact(tiled_boxes)])
    return torch.cat([images[:whole], tiled]), doubted(boxes, extents(boxes)[..., 1] < LEAST_HEIGHT)
