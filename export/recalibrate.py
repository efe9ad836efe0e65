"""Refits a bundle's thresholds on a site's labelled crops. Its signatures, and so its galleries, stay as they are."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from qareid.calibration.plot import trade_off_plot
from qareid.calibration.thresholds import calibrate, whole_people
from qareid.calibration.trained import were_trained_on
from qareid.export.build import staging_folder
from qareid.runtime.errors import FileError
from qareid.runtime.evaluation.datasets import load_dataset
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.thresholds import FALSE_MATCH_RATE

PLOT_FILE = "thresholds.svg"


def recalibrate(crops: Path, bundle: Path | None, out: Path | None, false_match_rate: float | None) -> dict[str, Any]:
    """Of a data set, it takes the validation people if it names any, and else the test people."""
    rate = FALSE_MATCH_RATE if false_match_rate is None else false_match_rate
    dataset, source = load_dataset(crops), Bundle.open(bundle)
    samples = whole_people((dataset.validation or next(iter(dataset.protocols.values()))).people)
    if were_trained_on([sample.path for sample in samples], source.manifest.trained_on):
        raise FileError(crops, "the model was trained on these crops, so they would give thresholds that are too low")
    calibration, out = calibrate(Engine.load(bundle), samples, rate), out or bundle or Path("bundle")
    with staging_folder(out) as folder:
        copy = source.copy_to(folder)
        copy.manifest.thresholds = calibration.thresholds
        copy.add(PLOT_FILE, trade_off_plot(calibration).encode())
        copy.save()
    figures = {"thresholds": asdict(calibration.thresholds), "measured": calibration.measured()}
    return {"bundle": str(out), "plot": str(out / PLOT_FILE), **figures}
