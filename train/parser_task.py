"""Training the human parser."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import Part
from qareid.train.checkpoint import Checkpoint
from qareid.train.config import Config
from qareid.train.data.augment import as_passer_by, augment, degrade
from qareid.train.data.masks import MaskFolder
from qareid.train.data.outfits import Outfit, Parsed
from qareid.train.loop import Batch, Run, Task
from qareid.train.model.layers import Normalise
from qareid.train.model.parser import Parser

PARSER_FILE = "parser.safetensors"
FEWEST_PEOPLE = 20
PASSER_BY_RATE = 0.7


class ParserBatches(Dataset):
    def __init__(self, people: list[Parsed], config: Config, rank: int) -> None:
        self.people, self.config, self.rank = people, config, rank

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self.config.seed, self.rank, step])
        samples = []
        for index in rng.integers(len(self.people), size=self.config.batch_size):
            person = self.people[index]
            if rng.random() < self.config.reclothe_rate:
                person = Outfit.random(rng, self.people).put_on(rng, *person)
            if rng.random() < PASSER_BY_RATE:
                person = as_passer_by(rng, *person)
            samples.append(augment(rng, person, self.config))
        images, parts = (np.stack(column) for column in zip(*samples, strict=True))
        return {"images": images, "parts": parts}


class ParserTask(Task):
    def __init__(self, training: list[Parsed], validation: list[Parsed], config: Config, path: Path) -> None:
        super().__init__()
        self.people, self.validation, self.config, self.path = training, validation, config, path
        self.images = len(training)
        self.normalise, self.parser = Normalise(), Parser(config.parser_trunk, config.pretrained)

    def logits(self, images: Tensor) -> Tensor:
        return self.parser(self.normalise(images)).float().contiguous()

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        images, parts = batch["images"], batch["parts"]
        log_chances = self.logits(images).log_softmax(1)
        body, true_body = log_chances[:, Part.HAIR :].exp().sum(1), (parts >= Part.HAIR).float()
        # Hair and skin are a tenth of the pixels, and the only ones that the encoder uses.
        overlap = (body * true_body).sum()
        soft_iou = overlap / (body.sum() + true_body.sum() - overlap + 1)
        return {"pixels": functional.nll_loss(log_chances, parts.long()), "body": 1 - soft_iou}

    def batches(self, rank: int, new_epoch: bool) -> list[Dataset]:
        return [ParserBatches(self.people, self.config, rank)]

    @torch.no_grad()
    def measure(self, people: list[Parsed]) -> dict[str, float]:
        """Intersection over union, summed over all of the pictures' pixels."""
        images, truth = (torch.from_numpy(np.stack(column)) for column in zip(*people, strict=True))
        rng = np.random.default_rng(0)
        degraded = torch.from_numpy(np.stack([degrade(rng, image) for image, _ in people]))

        def iou(pictures: Tensor, *parts: Part) -> float:
            device = self.normalise.mean.device
            found = torch.cat([self.logits(batch.to(device)).argmax(1).cpu() for batch in pictures.split(64)])
            ours, true = torch.isin(found, torch.tensor(parts)), torch.isin(truth, torch.tensor(parts))
            return float((ours & true).sum() / (ours | true).sum().clamp(min=1))

        return {
            "body_iou": iou(images, Part.HAIR, Part.SKIN),
            "body_iou_degraded": iou(degraded, Part.HAIR, Part.SKIN),
            "clothes_iou": iou(images, Part.CLOTHES),
        }

    def validate(self) -> dict[str, float]:
        figures = self.measure(self.validation)
        return figures | {"score": 100 * sum(figures.values()) / len(figures)}

    def save(self, figures: dict[str, Any]) -> None:
        Checkpoint("parser", self.config, self.parser.state_dict(), {"validation": figures}).write(self.path)


def train_parser(masks: MaskFolder, config: Config, out: Path, max_steps: int | None = None) -> dict[str, Any]:
    """Trains on 85% of the pictures, chooses weights on 5%, and reports on the other 10%."""
    people = masks.people()
    if len(people) < FEWEST_PEOPLE:
        raise FileError(masks.masks, f"{len(people)} images have a mask here; training needs {FEWEST_PEOPLE}")
    training = [person for index, person in enumerate(people) if index % 20 not in (0, 5, 10)]
    torch.manual_seed(config.seed)
    task = ParserTask(training, people[5::20], config, out / PARSER_FILE)
    run = Run(task, config, out, max_steps)
    result = run.fit()
    if run.rank == 0:
        task.parser.load_state_dict(Checkpoint.read(task.path, "parser").tensors)
        result["test"] = task.eval().measure(people[::10])
    return {"checkpoint": str(task.path), **result}
