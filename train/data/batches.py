"""Identity-balanced batches of augmented, partly re-clothed people."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from qareid.runtime.evaluation.datasets import Sample
from qareid.runtime.inference.images import read_image, resize
from qareid.train.config import Config
from qareid.train.data.augment import augment
from qareid.train.data.outfits import Outfit, Parsed
from qareid.train.data.sites import Site

SECOND_OUTFIT_RATE = 0.4


@dataclass
class PersonBatches(Dataset):
    people: list[list[Sample]]
    parts_of: Callable[[Path], np.ndarray]
    neighbours: np.ndarray  # for each person, those who look most like them
    config: Config
    rank: int

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        """Images, their parts, their people's numbers, and their outfits': 0 for a person's own clothes."""
        config, rng = self.config, np.random.default_rng([self.config.seed, self.rank, step])
        numbers = self.choose_people(rng)
        albums = [self.choose_pictures(rng, number) for number in numbers]
        rate = config.reclothe_rate * min(1, (step + 1) / (config.reclothe_ramp + 1))
        site = Site.random(rng)
        samples, worn = [], []
        for own, album in enumerate(albums):
            donors = [picture for other, pictures in enumerate(albums) if other != own for picture in pictures]
            outfits = [Outfit.random(rng, donors) for _ in range(2 if config.reclothe_rate else 0)]
            for picture in album:
                worn.append((rng.random() < rate) * (1 + (rng.random() < SECOND_OUTFIT_RATE)))
                if worn[-1]:
                    picture = outfits[worn[-1] - 1].put_on(rng, *picture)
                if rng.random() < config.site_rate:
                    picture = site.show(rng, *picture)
                samples.append(augment(rng, picture, config))
        images, parts = (np.stack(column) for column in zip(*samples, strict=True))
        people = np.repeat(numbers, config.images_per_person)
        return {"images": images, "parts": parts, "people": people, "outfits": np.array(worn)}

    def choose_people(self, rng: Generator) -> list[int]:
        chosen: dict[int, None] = {}
        wanted = min(self.config.batch_size // self.config.images_per_person, len(self.people))
        for person in rng.permutation(len(self.people)):
            chosen |= dict.fromkeys([person, *rng.permutation(self.neighbours[person])[: self.config.lookalikes - 1]])
            if len(chosen) >= wanted:
                break
        return list(chosen)[:wanted]

    def choose_pictures(self, rng: Generator, person: int) -> list[Parsed]:
        samples = self.people[person]
        indices = np.resize(rng.permutation(len(samples)), self.config.images_per_person)
        return [(self.read(samples[index]), self.parts_of(samples[index].path)) for index in indices]

    def read(self, sample: Sample) -> np.ndarray:
        """Small crops are painted and degraded at their own size, which is quicker and leaves no sharp seam."""
        image = read_image(sample.path)
        height = int(np.clip(image.shape[0], self.config.height // 2, self.config.height))
        return resize(image, height, height * self.config.width // self.config.height)
