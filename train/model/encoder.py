"""Section 2.1: the body mask, two branches and their fusion; then the signature that the matcher compares."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from qareid.runtime.inference.images import Part
from qareid.train.config import CELL_SIZE, Config
from qareid.train.model.layers import Normalise, Trunk, conv_block
from qareid.train.model.parser import Parser

STRIPES = 4  # the global vector pools this many bands, head to feet


class Encoding(NamedTuple):
    cells: Tensor  # B x N x C: the u of docs/matcher.md
    centre: Tensor  # B x C: its m
    vector: Tensor  # B x D, of unit length
    parts: Tensor  # B x 128 x 64
    branches: dict[str, Tensor]  # each branch's feature map, for its losses


class Branch(nn.Module):
    """A trunk that is cut before its maps are as coarse as cells sees a shrunken image, so that they are."""

    def __init__(self, trunk: str, stage: int, config: Config, pretrained: bool) -> None:
        super().__init__()
        self.trunk, width = Trunk(trunk, stage, pretrained), config.fusion_width
        self.trunk.freeze(config.frozen_convolutions)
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


def matching_cells(fused: Tensor, weights: Tensor, bidirectional: bool) -> tuple[Tensor, Tensor]:
    """The u and m with which Eq. 4 and 5 become one matrix product. Without m, that product is Eq. 4 alone."""
    weighted = weights[..., None] * functional.normalize(fused.flatten(2).transpose(1, 2), dim=2, eps=1e-6)
    centre = weighted.mean(1) * float(bidirectional)
    return weighted - centre[:, None] / 2, centre


class Encoder(nn.Module):
    def __init__(self, config: Config, pretrained: bool = False) -> None:
        super().__init__()
        self.config, width = config, config.fusion_width
        self.normalise = Normalise()
        self.parser = Parser(config.parser_trunk).requires_grad_(False).eval()
        self.branches = nn.ModuleDict({"rgb": Branch(config.rgb_trunk, config.rgb_stage, config, pretrained)})
        if config.parsing_trunk:
            self.branches["parsing"] = Branch(config.parsing_trunk, config.parsing_stage, config, pretrained)
        self.fusion = AttentionFusion(width) if config.parsing_trunk and config.attention else None
        self.compress = nn.Sequential(nn.Conv2d(width, config.channels, 1, bias=False), nn.BatchNorm2d(config.channels))
        self.to_vector = nn.Sequential(
            nn.Linear(STRIPES * width, config.vector_dims, bias=False), nn.BatchNorm1d(config.vector_dims)
        )

    def train(self, mode: bool = True) -> Encoder:
        super().train(mode)
        self.parser.eval()
        return self

    def parse(self, images: Tensor) -> Tensor:
        return self.parser(self.normalise(images)).argmax(1)

    def forward(self, images: Tensor, parts: Tensor | None = None) -> Encoding:
        """`images` are B x H x W x 3 uint8 RGB. `parts` stand in for the parser's, if given."""
        pixels = self.normalise(images)
        parts = self.parser(pixels).argmax(1) if parts is None else parts
        body = functional.interpolate((parts[:, None] >= int(Part.HAIR)).float(), pixels.shape[2:])
        views = {"rgb": pixels, "parsing": pixels * body}
        maps = {name: branch(views[name]) for name, branch in self.branches.items()}
        combined = self.fusion(*maps.values()) if self.fusion else torch.stack(list(maps.values())).sum(0)

        rows, columns = combined.shape[2:]
        step = rows // STRIPES
        stripes = functional.avg_pool2d(combined, (rows - (STRIPES - 1) * step, columns), (step, columns))
        vector, fused = self.to_vector(stripes.flatten(1)), self.compress(combined)
        with torch.autocast(images.device.type, enabled=False):
            weights = quality_weights(body, self.config.quality_strength)
            cells, centre = matching_cells(fused.float(), weights, self.config.matching == "bidirectional")
            return Encoding(cells, centre, functional.normalize(vector.float(), eps=1e-6), parts, maps)
