"""Training QA-ReID."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from qareid.runtime.errors import QaReidError
from qareid.runtime.evaluation.datasets import Protocol, Sample
from qareid.runtime.evaluation.scoring import evaluate, with_swapped
from qareid.train.checkpoint import Checkpoint, load_strictly
from qareid.train.config import Config
from qareid.train.courses import AlbumCourse, Course, PeopleCourse
from qareid.train.data.albums import Albums
from qareid.train.data.masks import MaskFolder
from qareid.train.data.parsing import ParsedPictures
from qareid.train.data.people import split_people
from qareid.train.devices import best_device, first_process_first
from qareid.train.loop import Batch, Run, Task
from qareid.train.model.layers import Trunk
from qareid.train.model.network import QaReid
from qareid.train.teaching.lessons import lessons_folder, open_lessons, prepare_lessons

MODEL_FILE = "model.safetensors"
VALIDATION_QUERIES = 400


@dataclass(frozen=True)
class Extras:
    """What a run may have beside its labelled people."""

    teacher: Path | None = None
    unlabelled: Sequence[Path] = ()  # pictures, for a teacher to label and as passers-by
    sites: dict[str, Protocol] = field(default_factory=dict)  # to validate on
    cache: Path | None = None  # for the parser's and the teacher's outputs; by default in the run's folder


def validation_protocols(samples: list[Sample], donors: list[Sample], config: Config) -> dict[str, Protocol]:
    if not samples:
        return {}
    queries = samples[:: max(1, len(samples) // VALIDATION_QUERIES)]
    protocols = {"general": Protocol(queries, samples)}
    if len({sample.outfit for sample in samples}) > 1:
        return protocols | {"cc": Protocol(queries, samples, "changed", clothes="changed")}
    return with_swapped(protocols, donors) if config.reclothe_rate else protocols


class ReidTask(Task):
    def __init__(
        self, model: QaReid, samples: list[Sample], masks: MaskFolder | None, out: Path, extras: Extras
    ) -> None:
        super().__init__()
        self.model, self.path = model.to(best_device()), out / MODEL_FILE
        people, held_out = split_people(samples, model.config)
        donors = [sample for album in people for sample in album]
        self.protocols = validation_protocols(held_out, donors, model.config) | extras.sites
        with first_process_first():
            courses = courses_for(model, people, masks, extras, extras.cache or out / "cache")
        self.courses: Any = nn.ModuleList(courses)
        self.images = courses[0].images
        freeze_what_is_not_learnt(model)

    def begin(self) -> None:
        with first_process_first():
            for course in self.courses:
                course.begin(self.model, self.path.parent)

    def forward(self, *batches: Batch) -> dict[str, Tensor]:
        terms = (course(self.model, batch) for course, batch in zip(self.courses, batches, strict=True))
        return {name: loss for each in terms for name, loss in each.items()}

    def batches(self, rank: int, new_epoch: bool) -> list[Dataset]:
        return [course.batches(rank, new_epoch) for course in self.courses]

    def validate(self) -> dict[str, float]:
        """With nobody to validate on, every score ties, and the last weights are kept."""
        results = evaluate(self.model.engine(), self.protocols)
        valid = {name: result for name, result in results.items() if result["queries"]}
        figures = {f"{name}_{metric}": result[metric] for name, result in valid.items() for metric in ("top1", "mAP")}
        return figures | {"score": sum(result["mAP"] for result in valid.values()) / max(1, len(valid))}

    def save(self, figures: dict[str, Any]) -> None:
        self.model.notes = {"validation": figures}
        self.model.save(self.path)


def courses_for(
    model: QaReid, people: list[list[Sample]], masks: MaskFolder | None, extras: Extras, cache: Path
) -> list[Course]:
    config, unlabelled = model.config, list(extras.unlabelled)
    halves = ["body", "appearance"] if config.changed_dims else ["body"]
    learnt = [half for half in halves if config.learns in (half, "both")]
    taught = (config.taught if config.changed_dims else "body") if extras.teacher else None
    if unlabelled and not (taught or (config.passers_by and "body" in learnt)):
        raise QaReidError("unlabelled pictures need a teacher or passers-by; pass --teacher FILE, or set passers_by")
    if taught and taught not in learnt:
        raise QaReidError(f"the teacher teaches the {taught}, but only the {config.learns} is learnt; set taught")
    paints = bool(taught or unlabelled or "appearance" in learnt or config.reclothe_rate or config.site_rate)
    labelled = [sample.path for album in people for sample in album]
    parts_of = part_finder(model, labelled, unlabelled, masks, cache) if paints or masks else no_parts

    courses: list[Course] = [PeopleCourse(model, people, unlabelled, parts_of, bool(masks))] if "body" in learnt else []
    if extras.teacher and taught:
        albums = Albums(people, unlabelled, parts_of, config)
        folder = lessons_folder(cache, extras.teacher, albums)
        prepare_lessons(folder, extras.teacher, albums)
        courses.append(AlbumCourse(config, taught, albums, open_lessons(folder)))
    if "appearance" in learnt and taught != "appearance":
        courses.append(AlbumCourse(config, "appearance", Albums(people, [], parts_of, config), None))
    return courses


def no_parts(path: Path) -> np.ndarray:
    return np.zeros((1, 1), np.uint8)


def part_finder(
    model: QaReid, labelled: list[Path], unlabelled: list[Path], masks: MaskFolder | None, cache: Path
) -> Callable[[Path], np.ndarray]:
    """Where to paint: by the user's masks where they reach, and elsewhere by the parser's."""
    covered = {path for path in labelled if masks and path.is_relative_to(masks.images)}
    parsed = ParsedPictures(
        [path for path in labelled + unlabelled if path not in covered], model.encoder.parser, cache
    )
    return lambda path: masks.parts(path) if masks and path in covered else parsed(path)


def freeze_what_is_not_learnt(model: QaReid) -> None:
    config, encoder = model.config, model.encoder
    appearance = nn.ModuleList(filter(None, [encoder.appearance, model.appearance_matcher]))
    if config.learns == "appearance":
        model.requires_grad_(False)
    appearance.requires_grad_(config.learns != "body")
    for trunk in encoder.modules():
        if isinstance(trunk, Trunk):
            trunk.freeze(config.frozen_convolutions)
    if config.matching == "vector":
        unused = [
            model.matcher,
            model.appearance_matcher,
            encoder.compress,
            encoder.appearance and encoder.appearance.compress,
        ]
        nn.ModuleList(filter(None, unused)).requires_grad_(False)


def new_model(config: Config, parser: Path) -> QaReid:
    """ImageNet trunks, and the parser of `qareid train-parser` or of another model."""
    torch.manual_seed(config.seed)
    source = Checkpoint.read(parser, "parser", "model")
    model = QaReid(replace(config, parser_trunk=source.config.parser_trunk), config.pretrained)
    load_strictly(model.encoder.parser, source.section("encoder.parser." if source.kind == "model" else ""), parser)
    return model


def train(
    model: QaReid,
    samples: list[Sample],
    out: Path,
    masks: MaskFolder | None = None,
    max_steps: int | None = None,
    extras: Extras | None = None,
) -> dict[str, Any]:
    """Trains into `out`, or goes on from where a run there stopped. The best weights on validation people are kept."""
    torch.manual_seed(model.config.seed)
    task = ReidTask(model, samples, masks, out, extras or Extras())
    return {"checkpoint": str(task.path), **Run(task, model.config, out, max_steps).fit()}
