"""The human parser P of section 2.1: background, clothes, hair or skin for each pixel."""

from torch import Tensor, nn
from torch.nn import functional

from qareid.runtime.inference.images import Part
from qareid.train.model.layers import Trunk, conv_block

PARSER_SIZE = (128, 64)
PYRAMID_WIDTHS = (16, 16, 32, 48, 64)  # the output's, then each stage's, finest first


class Parser(nn.Module):
    def __init__(self, trunk: str, pretrained: bool = False) -> None:
        super().__init__()
        self.trunk = Trunk(trunk, 3, pretrained)
        finer, widths = PYRAMID_WIDTHS[:-1], PYRAMID_WIDTHS[1:]
        self.laterals = nn.ModuleList(conv_block(*pair, 1) for pair in zip(self.trunk.widths, widths, strict=True))
        self.merges = nn.ModuleList(conv_block(*pair, 3) for pair in zip(widths, finer, strict=True))
        self.classifier = nn.Conv2d(finer[0], len(Part), 1)

    def forward(self, images: Tensor) -> Tensor:
        """Logits at PARSER_SIZE, for normalised images of any size."""
        stages = self.trunk(functional.interpolate(images, PARSER_SIZE, mode="bilinear"))
        merged = self.merges[-1](self.laterals[-1](stages[-1]))
        for level in reversed(range(len(stages) - 1)):
            coarse = functional.interpolate(merged, scale_factor=2.0)
            merged = self.merges[level](self.laterals[level](stages[level]) + coarse)
        return functional.interpolate(self.classifier(merged), PARSER_SIZE, mode="bilinear")
