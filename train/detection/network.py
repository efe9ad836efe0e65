"""The person detector: MobileNetV4, a feature pyramid, and an anchor-free head on each of its three levels."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from qareid.runtime.tracking.families import OWN_PRIOR, OWN_STRIDES
from qareid.train.checkpoint import Checkpoint, load_strictly
from qareid.train.model.layers import conv_block

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
STAGE_WIDTHS, PYRAMID_WIDTH = (64, 96, 128), 48
ABREAST = 4  # pixels of a row that enter as one
FIRST_LOGIT = -5.0  # few cells hold a person


def abreast(convolution: nn.Conv2d, norm: nn.BatchNorm2d, pixels: int) -> nn.Sequential:
    """The same 3 x 3 convolution of stride 2, for rows whose `pixels` neighbours are stacked as channels.

    ONNX Runtime's quick INT8 kernel takes channels in fours. On RGB, the first layer would take a third of the time.
    """
    outputs, inputs, made = convolution.out_channels, convolution.in_channels, pixels // 2
    shifted = [functional.pad(convolution.weight, (pixels + 2 * at - 1, pixels - 2 * at - 2)) for at in range(made)]
    wide = nn.Conv2d(pixels * inputs, made * outputs, (3, 2), (2, 1), (1, 0), bias=False)
    wide.weight.data = torch.cat(shifted).detach().unflatten(3, (2, pixels)).movedim(4, 1).flatten(1, 2).contiguous()
    wide_norm = nn.BatchNorm2d(made * outputs)
    wide_norm.load_state_dict(
        {name: each.repeat(made) if each.ndim else each for name, each in norm.state_dict().items()}
    )
    return nn.Sequential(nn.ZeroPad2d((1, 0, 0, 0)), wide, wide_norm, nn.ReLU(inplace=True))


def in_fp32(layer: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return layer(features.float()).to(features.dtype)


class Body(nn.Module):
    """All that runs in INT8."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        backbone: Any = timm.create_model(BACKBONE, pretrained=pretrained)
        second, *rest = backbone.blocks[0]
        first = abreast(backbone.conv_stem, backbone.bn1, ABREAST)
        self.stem = nn.Sequential(first, abreast(second.conv, second.bn1, ABREAST // 2), *rest)
        self.stages = nn.ModuleList(backbone.blocks[1:4])
        self.laterals = nn.ModuleList(conv_block(width, PYRAMID_WIDTH, 1) for width in STAGE_WIDTHS)
        self.merges = nn.ModuleList(conv_block(PYRAMID_WIDTH, PYRAMID_WIDTH, 3) for _ in STAGE_WIDTHS)
        self.towers = nn.ModuleList(conv_block(PYRAMID_WIDTH, PYRAMID_WIDTH, 3) for _ in STAGE_WIDTHS)

    def prepare_to_train(self) -> None:
        """The stem and the depthwise kernels hold few weights, whose gradients take much of a CPU's step."""
        self.stem.requires_grad_(False)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.requires_grad_(False)
                if layer.stride != (1, 1):  # in BF16, oneDNN takes forty times as long over its input's gradient
                    layer.forward = partial(in_fp32, layer.forward)  # type: ignore[method-assign]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features, laterals = self.stem(pixels), []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            features = stage(features)
            laterals.append(lateral(features))
        merged = [self.merges[-1](laterals[-1])]
        for level in reversed(range(len(laterals) - 1)):
            coarse = functional.interpolate(merged[0], scale_factor=2.0)
            merged.insert(0, self.merges[level](laterals[level] + coarse))
        return [tower(each) for tower, each in zip(self.towers, merged, strict=True)]


class PersonDetector(nn.Module):
    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.body = Body(pretrained)
        self.heads = nn.ModuleList(nn.Conv2d(PYRAMID_WIDTH, 5, 1) for _ in OWN_STRIDES)
        for head in self.heads:
            head.load_state_dict({"weight": 0.1 * head.state_dict()["weight"], "bias": FIRST_LOGIT * torch.eye(5)[4]})

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """From B x H x W x 3 RGB of 0 to 255, with sides in multiples of 32, to the maps that `families.own` reads.

        The first batch norm does the normalising.
        """
        pixels = images.float().reshape(images.shape[0], images.shape[1], -1, 3 * ABREAST).permute(0, 3, 1, 2)
        levels = zip(OWN_STRIDES, self.heads, self.body(pixels), strict=True)
        with torch.autocast(images.device.type, enabled=False):  # BF16 is too coarse for boxes
            return {name: head(features.float()) for name, head, features in levels}

    @classmethod
    def load(cls, path: Path) -> Self:
        load_strictly(model := cls(), Checkpoint.read(path, "detector").tensors, path)
        return model.eval()


def decode(maps: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """For every cell of every level: its middle (A x 2), its box (B x A x 4) and its logit (B x A)."""
    middles, boxes = [], []
    for name, stride in OWN_STRIDES.items():
        rows, columns = (torch.arange(side, device=maps[name].device) + 0.5 for side in maps[name].shape[2:])
        middles.append(stride * torch.cartesian_prod(rows, columns).flip(1))
        values = maps[name].flatten(2).mT
        centres = middles[-1] + stride * values[..., :2]
        halves = stride * OWN_PRIOR / 2 * values[..., 2:4].clamp(max=6).exp()
        boxes.append(torch.cat([centres - halves, centres + halves], 2))
    return torch.cat(middles), torch.cat(boxes, 1), torch.cat([each[:, 4].flatten(1) for each in maps.values()], 1)
