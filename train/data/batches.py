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
NEARBY_FILES = 1000  # unlabelled pictures this close in their order are mostly of one site, and seldom of one person


@dataclass
class PersonBatches(Dataset):
    people: list[list[Sample]]
    unlabelled: list[Path]
    parts_of: Callable[[Path], np.ndarray]
    neighbours: np.ndarray  # for each person, those who look most like them
    config: Config
    rank: int

    def __post_init__(self) -> None:
        pictures = np.array([len(samples) for samples in self.people])
        self.chances = pictures / pictures.sum()

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        """Images, their parts, their people's numbers, and their outfits': 0 for a person's own clothes.

        Passers-by come last, each with a negative number of their own.
        """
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
        passing = [augment(rng, self.read(path), config) for path in self.choose_passers_by(rng)]
        images, parts = (np.stack(column) for column in zip(*samples, *passing, strict=True))
        people = np.concatenate([np.repeat(numbers, config.images_per_person), np.arange(-len(passing), 0)])
        return {"images": images, "parts": parts, "people": people, "outfits": np.pad(worn, (0, len(passing)))}

    def choose_people(self, rng: Generator) -> list[int]:
        """Those with more pictures come more often, so that an epoch shows each picture about once."""
        chosen: dict[int, None] = {}
        wanted = min(self.config.batch_size // self.config.images_per_person, len(self.people))
        for person in rng.choice(len(self.people), wanted, replace=False, p=self.chances):
            chosen |= dict.fromkeys([person, *rng.permutation(self.neighbours[person])[: self.config.lookalikes - 1]])
            if len(chosen) >= wanted:
                break
        return list(chosen)[:wanted]

    def choose_pictures(self, rng: Generator, person: int) -> list[Parsed]:
        samples = self.people[person]
        indices = np.resize(rng.permutation(len(samples)), self.config.images_per_person)
        return [self.read(samples[index].path) for index in indices]

    def choose_passers_by(self, rng: Generator) -> list[Path]:
        first = rng.integers(max(0, len(self.unlabelled) - NEARBY_FILES) + 1)
        nearby = self.unlabelled[first : first + NEARBY_FILES]
        return [nearby[index] for index in rng.permutation(len(nearby))[: self.config.passers_by]]

    def read(self, path: Path) -> Parsed:
        """Small crops are painted and degraded at their own size, which is quicker and leaves no sharp seam."""
        image = read_image(path)
        height = int(np.clip(image.shape[0], self.config.height // 2, self.config.height))
        return resize(image, height, height * self.config.width // self.config.height), self.parts_of(path)
