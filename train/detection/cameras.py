"""What cameras do to a batch of pictures: colour, night, haze, blur, noise and compression."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from qareid.train.detection.staging import Dice

BLOCK = 8  # pixels: JPEG's
EACH = (1, 1, 1)  # the shape of one number for a whole picture


def recoloured(images: Tensor, dice: Dice) -> Tensor:
    images = images.lerp(images.roll(1, 1), dice.between(0, 1, *EACH) * dice.chance(0.2, *EACH))  # turns the hues
    saturation = dice.between(0.5, 1.5, *EACH) * dice.chance(0.85, *EACH)  # none, as under infrared
    images = images.mean(1, keepdim=True).lerp(images, saturation).clamp(0, 1) ** dice.factor(0.65, 1.5, *EACH)
    night = torch.where(dice.chance(0.15, *EACH), dice.factor(0.15, 0.6, *EACH), 1)
    gains = night * dice.factor(0.7, 1.35, *EACH) * dice.factor(0.88, 1.14, 3, 1, 1)
    haze = dice.between(0, 0.5, *EACH) * dice.chance(0.15, *EACH)
    return (images * gains).lerp(dice.between(0.2, 0.8, *EACH), haze)


def blurred(images: Tensor, dice: Dice) -> Tensor:
    """By a lens, or by sideways motion. A negative share sharpens."""
    lens, motion = functional.avg_pool2d(images, 3, 1, 1), functional.avg_pool2d(images, (1, 5), 1, (0, 2))
    soft = torch.where(dice.chance(0.7, *EACH), lens, motion)
    return images.lerp(soft, dice.between(-0.7, 1, *EACH) * dice.chance(0.5, *EACH))


def compressed(images: Tensor, dice: Dice) -> Tensor:
    """Rounds each block's cosine transform."""
    steps = torch.arange(BLOCK, device=images.device)
    basis = functional.normalize(torch.cos(math.pi / BLOCK * steps[:, None] * (steps + 0.5)), dim=1)
    transform = torch.kron(torch.eye(images.shape[-1] // BLOCK, device=images.device), basis)
    quantum = torch.where(dice.chance(0.25, *EACH), dice.factor(0.03, 0.15, *EACH), 1e-3)
    rounded = (transform @ images @ transform.T / quantum).round() * quantum
    return transform.T @ rounded @ transform


def filmed(images: Tensor) -> Tensor:
    """From B x 3 x side x side to B x side x side x 3, both from 0 to 255."""
    dice = Dice(images)
    images = blurred(recoloured(images / 255, dice), dice)
    images = images + torch.randn_like(images) * dice.factor(0.002, 0.03, *EACH) * dice.chance(0.5, *EACH)
    return (255 * compressed(images, dice)).clamp(0, 255).permute(0, 2, 3, 1)
