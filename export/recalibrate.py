"""Refits a bundle's thresholds on a site's labelled crops. Its signatures, and so its galleries, stay as they are."""

from pathlib import Path
from typing import Any

from qareid.calibration.plot import trade_off_plot
from qareid.calibration.thresholds import FALSE_MATCH_RATE, calibrate
from qareid.export.build import staging_folder
from qareid.runtime.evaluation.datasets import person_samples
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.engine import Engine

PLOT_FILE = "thresholds.svg"


def recalibrate(crops: Path, bundle: Path | None, out: Path | None, false_match_rate: float | None) -> dict[str, Any]:
    rate = FALSE_MATCH_RATE if false_match_rate is None else false_match_rate
    calibration = calibrate(Engine.load(bundle), person_samples(crops), rate)
    source, out = Bundle.open(bundle), out or bundle or Path("bundle")
    with staging_folder(out) as folder:
        copy = source.copy_to(folder)
        copy.manifest.thresholds = calibration.thresholds
        copy.add(PLOT_FILE, trade_off_plot(calibration).encode())
        copy.save()
    return {"bundle": str(out), "plot": str(out / PLOT_FILE), **calibration.summary()}
