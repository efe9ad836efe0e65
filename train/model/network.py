"""The whole model, its checkpoint, and the PyTorch back end that every other one is held against."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import CHANGED, FIELDS, SIDES, Shapes, Signatures, matcher_inputs
from qareid.runtime.inference.thresholds import Thresholds
from qareid.runtime.support.cores import blocks
from qareid.train.checkpoint import Checkpoint, load_strictly
from qareid.train.config import Config
from qareid.train.model.encoder import Encoder
from qareid.train.model.matcher import Matcher, Product, Side, bidirectional_maxima, either_score


class QaReid(nn.Module):
    def __init__(self, config: Config, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.encoder, self.matcher = Encoder(config, pretrained), Matcher(config)
        self.appearance_matcher = Matcher(config) if config.changed_dims else None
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
        sizes = (config.cells, config.channels, config.vector_dims, config.changed_dims)
        return Shapes(config.height, config.width, *sizes)

    def encode(self, images: Tensor) -> dict[str, Tensor]:
        """The encoder graph's outputs, by name."""
        encoding = self.encoder(images)
        halves = zip(self.shapes.halves, encoding.halves, strict=True)
        outputs = {
            prefix + name: getattr(half, name) for prefix, half in halves for name in ("cells", "centre", "vector")
        }
        return outputs | {"parts": encoding.parts.int()}

    def score(self, inputs: dict[str, Tensor], maxima: Product = bidirectional_maxima) -> dict[str, Tensor]:
        """The matcher graph's outputs, by name. Where `inputs` hold a half's maxima, they need not hold its cells."""

        def logits(matcher: Matcher, prefix: str) -> Tensor:
            query, gallery = (Side(*(inputs.get(f"{side}_{prefix}{name}") for name in FIELDS)) for side in SIDES)  # type: ignore[arg-type]
            known = inputs.get(f"{prefix}maxima")
            return matcher(maxima(query.cells, gallery.cells) if known is None else known, query, gallery)

        if not self.appearance_matcher:
            return {"scores": logits(self.matcher, "")}
        body = logits(self.matcher, CHANGED)
        return {
            "scores": either_score(logits(self.appearance_matcher, ""), body, self.config),
            f"{CHANGED}scores": body,
        }

    @property
    def thresholds(self) -> Thresholds:
        fitted = self.notes.get("thresholds")
        return Thresholds.read(fitted) if fitted else Thresholds.uncalibrated(self.config.vector_weight)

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
        batches = [self.model.encode(batch.to(self.device)) for batch in torch.from_numpy(images).split(16)]
        return {name: torch.cat([batch[name] for batch in batches]).cpu().numpy() for name in batches[0]}

    @torch.inference_mode()
    def match(self, queries: Signatures, gallery: Signatures, output: str) -> np.ndarray:
        scores = np.empty((len(queries), len(gallery)), np.float32)
        for columns in blocks(len(gallery), self.pairs):
            fields = matcher_inputs(queries, gallery[columns])
            inputs = {name: torch.tensor(values, device=self.device) for name, values in fields.items()}
            for rows in blocks(len(queries), max(1, self.pairs // len(gallery))):
                some = {name: values[rows] if name.startswith(SIDES[0]) else values for name, values in inputs.items()}
                scores[rows, columns] = self.model.score(some)[output].cpu().numpy()
        return scores
