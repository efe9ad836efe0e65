"""Pieces that the parser and the encoder share."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from qareid.train.config import CELL_SIZE

PROBE_CELLS = 4
FLAT_VARIANCE = 0.01  # keeps a blank picture's noise from being blown up
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def conv_block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Normalise(nn.Module):
    """From B x H x W x 3 uint8 RGB to what ImageNet trunks expect."""

    mean: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("gain", 1 / (255 * torch.tensor(IMAGENET_DEVIATION)), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        # A whole row at a time: ONNX Runtime is slow to broadcast three values.
        mean, gain = (values.repeat(images.shape[2], 1) for values in (self.mean, self.gain))
        return ((images.float() - mean) * gain).permute(0, 3, 1, 2)  # TensorRT can do nothing to uint8 but cast it


def standardise(pixels: Tensor) -> Tensor:
    """Takes off each picture's mean and contrast, channel by channel: most of what sets one camera apart."""
    return functional.instance_norm(pixels, eps=FLAT_VARIANCE)


def stop_striding(convolution: nn.Conv2d, inputs: tuple[Tensor]) -> None:
    """Takes the stride from a convolution whose input is already down to one value per cell of the probe."""
    if inputs[0].shape[-1] <= PROBE_CELLS:
        convolution.stride = (1, 1)


class Trunk(nn.Module):
    """A timm network cut after `stage`, which returns every stage's map. None is coarser than a cell."""

    def __init__(self, name: str, stage: int, pretrained: bool) -> None:
        super().__init__()
        self.stages = list(range(stage + 1))
        network: Any = timm.create_model(name, pretrained=pretrained)
        network.prune_intermediate_layers(self.stages)
        self.network = network
        convolutions = [layer for layer in self.network.modules() if isinstance(layer, nn.Conv2d)]
        hooks = [layer.register_forward_pre_hook(stop_striding) for layer in convolutions]
        with torch.no_grad():
            probe = torch.zeros(1, 3, PROBE_CELLS * CELL_SIZE, PROBE_CELLS * CELL_SIZE)
            maps = self.eval()(probe)
        self.widths, self.stride = [each.shape[1] for each in maps], probe.shape[-1] // maps[-1].shape[-1]
        for hook in hooks:
            hook.remove()
        self.train()

    def freeze(self, convolutions: int) -> None:
        """Keeps the first layers as ImageNet left them. Their backward pass is the dearest, and teaches the least."""
        for layer in self.network.modules():
            convolutions -= isinstance(layer, nn.Conv2d)
            if convolutions >= 0 and isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
                layer.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.network.forward_intermediates(images, indices=self.stages, stop_early=True, intermediates_only=True)
