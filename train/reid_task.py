"""Training QA-ReID."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Dataset

from qareid.runtime.errors import QaReidError
from qareid.runtime.evaluation.datasets import Protocol, Sample, albums_of
from qareid.runtime.evaluation.scoring import evaluate, with_swapped
from qareid.runtime.inference.images import read_image, resize
from qareid.runtime.support.cores import blocks
from qareid.runtime.support.progress import progress
from qareid.train.checkpoint import Checkpoint, load_strictly
from qareid.train.config import Config
from qareid.train.data.batches import PersonBatches
from qareid.train.data.masks import MaskFolder
from qareid.train.loop import Run, Task
from qareid.train.losses import IdentityLoss, matching_loss, ranking_loss, triplet_loss
from qareid.train.model.matcher import Side, maxima_within
from qareid.train.model.network import QaReid
from qareid.train.model.parser import PARSER_SIZE

MODEL_FILE = "model.safetensors"
NEIGHBOURS = 12
VALIDATION_QUERIES = 400


def split_people(samples: list[Sample], config: Config) -> tuple[list[list[Sample]], list[Sample]]:
    """Each training person's samples, and the samples of the people held out for validation."""
    albums = albums_of(samples)
    count = max(2, round(config.validation_share * len(albums))) if config.validation_share else 0
    if len(albums) - count < 2:
        raise QaReidError(f"training needs {count + 2} people or more, and the data set has {len(albums)}")
    held_out = set(np.random.default_rng(0).permutation(sorted(albums))[:count])  # the same people for every seed
    training = [album for person, album in albums.items() if person not in held_out]
    return training, [sample for sample in samples if sample.person in held_out]


def validation_protocols(samples: list[Sample], donors: list[Sample], config: Config) -> dict[str, Protocol]:
    queries = samples[:: max(1, len(samples) // VALIDATION_QUERIES)]
    protocols = {"general": Protocol(queries, samples)}
    if len({sample.outfit for sample in samples}) > 1:
        return protocols | {"cc": Protocol(queries, samples, "changed")}
    return with_swapped(protocols, donors) if config.reclothe_rate else protocols


class ReidTask(Task):
    neighbours: Tensor

    def __init__(self, model: QaReid, samples: list[Sample], masks: MaskFolder | None, path: Path) -> None:
        super().__init__()
        self.model, self.config, self.masks, self.path = model, model.config, masks, path
        self.people, self.validation = split_people(samples, self.config)
        self.samples = [sample for album in self.people for sample in album]
        self.images = len(self.samples)
        self.parsed: dict[Sample, np.ndarray] = {}
        widths = dict.fromkeys(model.encoder.branches, self.config.fusion_width)
        self.necks = nn.ModuleDict({name: nn.BatchNorm1d(width) for name, width in widths.items()})
        widths["fused"] = self.config.vector_dims
        self.identity = nn.ModuleDict({name: IdentityLoss(width, len(self.people)) for name, width in widths.items()})
        self.register_buffer("neighbours", torch.zeros(len(self.people), min(NEIGHBOURS, len(self.people) - 1)).long())
        if self.config.matching == "vector":
            nn.ModuleList([model.matcher, model.encoder.compress]).requires_grad_(False)

    def forward(self, images: Tensor, parts: Tensor, people: Tensor, outfits: Tensor) -> dict[str, Tensor]:
        # Our own parser looks at the augmented image, as it will at a camera's.
        encoding = self.model.encoder(images, parts if self.masks else None)
        with torch.autocast(images.device.type, enabled=False):
            same = people[:, None] == people
            pooled = {name: self.necks[name](each.float().mean((2, 3))) for name, each in encoding.branches.items()}
            vectors = {name: functional.normalize(each) for name, each in pooled.items()} | {"fused": encoding.vector}
            # Painted clothes are hard, and at full weight they unteach the clothes that most true matches share.
            same_outfit = same & (outfits[:, None] == outfits)
            trust = {"rgb": 0.0, "parsing": 1.0, "fused": self.config.changed_weight}
            losses = {
                name: self.identity[name](each, people, torch.where(outfits == 0, 1.0, trust[name]))
                + triplet_loss(each, same if name == "parsing" else same_outfit, same)
                for name, each in vectors.items()
            }
            if self.config.matching == "vector":
                return losses
            side = Side(encoding.cells, torch.ones(len(images), device=images.device), encoding.centre, encoding.vector)
            logits = self.model.matcher.cell_logits(maxima_within(side.cells), side, side)
            losses["match"] = matching_loss(logits, same)
            if self.config.ranking_weight:
                weights = torch.where(same_outfit, 1.0, self.config.changed_weight)
                losses["rank"] = self.config.ranking_weight * ranking_loss(logits, same, weights)
            return losses

    @torch.no_grad()
    def batches(self, rank: int, new_epoch: bool) -> Dataset:
        if new_epoch:
            centres = functional.normalize(self.identity["fused"].get_parameter("centres"))
            likeness = (centres @ centres.T).fill_diagonal_(-2)
            self.neighbours.copy_(likeness.topk(self.neighbours.shape[1]).indices)
        if (self.config.reclothe_rate or self.config.site_rate) and not self.masks and not self.parsed:
            self.parse_everyone()
        return PersonBatches(self.people, self.parts_of, self.neighbours.cpu().numpy(), self.config, rank)

    def parse_everyone(self) -> None:
        for part in progress(blocks(len(self.samples), 64), "Parsing"):
            block = self.samples[part]
            images = torch.from_numpy(np.stack([resize(read_image(sample.path), *PARSER_SIZE) for sample in block]))
            parts = self.model.encoder.parse(images.to(self.neighbours.device))
            self.parsed.update(zip(block, parts.byte().cpu().numpy(), strict=True))

    def parts_of(self, sample: Sample) -> np.ndarray:
        """Where to paint new clothes. Blank when nothing is painted and the user gave no masks."""
        return self.masks.parts(sample.path) if self.masks else self.parsed.get(sample, np.zeros((1, 1), np.uint8))

    def validate(self) -> dict[str, float]:
        if not self.validation:
            return {"score": 0.0}  # every later validation ties, so the last weights are kept
        results = evaluate(self.model.engine(), validation_protocols(self.validation, self.samples, self.config))
        valid = {name: result for name, result in results.items() if result["queries"]}
        figures = {f"{name}_{metric}": result[metric] for name, result in valid.items() for metric in ("top1", "mAP")}
        return figures | {"score": sum(result["mAP"] for result in valid.values()) / max(1, len(valid))}

    def save(self, figures: dict[str, Any]) -> None:
        self.model.notes = {"validation": figures}
        self.model.save(self.path)


def new_model(config: Config, parser: Path) -> QaReid:
    """ImageNet trunks, and the parser of `qareid train-parser` or of another model."""
    torch.manual_seed(config.seed)
    source = Checkpoint.read(parser, "parser", "model")
    model = QaReid(replace(config, parser_trunk=source.config.parser_trunk), config.pretrained)
    load_strictly(model.encoder.parser, source.section("encoder.parser." if source.kind == "model" else ""), parser)
    return model


def model_to_fine_tune(path: Path, recipe: Config, settings: list[str], parser: Path | None = None) -> QaReid:
    """A checkpoint's architecture and weights, with a preset's way of training."""
    start = Checkpoint.read(path, "model")
    config = replace(recipe, **start.config.architecture(), pretrained=False).override(settings)
    model = new_model(config, parser or path)
    own_parser = {name: tensor for name, tensor in model.state_dict().items() if name.startswith("encoder.parser.")}
    weights = {name: tensor for name, tensor in start.tensors.items() if not name.startswith("encoder.parser.")}
    load_strictly(model, weights | own_parser, path)
    return model


def train(
    model: QaReid, samples: list[Sample], out: Path, masks: MaskFolder | None = None, max_steps: int | None = None
) -> dict[str, Any]:
    """Trains into `out`, or goes on from where a run there stopped. The best weights on validation people are kept."""
    torch.manual_seed(model.config.seed)
    task = ReidTask(model, samples, masks, out / MODEL_FILE)
    return {"checkpoint": str(task.path), **Run(task, model.config, out, max_steps).fit()}
