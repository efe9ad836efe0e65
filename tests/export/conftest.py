import shutil
from functools import cache

import pytest
import torch

from qareid.calibration.ranges import measure_ranges
from qareid.export.assemble import add_detector
from qareid.export.detector import export_detector
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.synthetic import render_frames
from qareid.train.checkpoint import Checkpoint
from qareid.train.config import EDGE
from qareid.train.detection.network import PersonDetector


@pytest.fixture(scope="session")
def detecting_bundle(tiny_bundle, tmp_path_factory):
    """A tiny bundle of graphs for TensorRT, with an untrained detector whose BatchNorms have seen frames."""
    torch.manual_seed(0)
    model, path = PersonDetector(), tmp_path_factory.mktemp("detector") / "detector.safetensors"
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.bias.data.fill_(1.0)
    with torch.no_grad():
        model.train()(torch.from_numpy(render_frames()))
    ranges = measure_ranges(export_detector(model.eval()), render_frames())
    Checkpoint("detector", EDGE, model.state_dict(), {"ranges": ranges}).write(path)

    @cache
    def build(precision):
        bundle = Bundle.open(shutil.copytree(tiny_bundle(precision, "tensorrt"), path.with_name(precision)))
        add_detector(bundle, path), bundle.save()
        return bundle.folder

    return build
