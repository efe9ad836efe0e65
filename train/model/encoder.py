"""Section 2.1: the body mask, two branches and their fusion; then the signature that the matcher compares.

A model with two scores adds an appearance half, with a trunk of its own that is free to look at clothes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from qareid.runtime.inference.images import Part
from qareid.train.config import CELL_SIZE, Architecture
from qareid.train.model.layers import Normalise, Trunk, conv_block, standardise
from qareid.train.model.parser import Parser

STRIPES = 4  # an embedding pools this many bands, head to feet


class Half(NamedTuple):
    """The part of a signature that one matcher compares."""

    cells: Tensor  # B x N x C: the u of docs/matcher.md
    centre: Tensor  # B x C: its m
    vector: Tensor  # B x D, of unit length
    features: Tensor  # the map that they come from


class Encoding(NamedTuple):
    halves: list[Half]  # the appearance, if the model has one, then the body
    parts: Tensor  # B x 128 x 64
    branches: dict[str, Tensor]  # each branch's feature map, for its losses


class Branch(nn.Module):
    """A trunk that is cut before its maps are as coarse as cells sees a shrunken image, so that they are."""

    def __init__(self, trunk: str, stage: int, width: int, pretrained: bool) -> None:
        super().__init__()
        self.trunk = Trunk(trunk, stage, pretrained)
        self.adapter = nn.Identity() if self.trunk.widths[-1] == width else conv_block(self.trunk.widths[-1], width, 1)

    def forward(self, images: Tensor) -> Tensor:
        if self.trunk.stride < CELL_SIZE:
            images = functional.avg_pool2d(images, CELL_SIZE // self.trunk.stride)
        return self.adapter(self.trunk(images)[-1])


class AttentionFusion(nn.Module):
    """Eq. 1 and 2."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel = nn.Sequential(nn.Linear(2 * width, width // 8), nn.ReLU(), nn.Linear(width // 8, width))
        self.spatial = nn.Conv2d(2 * width, 1, 1)

    def forward(self, rgb: Tensor, parsing: Tensor) -> Tensor:
        both = torch.cat([rgb, parsing], 1)
        omega = self.channel(both.mean((2, 3))).sigmoid()[..., None, None] * self.spatial(both).sigmoid()
        return rgb + parsing + (parsing + omega * (rgb - parsing))


def quality_weights(body: Tensor, strength: float) -> Tensor:
    """Eq. 3, times N so that the weights average 1."""
    share = functional.avg_pool2d(body, CELL_SIZE).flatten(1)
    return share.shape[1] * (strength * share).softmax(1)


def matching_cells(fused: Tensor, weights: Tensor | None, bidirectional: bool) -> tuple[Tensor, Tensor]:
    """The u and m with which Eq. 4 and 5 become one matrix product. Without m, that product is Eq. 4 alone."""
    unit = functional.normalize(fused.flatten(2).transpose(1, 2), dim=2, eps=1e-6)
    weighted = unit if weights is None else weights[..., None] * unit
    centre = weighted.mean(1) * float(bidirectional)
    return weighted - centre[:, None] / 2, centre


class Describer(nn.Module):
    """From a feature map to half a signature."""

    def __init__(self, config: Architecture, width: int, dims: int) -> None:
        super().__init__()
        self.config = config
        self.compress = nn.Sequential(nn.Conv2d(width, config.channels, 1, bias=False), nn.BatchNorm2d(config.channels))
        self.to_vector = nn.Sequential(nn.Linear(STRIPES * width, dims, bias=False), nn.BatchNorm1d(dims))

    def describe(self, features: Tensor, weights: Tensor | None = None) -> Half:
        rows, columns = features.shape[2:]
        step = rows // STRIPES
        stripes = functional.avg_pool2d(features, (rows - (STRIPES - 1) * step, columns), (step, columns))
        vector, fused = self.to_vector(stripes.flatten(1)), self.compress(features)
        with torch.autocast(features.device.type, enabled=False):
            cells, centre = matching_cells(fused.float(), weights, self.config.matching == "bidirectional")
            return Half(cells, centre, functional.normalize(vector.float(), eps=1e-6), features)


class Appearance(Describer):
    def __init__(self, config: Architecture, pretrained: bool) -> None:
        super().__init__(config, config.appearance_width, config.vector_dims)
        self.branch = Branch(config.rgb_trunk, config.rgb_stage, config.appearance_width, pretrained)

    def forward(self, pixels: Tensor) -> Half:
        return self.describe(self.branch(standardise(pixels)))


class Encoder(Describer):
    def __init__(self, config: Architecture, pretrained: bool = False) -> None:
        width = config.fusion_width
        super().__init__(config, width, config.changed_dims or config.vector_dims)
        self.normalise = Normalise()
        self.parser = Parser(config.parser_trunk).requires_grad_(False).eval()
        self.branches = nn.ModuleDict({"rgb": Branch(config.rgb_trunk, config.rgb_stage, width, pretrained)})
        if config.parsing_trunk:
            self.branches["parsing"] = Branch(config.parsing_trunk, config.parsing_stage, width, pretrained)
        self.fusion = AttentionFusion(width) if config.parsing_trunk and config.attention else None
        self.appearance = Appearance(config, pretrained) if config.changed_dims else None

    def forward(self, images: Tensor, parts: Tensor | None = None, with_appearance: bool = True) -> Encoding:
        """`images` are B x H x W x 3 uint8 RGB. `parts` stand in for the parser's, if given."""
        pixels = self.normalise(images)
        parts = self.parser(pixels).argmax(1) if parts is None else parts
        body = functional.interpolate((parts[:, None] >= int(Part.HAIR)).float(), pixels.shape[2:])
        views = {"rgb": pixels, "parsing": pixels * body}
        maps = {name: branch(views[name]) for name, branch in self.branches.items()}
        combined = self.fusion(*maps.values()) if self.fusion else torch.stack(list(maps.values())).sum(0)
        strength = self.config.quality_strength
        halves = [self.describe(combined, quality_weights(body, strength) if strength else None)]
        if self.appearance and with_appearance:
            halves.insert(0, self.appearance(pixels))
        return Encoding(halves, parts, maps)
