"""Batches of albums: the teacher's lessons where there are any, and otherwise ones made as they are needed."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from qareid.train.config import Config
from qareid.train.data.albums import NOBODY, Albums
from qareid.train.data.augment import as_another_camera_sees, erase

POOL = 2048  # albums among which look-alikes are sought


@dataclass
class AlbumBatches(Dataset):
    albums: Albums
    lessons: np.ndarray | None
    config: Config
    rank: int
    pools: dict[int, np.ndarray] = field(default_factory=dict)  # the latest, by its number

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self.config.seed, self.rank, step, 1])
        count = self.config.batch_size // self.config.images_per_person
        if self.lessons is None:
            images, people = map(np.array, zip(*(self.albums[n] for n in rng.integers(2**62, size=count)), strict=True))
            labels = {}
        else:
            chosen = self.lessons[self.choose_lessons(self.lessons, step, count)]
            images, people = chosen["images"], chosen["person"]
            labels = {f"teacher_{name}": np.concatenate(chosen[name], dtype=np.float32) for name in ("vectors", "maps")}
        images = np.concatenate(images)
        flipped = rng.random(len(images)) < 0.5
        images[flipped] = images[flipped, :, ::-1]
        if labels:
            labels["teacher_maps"][flipped] = labels["teacher_maps"][flipped, :, ::-1]
        seen = np.stack([self.spoil(rng, image) for image in images])
        return {"images": seen, "people": np.repeat(people, self.config.images_per_person), **labels}

    def spoil(self, rng: Generator, image: np.ndarray) -> np.ndarray:
        image = as_another_camera_sees(rng, image)
        if rng.random() < self.config.erase_rate:
            erase(rng, image, np.empty(image.shape[:2], np.uint8))
        return image

    def choose_lessons(self, lessons: np.ndarray, step: int, count: int) -> np.ndarray:
        """Each comes once in a pass over them all, beside others that the teacher finds alike."""
        size = min(POOL, len(lessons))
        number, place = divmod(step, size // count)
        if number not in self.pools:
            turn, pool = divmod(number, len(lessons) // size)
            rng = np.random.default_rng([self.config.seed, self.rank, turn, 2])
            chosen = rng.permutation(len(lessons))[pool * size :][:size]
            vectors = lessons["vectors"][chosen].mean(1, np.float32)
            groups = lookalike_groups(vectors, lessons["person"][chosen], self.config.lookalikes)
            self.pools = {number: chosen[np.concatenate([groups[index] for index in rng.permutation(len(groups))])]}
        return self.pools[number][place * count :][:count]


def lookalike_groups(vectors: np.ndarray, people: np.ndarray, size: int) -> list[np.ndarray]:
    """Each album that is still free takes its nearest free ones, of other people where it can."""
    likeness = vectors @ vectors.T - 2.0 * ((people[:, None] == people) & (people != NOBODY))
    np.fill_diagonal(likeness, np.inf)
    free, groups = np.arange(len(vectors)), []
    while len(free):
        nearest = np.argsort(-likeness[free[0], free])[:size]
        groups.append(free[nearest])
        free = np.delete(free, nearest)
    return groups
