"""Albums with the teacher's outputs for them, labelled once and kept on disk."""

import shutil
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from numpy.lib.format import open_memmap
from torch import Tensor
from torch.nn import functional

from qareid.runtime.errors import FileError
from qareid.runtime.support.cores import blocks, on_all_cores
from qareid.runtime.support.files import atomic_file
from qareid.runtime.support.progress import log, progress
from qareid.train.config import CELL_SIZE, Config
from qareid.train.data.albums import Albums
from qareid.train.data.parsing import digest_of
from qareid.train.devices import one_thread_each
from qareid.train.teaching.teachers import Teacher, load_teacher, teacher_digest

VECTOR_AXES, MAP_CHANNELS = 256, 192  # the principal ones of the teacher's embedding, and of its map
BLOCK = 4  # albums that one core labels at a time
SAVED_BLOCKS = 128  # between two notes of how far it got
AXES_BLOCKS = 192  # from which the principal axes are found
TRIAL_PEOPLE = 24


def lesson_type(config: Config) -> np.dtype:
    count = config.images_per_person
    return np.dtype(
        [
            ("images", np.uint8, (count, config.height, config.width, 3)),
            ("vectors", np.float16, (count, VECTOR_AXES)),
            ("maps", np.float16, (count, config.height // CELL_SIZE, config.width // CELL_SIZE, MAP_CHANNELS)),
            ("person", np.int32),
        ]
    )


@dataclass(frozen=True)
class Axes:
    """The directions in which the teacher's outputs vary most. A student has room for only so many."""

    mean: Tensor
    directions: Tensor

    @classmethod
    def of(cls, values: Tensor, count: int) -> Axes:
        rows = values.flatten(0, -2)
        centred = rows - rows.mean(0)
        directions = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)
        return cls(rows.mean(0), functional.pad(directions, (0, count - directions.shape[1])))

    def save(self, path: Path) -> None:
        np.savez(path, mean=self.mean.numpy(), directions=self.directions.numpy())

    @classmethod
    def load(cls, path: Path) -> Axes:
        with np.load(path) as saved:
            return cls(torch.from_numpy(saved["mean"]), torch.from_numpy(saved["directions"]))

    def project(self, values: Tensor) -> np.ndarray:
        return functional.normalize((values - self.mean) @ self.directions, dim=-1).numpy()


def ask(teacher: Teacher, images: np.ndarray, config: Config) -> tuple[Tensor, Tensor]:
    """For albums of images: unit embeddings, and the maps shrunk to the student's cells, with channels last."""
    vectors, maps = map(torch.from_numpy, teacher(np.concatenate(images)))
    cells = functional.adaptive_avg_pool2d(maps, (config.height // CELL_SIZE, config.width // CELL_SIZE))
    albums = images.shape[:2]
    return functional.normalize(vectors).unflatten(0, albums), cells.permute(0, 2, 3, 1).unflatten(0, albums)


def lessons_folder(cache: Path, teacher: Path, albums: Albums) -> Path:
    """Named after all that decides the lessons, so that other data or settings never meet old ones."""
    config = albums.config
    settings = (config.seed, config.unlabelled_share, config.site_rate, config.lessons_per_image)
    paths = [*(sample.path for person in albums.people for sample in person), *albums.unlabelled]
    return cache / f"lessons-{digest_of(paths, teacher_digest(teacher), lesson_type(config).descr, settings)}"


def prepare_lessons(folder: Path, teacher_file: Path, albums: Albums) -> None:
    """Labels what is still to be labelled."""
    config, pictures = albums.config, sum(map(len, albums.people)) + len(albums.unlabelled)
    count = max(config.batch_size, round(pictures * config.lessons_per_image / config.images_per_person))
    counter, kind = folder / "labelled.txt", lesson_type(config)
    done = int(counter.read_text()) if counter.exists() else 0
    if done >= count:
        return
    folder.mkdir(parents=True, exist_ok=True)
    if (needed := (count - done) * kind.itemsize) > shutil.disk_usage(folder).free:
        raise FileError(folder, f"the lessons need {needed / 1e9:.1f} GB; free that, or lower lessons_per_image")
    log(f"The teacher labels {(count - done) * config.images_per_person:,} pictures, into {folder}")
    teacher = load_teacher(teacher_file, trial_albums(albums))
    lessons = open_memmap(folder / "lessons.npy", "r+" if done else "w+", kind, (count,))

    def label(block: slice) -> tuple[Tensor, Tensor]:
        for number in range(count)[block]:
            lessons["images"][number], lessons["person"][number] = albums[number]
        return ask(teacher, lessons["images"][block], config)

    def label_and_store(block: slice) -> None:
        vectors, maps = label(block)
        lessons["vectors"][block], lessons["maps"][block] = vector_axes.project(vectors), map_axes.project(maps)

    every_block = blocks(count, BLOCK)
    with one_thread_each():
        if not done:  # found again, an axis could point the other way
            vectors, maps = map(torch.cat, zip(*on_all_cores(label, every_block[:AXES_BLOCKS]), strict=True))
            Axes.of(vectors, VECTOR_AXES).save(folder / "vectors.npz")
            Axes.of(maps, MAP_CHANNELS).save(folder / "maps.npz")
        vector_axes, map_axes = Axes.load(folder / "vectors.npz"), Axes.load(folder / "maps.npz")
        for group in progress(list(batched(every_block[done // BLOCK :], SAVED_BLOCKS, strict=False)), "Labelling"):
            on_all_cores(label_and_store, group)
            lessons.flush()
            with atomic_file(counter) as partial:
                partial.write_text(str(group[-1].stop))


def trial_albums(albums: Albums) -> np.ndarray:
    """Some people, unaltered."""
    rng = np.random.default_rng(0)
    people = rng.permutation(len(albums.people))[:TRIAL_PEOPLE]
    return np.array([[image for image, _ in albums.pictures_of(rng, person)] for person in people])


def open_lessons(folder: Path) -> np.ndarray:
    return np.load(folder / "lessons.npy", mmap_mode="r")
