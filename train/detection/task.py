"""Training the person detector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from qareid.runtime.errors import QaReidError
from qareid.runtime.support.cores import on_all_cores
from qareid.runtime.tracking.boxes import overlaps, without_repeats
from qareid.train.checkpoint import Checkpoint
from qareid.train.config import Config
from qareid.train.detection.boxes import PERSON, UNSURE
from qareid.train.detection.losses import detection_losses
from qareid.train.detection.network import PersonDetector, decode
from qareid.train.detection.scenes import MOST_SCENES, Scene, load_scene, on_canvas, read_cut_out
from qareid.train.detection.staging import SceneBatches
from qareid.train.devices import best_device
from qareid.train.loop import Batch, Run, Task

DETECTOR_FILE = "detector.safetensors"
RECIPE = Config(
    height=256,
    width=256,
    epochs=30,
    batch_size=16,
    optimizer="muon",
    schedule="linear",
    learning_rate=1.5e-3,
    weight_decay=0.1,
    validate_every=10,
)
FEWEST_SCENES = 10
SETTLING_STEPS = 60
LEAST_SCORE, LEAST_OVERLAP = 0.05, 0.5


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
        super().__init__()
        self.model, self.config, self.path, self.images = model, config, path, sum(map(len, sets))
        self.sets = [on_all_cores(load_scene, each) for each in sets]
        self.validation, self.people = on_all_cores(on_canvas, validation), on_all_cores(read_cut_out, people)
        model.body.prepare_to_train()

    def train(self, mode: bool = True) -> Self:
        """The frozen stem's statistics go on until they settle: they are what normalises the pixels."""
        return nn.Module.train(self, mode)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        stem = self.model.body.stem
        if stem.training and stem.get_buffer("0.2.num_batches_tracked") >= SETTLING_STEPS:
            stem.eval()  # its statistics would take a fifth of each step
        maps = self.model(batch["images"])
        with torch.autocast(batch["images"].device.type, enabled=False):
            return detection_losses(*decode(maps), batch["labels"])

    def batches(self, rank: int, new_epoch: bool) -> list[Dataset]:
        return [SceneBatches(self.sets, self.people, self.config, rank)]

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        found = []
        for picture in self.validation:
            _, boxes, logits = decode(self.model(torch.from_numpy(picture.image[None]).to(best_device())))
            rows = torch.cat([boxes[0], logits.sigmoid().T], 1).cpu().numpy()
            found.append(without_repeats(rows[rows[:, 4] > LEAST_SCORE]))
        return {"score": 100 * average_precision(found, [picture.boxes for picture in self.validation])}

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
    if not FEWEST_SCENES <= (count := sum(map(len, sets))) <= MOST_SCENES:
        raise QaReidError(f"training takes {FEWEST_SCENES} to {MOST_SCENES:,} pictures, and there are {count:,}")
    if not validation:
        validation = [scene for each in sets for scene in each[len(each) - len(each) // 10 :]]
        sets = [each[: len(each) - len(each) // 10] for each in sets]
    if not any(scene.boxes[:, 4].any() for scene in validation):
        raise QaReidError("the validation pictures hold no labelled person; see --validate and --person-class")
    torch.manual_seed(config.seed)
    model = PersonDetector.load(start) if start else PersonDetector(config.pretrained)
    task = DetectorTask(model, sets, validation, people, config, out / DETECTOR_FILE)
    return {"checkpoint": str(task.path), **Run(task, config, out, max_steps).fit()}
