"""The whole model, its checkpoint, and the PyTorch back end that every other one is held against."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import FIELDS, Shapes, Signatures
from qareid.runtime.inference.thresholds import Thresholds
from qareid.train.checkpoint import Checkpoint, load_strictly
from qareid.train.config import Config
from qareid.train.model.encoder import Encoder
from qareid.train.model.matcher import Matcher, Side

OUTPUTS = ("cells", "centre", "vector", "parts")


class QaReid(nn.Module):
    def __init__(self, config: Config, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.encoder, self.matcher = Encoder(config, pretrained), Matcher(config)
        self.notes: dict[str, Any] = {}  # what travels with the weights: validation figures, thresholds, INT8 ranges

    @classmethod
    def load(cls, path: Path) -> QaReid:
        checkpoint = Checkpoint.read(path, "model")
        model = cls(checkpoint.config)
        load_strictly(model, checkpoint.tensors, path)
        model.notes = checkpoint.notes
        return model.eval()

    def save(self, path: Path, half: bool = False) -> None:
        # Only kernels are halved: BatchNorm's variances can be too small or too large for FP16.
        tensors = {name: each.half() if half and each.ndim > 1 else each for name, each in self.state_dict().items()}
        Checkpoint("model", self.config, tensors, self.notes).write(path)

    @property
    def shapes(self) -> Shapes:
        config = self.config
        return Shapes(config.height, config.width, config.cells, config.channels, config.vector_dims)

    @property
    def thresholds(self) -> Thresholds:
        fitted = self.notes.get("thresholds")
        return Thresholds(**fitted) if fitted else Thresholds.uncalibrated(self.config.vector_weight)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.config.architecture()).encode())
        for _, tensor in sorted(self.state_dict().items()):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def engine(self) -> Engine:
        return Engine(TorchBackend(self), self.shapes, "fp32", self.fingerprint(), self.thresholds)


class TorchBackend:
    name = "pytorch"

    def __init__(self, model: QaReid) -> None:
        self.model = model.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = next(model.parameters()).device
        products = 2**28 if self.device.type == "cuda" else 2**21  # at a time: on a CPU they should stay in cache
        self.pairs = max(1, products // model.config.cells**2)

    @torch.inference_mode()
    def encode(self, images: np.ndarray) -> dict[str, np.ndarray]:
        batches = [self.model.encoder(batch.to(self.device)) for batch in torch.from_numpy(images).split(16)]
        return {name: torch.cat([getattr(batch, name) for batch in batches]).cpu().numpy() for name in OUTPUTS}

    @torch.inference_mode()
    def match(self, queries: Signatures, gallery: Signatures) -> np.ndarray:
        def blocks(side: Signatures, size: int) -> list[Side]:
            fields = (torch.tensor(side.records[field], device=self.device).split(size) for field in FIELDS)
            return [Side(*block) for block in zip(*fields, strict=True)]

        rows, columns = blocks(queries, 1), []
        for start in range(0, len(gallery), self.pairs):
            [block] = blocks(gallery[start : start + self.pairs], self.pairs)
            columns.append(torch.cat([self.model.matcher(query, block) for query in rows]))
        return torch.cat(columns, 1).cpu().numpy()
