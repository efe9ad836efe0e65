"""What a model learns from: people, with the paper's losses; and albums, with a teacher's labels or without."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Dataset, default_convert

from qareid.runtime.evaluation.datasets import Sample
from qareid.train import losses
from qareid.train.config import Config
from qareid.train.data.album_batches import AlbumBatches
from qareid.train.data.albums import NOBODY, Albums
from qareid.train.data.batches import PersonBatches
from qareid.train.data.parsing import digest_of
from qareid.train.loop import Batch, moved_to
from qareid.train.model.encoder import Half
from qareid.train.model.matcher import Matcher
from qareid.train.model.network import QaReid
from qareid.train.teaching.lessons import MAP_CHANNELS
from qareid.train.teaching.rotations import Pairs, rotations_in
from qareid.train.teaching.targets import TellingPart, leading

NEIGHBOURS = 12
SAMPLED_BATCHES = 16  # on which a student is rotated onto its teacher


class Course(nn.Module):
    """A kind of batch, its losses, and the layers that only those losses need."""

    images: int  # per epoch

    def begin(self, model: QaReid, out: Path) -> None:
        """With the weights that the run starts or resumes from."""

    def batches(self, rank: int, new_epoch: bool) -> Dataset:
        raise NotImplementedError


def matcher_losses(logits: Tensor, same: Tensor, weights: Tensor, config: Config) -> dict[str, Tensor]:
    ranking = {"rank": config.ranking_weight * losses.ranking_loss(logits, same, weights)}
    return {"match": losses.matching_loss(logits, same)} | (ranking if config.ranking_weight else {})


class PeopleCourse(Course):
    """Eq. 7, for the body half: the paper's model."""

    neighbours: Tensor

    def __init__(
        self,
        model: QaReid,
        people: list[list[Sample]],
        unlabelled: list[Path],
        parts_of: Callable[[Path], np.ndarray],
        own_masks: bool,
    ) -> None:
        super().__init__()
        self.config, self.people, self.parts_of, self.own_masks = model.config, people, parts_of, own_masks
        self.unlabelled, self.images = unlabelled, sum(map(len, people))
        widths = dict.fromkeys(model.encoder.branches, self.config.fusion_width)
        self.necks = nn.ModuleDict({name: nn.BatchNorm1d(width) for name, width in widths.items()})
        widths["fused"] = self.config.changed_dims or self.config.vector_dims
        self.identity = nn.ModuleDict({name: losses.IdentityLoss(width, len(people)) for name, width in widths.items()})
        self.register_buffer("neighbours", torch.zeros(len(people), min(NEIGHBOURS, len(people) - 1)).long())

    def forward(self, model: QaReid, batch: Batch) -> dict[str, Tensor]:
        people, outfits = batch["people"], batch["outfits"]
        # Our own parser looks at the augmented image, as it will at a camera's.
        encoding = model.encoder(batch["images"], batch["parts"] if self.own_masks else None, with_appearance=False)
        [body] = encoding.halves
        with torch.autocast(people.device.type, enabled=False):
            same = people[:, None] == people
            pooled = {name: self.necks[name](each.float().mean((2, 3))) for name, each in encoding.branches.items()}
            vectors = {name: functional.normalize(each) for name, each in pooled.items()} | {"fused": body.vector}
            # In a model with one score, painted clothes at full weight unteach the clothes that most matches share.
            same_outfit = same & (outfits[:, None] == outfits)
            ignores_clothes = list(vectors) if self.config.changed_dims else ["parsing"]
            trust = {"rgb": 0.0, "fused": self.config.changed_weight} | dict.fromkeys(ignores_clothes, 1.0)
            known = people >= 0
            terms = {
                name: self.identity[name](each, people * known, known * torch.where(outfits == 0, 1.0, trust[name]))
                + losses.triplet_loss(each, same if name in ignores_clothes else same_outfit, same)
                for name, each in vectors.items()
            }
            if self.config.matching == "vector":
                return terms
            weights = torch.where(same_outfit, 1.0, self.config.changed_weight)
            logits = model.matcher.within(body)
            if self.config.threshold_weight:
                scores = model.matcher.with_cosines(logits, body.vector, body.vector)
                terms["threshold"] = self.config.threshold_weight * losses.threshold_loss(scores, same, weights)
            return terms | matcher_losses(logits, same, weights, self.config)

    @torch.no_grad()
    def batches(self, rank: int, new_epoch: bool) -> Dataset:
        if new_epoch:
            centres = functional.normalize(self.identity["fused"].get_parameter("centres"))
            likeness = (centres @ centres.T).fill_diagonal_(-2)
            self.neighbours.copy_(likeness.topk(self.neighbours.shape[1]).indices)
        neighbours = self.neighbours.cpu().numpy()
        return PersonBatches(self.people, self.unlabelled, self.parts_of, neighbours, self.config, rank)


class AlbumCourse(Course):
    """Matches within albums, and a teacher's embeddings and maps, for either half."""

    def __init__(self, config: Config, half: str, albums: Albums, lessons: np.ndarray | None) -> None:
        super().__init__()
        self.config, self.trains, self.albums, self.lessons = config, half, albums, lessons
        self.images = sum(map(len, albums.people)) if lessons is None else len(lessons) * config.images_per_person
        width = config.appearance_width if half == "appearance" else config.fusion_width
        self.to_map = None if lessons is None else nn.Conv2d(width, MAP_CHANNELS, 1)
        self.telling = None if lessons is None else TellingPart(lessons["maps"])
        self.rotations: dict[str, Tensor] = {}

    @torch.no_grad()
    def begin(self, model: QaReid, out: Path) -> None:
        if self.lessons is None:
            return
        device, batches = next(model.parameters()).device, self.batches(0, True)

        def pairs(step: int) -> Pairs:
            batch = moved_to(device, default_convert(batches[step]))
            return self.beside_teacher(self.look(model, batch["images"])[0], batch)

        file = out / f"rotations-{digest_of([], self.lessons[0].tobytes())}.safetensors"
        self.rotations = rotations_in(file, map(pairs, range(SAMPLED_BATCHES)), device)

    def look(self, model: QaReid, images: Tensor) -> tuple[Half, Matcher]:
        if self.trains == "appearance" and model.encoder.appearance and model.appearance_matcher:
            return model.encoder.appearance(model.encoder.normalise(images)), model.appearance_matcher
        return model.encoder(images, with_appearance=False).halves[0], model.matcher

    def beside_teacher(self, half: Half, batch: Batch) -> Pairs:
        if not (self.to_map and self.telling):
            return {}
        return {
            "embedding": (half.vector, leading(batch["teacher_vectors"], half.vector.shape[1])),
            "map": (self.to_map(half.features).permute(0, 2, 3, 1).float(), self.telling(batch["teacher_maps"])),
        }

    def forward(self, model: QaReid, batch: Batch) -> dict[str, Tensor]:
        half, matcher = self.look(model, batch["images"])
        pairs = self.beside_teacher(half, batch)
        people = batch["people"]
        with torch.autocast(people.device.type, enabled=False):
            places = torch.arange(len(people), device=people.device)
            albums = places // self.config.images_per_person
            # One person's other albums are in other colours: neither matches nor strangers.
            same = (places[:, None] == places) | ((people[:, None] == people) & (people != NOBODY))
            weights = (albums[:, None] == albums).float()
            cosines = losses.COSINE_SCALE * half.vector @ half.vector.T
            terms = {"vector": losses.ranking_loss(cosines, same, weights)}
            rankings = [cosines]
            if self.config.matching != "vector":
                rankings.append(matcher.within(half))
                terms |= matcher_losses(rankings[-1], same, weights, self.config)
            for name, (ours, theirs) in pairs.items():
                terms[name] = self.config.teacher_weight * losses.imitation_loss(ours @ self.rotations[name], theirs)
            if pairs:
                theirs = batch["teacher_vectors"]
                terms["neighbours"] = torch.stack([losses.neighbour_loss(each, theirs) for each in rankings]).sum()
        return {f"{self.trains}.{name}": term for name, term in terms.items()}

    def batches(self, rank: int, new_epoch: bool) -> Dataset:
        return AlbumBatches(self.albums, self.lessons, self.config, rank)
