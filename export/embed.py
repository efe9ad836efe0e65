"""For maintainers: makes a trained checkpoint the package's default model.

python -m qareid.export.embed CHECKPOINT DATASET CROPS
"""

import sys
from pathlib import Path

from qareid.calibration.ranges import calibration_images, measure_ranges
from qareid.calibration.thresholds import add_thresholds
from qareid.export.build import build
from qareid.export.graphs import export_encoder
from qareid.runtime.evaluation.datasets import load_dataset
from qareid.runtime.inference.bundle import DEFAULT_BUNDLE, DEFAULT_CHECKPOINT
from qareid.runtime.support.command import show_plainly
from qareid.train.data.people import split_people
from qareid.train.model.network import QaReid


def embed(checkpoint: Path, dataset: Path, crops: Path) -> None:
    """Thresholds come from the data set's validation people, and INT8 ranges from the folder of crops."""
    QaReid.load(checkpoint).save(DEFAULT_CHECKPOINT, half=True)
    model = QaReid.load(DEFAULT_CHECKPOINT)
    validation = split_people(load_dataset(dataset).training, model.config)[1]
    show_plainly(add_thresholds(model.notes, model.engine(), validation))
    images = calibration_images(crops, model.config.height, model.config.width)
    model.notes["ranges"] = measure_ranges(export_encoder(model), images)
    model.save(DEFAULT_CHECKPOINT, half=True)
    show_plainly(build(target="cpu", precision="int8", out=DEFAULT_BUNDLE))


if __name__ == "__main__":
    embed(*map(Path, sys.argv[1:]))
