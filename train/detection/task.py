"""Training the person detector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from qareid.runtime.errors import QaReidError
from qareid.runtime.tracking.boxes import overlaps, without_repeats
from qareid.train.checkpoint import Checkpoint
from qareid.train.config import Config
from qareid.train.detection.boxes import PERSON, UNSURE
from qareid.train.detection.cameras import filmed
from qareid.train.detection.losses import detection_losses
from qareid.train.detection.network import PersonDetector, decode
from qareid.train.detection.scenes import Scene, Shelf
from qareid.train.detection.staging import scenes_for, staged
from qareid.train.devices import best_device
from qareid.train.loop import Batch, Run, Task

DETECTOR_FILE = "detector.safetensors"
RECIPE = Config(
    height=384,
    width=384,
    epochs=80,
    batch_size=96,
    optimizer="muon",
    schedule="linear",
    learning_rate=2e-3,
    weight_decay=0.1,
    validate_every=20,
)
FEWEST_SCENES = 10
LEAST_SCORE, LEAST_OVERLAP = 0.05, 0.5


class Seeds(Dataset):
    """The pictures are on the device already, so a batch is only the seed from which they are made."""

    def __init__(self, seed: int, rank: int) -> None:
        self.seed, self.rank = seed, rank

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        return {"seed": np.random.default_rng([self.seed, self.rank, step]).integers(2**31, size=1)}


class DetectorTask(Task):
    def __init__(
        self,
        model: PersonDetector,
        sets: Sequence[Sequence[Scene]],
        validation: Sequence[Scene],
        people: Sequence[Path],
        config: Config,
        path: Path,
    ) -> None:
        """A set is drawn on by the square root of its size, so that a small one still counts."""
        super().__init__()
        self.model, self.config, self.path, device = model, config, path, best_device()
        self.scenes = Shelf.of_scenes([scene for each in sets for scene in each]).to(device)
        self.validation, self.people = Shelf.of_scenes(validation).to(device), Shelf.of_cut_outs(people).to(device)
        chances = torch.tensor([len(each) ** -0.5 for each in sets for _ in each], device=device)
        self.shares, self.images = (chances.cumsum(0) / chances.sum())[:-1], len(self.scenes)

    def pictures(self, seed: int) -> tuple[Tensor, Tensor]:
        torch.manual_seed(seed)
        size = self.config.batch_size
        chosen = torch.searchsorted(self.shares, torch.rand(scenes_for(size), device=self.shares.device))
        images, labels = staged(self.scenes[chosen], self.people, self.config.height, size)
        return filmed(images), labels

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        exactly = torch.autocast(self.shares.device.type, enabled=False)
        with exactly:
            images, labels = self.pictures(int(batch["seed"]))
        maps = self.model(images)
        with exactly:
            return detection_losses(*decode(maps), labels)

    def batches(self, rank: int, new_epoch: bool) -> list[Dataset]:
        return [Seeds(self.config.seed, rank)]

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        found = []
        for images in self.validation.images.split(16):
            _, boxes, logits = decode(self.model(images))
            rows = torch.cat([boxes, logits.sigmoid()[..., None]], 2).cpu().numpy()
            found += [without_repeats(each[each[:, 4] > LEAST_SCORE]) for each in rows]
        return {"score": 100 * average_precision(found, list(self.validation.boxes.cpu().numpy()))}

    def save(self, figures: dict[str, Any]) -> None:
        # The first variances are of raw pixels, and too large for FP16.
        tensors = {name: each.half() if each.ndim == 4 else each for name, each in self.model.state_dict().items()}
        Checkpoint("detector", self.config, tensors, {"validation": figures}).write(self.path)


def average_precision(found: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> float:
    """Of each picture's boxes, best first. One that lies in an unsure box is neither right nor wrong."""
    verdicts = []
    for boxes, truth in zip(found, labels, strict=True):
        overlap = overlaps(boxes, truth[truth[:, 4] == PERSON])[0]
        is_unsure = overlaps(boxes, truth[truth[:, 4] == UNSURE])[1].max(1, initial=0) > LEAST_OVERLAP
        for index, score in enumerate(boxes[:, 4]):
            if is_right := overlap[index].max(initial=0) >= LEAST_OVERLAP:
                overlap[:, overlap[index].argmax()] = 0
            if is_right or not is_unsure[index]:
                verdicts.append((score, is_right))
    right = np.array([is_right for _, is_right in sorted(verdicts, reverse=True)], bool)
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return float(precision[right].sum() / max(1, sum((truth[:, 4] == PERSON).sum() for truth in labels)))


def train_detector(
    sets: Sequence[Sequence[Scene]],
    validation: Sequence[Scene],
    people: Sequence[Path],
    config: Config,
    out: Path,
    start: Path | None = None,
    max_steps: int | None = None,
) -> dict[str, Any]:
    """With no validation scenes, the last tenth of each set is held out: neighbouring frames are too alike."""
    if config.height != config.width or config.height % 32:
        raise QaReidError("the detector trains on squares: height and width must be the same multiple of 32")
    if (count := sum(map(len, sets))) < FEWEST_SCENES:
        raise QaReidError(f"training takes {FEWEST_SCENES} pictures or more, and there are {count}")
    if not validation:
        validation = [scene for each in sets for scene in each[len(each) - len(each) // 10 :]]
        sets = [each[: len(each) - len(each) // 10] for each in sets]
    if not any(scene.boxes[:, 4].any() for scene in validation):
        raise QaReidError("the validation pictures hold no labelled person; see --validate and --person-class")
    torch.manual_seed(config.seed)
    model = PersonDetector.load(start) if start else PersonDetector(config.pretrained)
    task = DetectorTask(model, sets, validation, people, config, out / DETECTOR_FILE)
    return {"checkpoint": str(task.path), **Run(task, config, out, max_steps).fit()}
