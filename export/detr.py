"""Exports DETR as a person detector: slow, but it needs no tiles for crowded frames."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import DetrForObjectDetection

from qareid.runtime.support.files import atomic_file
from qareid.train.model.layers import Normalise

MODEL = "facebook/detr-resnet-50"


class PersonDetr(torch.nn.Module):
    def __init__(self, detr: DetrForObjectDetection) -> None:
        super().__init__()
        self.normalise, self.detr = Normalise(), detr
        self.person = detr.config.label2id["person"]  # type: ignore[index]

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """Takes RGB from 0 to 1, as the other detectors do."""
        found = self.detr(pixel_values=self.normalise(255 * planes.permute(0, 2, 3, 1)))
        return found.logits.softmax(-1)[..., self.person], found.pred_boxes


def export_detr(path: Path, model: str = MODEL) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as partial:
        torch.onnx.export(
            PersonDetr(DetrForObjectDetection.from_pretrained(model, use_safetensors=True)).eval(),
            (torch.zeros(1, 3, 320, 448),),
            partial,
            input_names=["image"],
            output_names=["person", "pred_boxes"],
            dynamic_shapes=({2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC},),
            external_data=False,
            verbose=False,
        )
    return path
