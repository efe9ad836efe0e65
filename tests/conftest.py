import io
import os
import subprocess
import tarfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from qareid.runtime import Engine, Gallery
from qareid.runtime.synthetic import render_camera_folder

from blobs import save_blob_detector
from helpers import TINY_OPTIONS, crop, qareid, save
from rtsp_server import rtsp  # noqa: F401 (a fixture)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def people_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    for person in range(18):
        for shot in range(8):
            save(folder / f"person {person}" / f"{shot}.png", crop(person, shot, outfit=shot // 4))
    return folder


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, people_folder):
    out = tmp_path_factory.mktemp("trained")
    qareid("train", people_folder, "--preset", "edge", "--out", out, "--max-steps", 100, *TINY_OPTIONS)
    return out / "model.safetensors"


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory, checkpoint, people_folder):
    """Builds the tiny model once for each precision and target. Tests that change a bundle copy it."""

    @cache
    def build(precision, target="cpu"):
        out = tmp_path_factory.mktemp("bundles") / precision
        options = ["--target", target, "--precision", precision, "--calibration", people_folder, "--out", out]
        qareid("build", "--checkpoint", checkpoint, *options, *([] if target == "cpu" else ["--graphs-only"]))
        return out

    return build


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The checkpoint and bundle of release 0.3.0."""
    archive = subprocess.run(
        ["git", "archive", "6915d2a", "runtime/default"], cwd=Path(__file__).parents[1], capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder := tmp_path_factory.mktemp("released"))
    return folder / "runtime/default"


@pytest.fixture(scope="session")
def engine():
    return Engine.load()


@pytest.fixture
def gallery(tmp_path, engine):
    with Gallery(tmp_path / "gallery", engine) as opened:
        yield opened


@pytest.fixture
def cameras(tmp_path):
    """Three people, each in twelve crops."""
    render_camera_folder(tmp_path / "cameras", people=3)
    return tmp_path / "cameras"


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    return save_blob_detector(tmp_path_factory.mktemp("detector") / "blobs.onnx")
