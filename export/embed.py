"""For maintainers: makes a trained checkpoint the package's default model."""

from argparse import ArgumentParser
from pathlib import Path

from qareid.calibration.ranges import calibration_images, measure_ranges
from qareid.calibration.thresholds import add_thresholds
from qareid.calibration.trained import mark_files
from qareid.export.build import build
from qareid.export.graphs import export_encoder
from qareid.runtime.evaluation.datasets import load_dataset
from qareid.runtime.inference.bundle import DEFAULT_BUNDLE, DEFAULT_CHECKPOINT, Bundle
from qareid.runtime.inference.engine import Engine
from qareid.runtime.support.command import show_plainly
from qareid.train.data.people import pooled_samples, split_people
from qareid.train.model.network import QaReid


def embed(checkpoint: Path, datasets: list[Path], validate: list[Path], calibration: Path) -> None:
    """The thresholds are fitted with the INT8 bundle, on the people held out of training and on the other sites'."""
    QaReid.load(checkpoint).save(DEFAULT_CHECKPOINT, half=True)
    model = QaReid.load(DEFAULT_CHECKPOINT)
    training, held_out = split_people(pooled_samples(list(map(load_dataset, datasets))), model.config)
    model.notes["trained_on"] = mark_files([sample.path for album in training for sample in album])
    images = calibration_images(calibration, model.config.height, model.config.width)
    model.notes["ranges"] = measure_ranges(export_encoder(model), images)
    model.save(DEFAULT_CHECKPOINT, half=True)
    show_plainly(build(target="cpu", precision="int8", out=DEFAULT_BUNDLE))

    sites = {datasets[0].name: held_out} | {each.name: load_dataset(each).for_validation().people for each in validate}
    show_plainly(add_thresholds(model.notes, Engine.load(), sites))
    model.save(DEFAULT_CHECKPOINT, half=True)
    bundle = Bundle.open()
    bundle.manifest.thresholds = model.thresholds
    bundle.save()


if __name__ == "__main__":
    parser = ArgumentParser("python -m qareid.export.embed", description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("datasets", type=Path, nargs="+", help="those that it was trained on, in the same order")
    parser.add_argument("--validate", type=Path, nargs="+", default=[], metavar="DATASET", help="other sites")
    parser.add_argument("--calibration", type=Path, required=True, metavar="FOLDER", help="crops for INT8 ranges")
    embed(**vars(parser.parse_args()))
