import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

import cv2
import numpy as np

from qareid.cli.main import main
from qareid.runtime.inference.images import encode_image
from qareid.runtime.inference.signatures import Shapes, Signatures, fill_records
from qareid.runtime.synthetic import render_person

TINY = [
    *["height=96", "width=48", "rgb_trunk=test_resnet", "parsing_trunk=test_resnet", "fusion_width=48", "channels=24"],
    *[
        "vector_dims=32",
        "changed_dims=16",
        "appearance_width=48",
        "head_width=8",
        "quality_strength=1",
        "pretrained=false",
        "frozen_convolutions=0",
    ],
    *["batch_size=16", "reclothe_ramp=0", "learning_rate=0.004", "validation_share=0.3", "validate_every=100"],
]
TINY_OPTIONS = [f"--set={setting}" for setting in TINY]
QAREID = [sys.executable, "-m", "qareid.cli.main"]
BACKDROP = 114


def call(*arguments):
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as errors:
        status = main([str(argument) for argument in arguments])
    return status, out.getvalue(), errors.getvalue()


def qareid(*arguments):
    status, out, errors = call(*arguments, "--json")
    assert status == 0, errors
    return json.loads(out)


def refusal(*arguments):
    """The one line with which the command fails."""
    status, out, errors = call(*arguments)
    assert (status, out) == (1, "")
    assert errors.splitlines()[-1].startswith("error: ")
    return errors.splitlines()[-1]


def python(code, *arguments, **options):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_image(image, path.suffix.lower()))
    return path


def crop(person, shot=0, outfit=0):
    return render_person(person, outfit, shot)[0]


def frame(*placed, shot=0):
    """A 480 x 270 frame with each (person, left edge) in it."""
    canvas = np.full((270, 480, 3), BACKDROP, np.uint8)
    for person, left in placed:
        image, parts = render_person(person, 0, shot)
        canvas[80:208, left : left + 64][parts > 0] = image[parts > 0]
    return canvas


def save_clip(path, frames, rate=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v")), rate, (480, 270)
    )
    for image in frames:
        writer.write(np.ascontiguousarray(image[..., ::-1]))
    writer.release()
    return path


def walk(person, frames=20):
    return [frame((person, 10 + 6 * step)) for step in range(frames)]


def pause(frames=30):
    return [frame()] * frames


def signatures_of(cells, precision="int8"):
    records = np.empty(len(cells), Shapes(0, 0, *cells.shape[1:], 4).record_type(precision))
    fill_records(records, {"cells": cells, "centre": 0, "vector": 0})
    return Signatures(records, "test")


def oracle_maxima(queries, gallery):
    products = np.einsum("qnc,gmc->qgnm", queries.astype(np.float64), gallery.astype(np.float64))
    return np.stack([products.max(3), products.max(2)], 2)
