"""Who is who with default settings, beside the targets: `python benchmarks/grouping.py WARD [--market Market-1501]`.

Crops go through real galleries, in a folder per camera, under shuffled numbers that say nothing of who is in them.
"""

import hashlib
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from qareid.runtime import Engine, Gallery, read_image
from qareid.runtime.evaluation.datasets import Protocol, Sample, albums_of, load_dataset, named_samples
from qareid.runtime.evaluation.labels import WARD_NAME
from qareid.runtime.evaluation.metrics import pairwise_figures
from qareid.runtime.inference.images import encode_image
from qareid.runtime.inference.signatures import Signatures

from timing import print_machine, print_table

OFTEN = 12  # crops a camera, of someone who is seen often
SMALL_GALLERIES = {1: 8, 2: 8, 5: 4, 12: 2}  # people, and how many such galleries are drawn

type Passes = dict[tuple[str, str], list[Sample]]  # by person and camera


class RememberingEngine(Engine):
    """Encodes each crop once, for all the galleries."""

    def encode(self, crops: Sequence[np.ndarray]) -> Signatures:
        known = vars(self).setdefault("known", {})
        keys = [hashlib.sha256(crop.tobytes()).digest() for crop in crops]
        new = {key: crop for key, crop in zip(keys, crops, strict=True) if key not in known}
        known |= zip(new, super().encode(list(new.values())).records, strict=True)
        return Signatures(np.array([known[key] for key in keys], self.record_type), self.fingerprint)


class Trials:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.rng = engine, np.random.default_rng(0)

    @contextmanager
    def gallery(self) -> Iterator[Gallery]:
        with tempfile.TemporaryDirectory() as scratch, Gallery(Path(scratch, "gallery"), self.engine) as gallery:
            yield gallery

    def run(self, gallery: Gallery, samples: list[Sample], runs: int = 1, infrared: str = "") -> list[str]:
        """Returns each sample's person, as the gallery has it."""
        folder = gallery.store.folder.resolve().with_name("cameras")
        numbers = self.rng.permutation(len(samples))
        paths = [
            folder / f"camera-{each.camera}/n{number}x{each.path.suffix}"
            for each, number in zip(samples, numbers, strict=True)
        ]
        for part in np.array_split(np.argsort(numbers), runs):
            for place in part:
                paths[place].parent.mkdir(parents=True, exist_ok=True)
                paths[place].write_bytes(picture_of(samples[place], samples[place].camera == infrared))
            gallery.run(folder, input="crops")
        people = {each["source"]: str(each["person"]) for each in gallery.sightings()}
        return [people.get(str(path), str(path)) for path in paths]

    def cluster(self, groups: list[list[Sample]], runs: int = 1, infrared: str = "") -> str:
        """The mean over some galleries."""
        figures = []
        for samples in groups:
            with self.gallery() as gallery:
                found = self.run(gallery, samples, runs, infrared)
            people, cameras = [each.person for each in samples], [each.camera for each in samples]
            figures.append([*pairwise_figures(found, people, cameras).values(), len(set(found)), len(set(people))])
        return "{:.2f} and {:.2f}; {:.1f} people for {:.0f}".format(*np.mean(figures, 0))

    def name(self, samples: list[Sample]) -> list[str]:
        """Each half of the people is enrolled on each camera in turn. The other cameras are searched for, then run."""
        flags: dict[tuple[str, bool], list[bool]] = {}
        albums, cameras = albums_of(samples), sorted({each.camera for each in samples})
        orders = {camera: self.rng.permutation(list(albums)).tolist() for camera in cameras}
        for camera, half in ((camera, half) for camera in cameras for half in (0, 1)):
            known, others = orders[camera][half::2], [each for each in samples if each.camera != camera]
            with self.gallery() as gallery:
                for person in known:
                    photos = [each.path for each in albums[person] if each.camera == camera]
                    gallery.enroll(f"No. {person}", photos, input="crops")
                searched = gallery.search([each.path for each in others], top=1, input="crops")
                answers = {"search": [each["person"] for each in searched], "run": self.run(gallery, others)}
            for way, names in answers.items():
                for sample, name in zip(others, names, strict=True):
                    wanted = f"No. {sample.person}" if sample.person in known else "No. "
                    flags.setdefault((way, sample.person in known), []).append(str(name).startswith(wanted))
        return [f"{np.mean(flags[way, True]):.1%}; {np.mean(flags[way, False]):.1%}" for way in ("run", "search")]

    def sparse(self, passes: Passes) -> list[Sample]:
        """A fifth are seen in one crop. Of the others, 40% pass one camera, 45% two and 15% three."""
        samples = []
        for person in dict.fromkeys(person for person, _ in passes):
            own = [spread(crops, 4) for (who, _), crops in passes.items() if who == person]
            chosen = self.rng.permutation(len(own))[: self.rng.choice([1, 2, 3], p=[0.4, 0.45, 0.15])]
            samples += [each for place in chosen for each in own[place]][: 1 if self.rng.random() < 0.2 else None]
        return samples

    def few(self, passes: Passes, count: int) -> list[Sample]:
        people = self.rng.permutation(sorted({person for person, _ in passes}))[:count]
        return [each for (person, _), crops in passes.items() if person in people for each in spread(crops, OFTEN)]


def picture_of(sample: Sample, grey: bool) -> bytes:
    if not grey:
        return sample.path.read_bytes()
    return encode_image(cv2.cvtColor(read_image(sample.path), cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2), ".png")


def spread(crops: list[Sample], count: int) -> list[Sample]:
    return list(dict.fromkeys(crops[len(crops) * (2 * step + 1) // (2 * count)] for step in range(count)))


def ward_rows(trials: Trials, folder: Path, people: str) -> Iterator[list[object]]:
    passes: Passes = {}
    for sample in named_samples(folder, WARD_NAME, "000100010001.png"):
        if int(sample.person) % 2 == (people == "validation"):
            passes.setdefault((sample.person, sample.camera), []).append(sample)
    samples = [each for crops in passes.values() for each in spread(crops, 4)]
    cameras = sorted({each.camera for each in samples})
    yield ["In one run", "0.92 and 0.90", trials.cluster([samples])]
    yield ["Shuffled into 20 runs", "within 0.05 of that", trials.cluster([samples] * 2, 20)]
    by_run, by_search = trials.name(samples)
    yield ["Enrolled on one camera, named on the others; strangers named", "85%; under 5%", by_run]
    yield ["The same, by a search for each crop", "", by_search]
    sparse = [trials.sparse(passes) for _ in range(5)]
    yield ["Most pass one or two cameras, and some once", "0.90 and 0.80", trials.cluster(sparse)]
    for count, draws in SMALL_GALLERIES.items():
        groups = [trials.few(passes, count) for _ in range(draws)]
        yield [f"Galleries of {count}, seen often", "0.90 and 0.80; count within 25%", trials.cluster(groups)]
    yield ["One camera in grey, for infrared", "", trials.cluster([samples], infrared=cameras[1])]
    alone = [[each for each in samples if each.camera == camera] for camera in cameras]
    yield ["A lone camera", "", trials.cluster(alone)]


def market_rows(trials: Trials, folder: Path, people: str) -> Iterator[list[object]]:
    dataset = load_dataset(folder)
    if people == "test":
        samples = Protocol([], dataset.protocols["general"].gallery).people
    else:
        from qareid.train.config import EDGE
        from qareid.train.data.people import split_people

        samples = split_people(dataset.training, EDGE)[1]
    for runs, words in ((1, "one run"), (50, "50 runs")):
        yield [f"Market-1501, in {words}", "0.90 and 0.70", trials.cluster([samples], runs)]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("ward", type=Path, nargs="?")
    parser.add_argument("--market", type=Path)
    parser.add_argument("--people", choices=["validation", "test"], default="validation")
    parser.add_argument("--bundle", type=Path)
    arguments = parser.parse_args()
    trials = Trials(RememberingEngine.load(arguments.bundle))
    sets = ((ward_rows, arguments.ward), (market_rows, arguments.market))
    rows = [row for rows_of, folder in sets if folder for row in rows_of(trials, folder, arguments.people)]
    print_machine("onnxruntime")
    title = f"Pairwise precision and recall across cameras, on {arguments.people} people"
    print_table(title, ["trial", "target", "measured"], rows)


if __name__ == "__main__":
    main()
