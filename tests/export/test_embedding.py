import numpy as np
import onnx
import pytest

from qareid.export import embedding
from qareid.runtime.inference.backends.cpu import Session
from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT
from qareid.runtime.inference.images import resize
from qareid.runtime.synthetic import render_crowd
from qareid.train.model.network import QaReid

from helpers import qareid, refusal


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    qareid("build", "--embedding", path := tmp_path_factory.mktemp("embedding") / "1/model.onnx")
    return path


def test_it_gives_the_signatures_vectors_with_deepstreams_preparation_too(exported):
    engine, crops = QaReid.load(DEFAULT_CHECKPOINT).engine(), render_crowd(2)
    shapes, session = engine.shapes, Session(exported.read_bytes())
    [takes], [gives] = session.session.get_inputs(), session.session.get_outputs()
    assert (takes.shape, gives.shape) == (["batch", 3, shapes.height, shapes.width], ["batch", shapes.vector_dims])
    centred = np.stack([resize(crop, shapes.height, shapes.width) for crop in crops]) - [123.675, 116.28, 103.53]
    for gain, least in ((1 / np.array([58.395, 57.12, 57.375]), 0.99999), (0.01735207, 0.999)):
        ours = session({"images": (centred * gain).transpose(0, 3, 1, 2).astype(np.float32)})["embeddings"]
        assert (ours * engine.encode(crops).vectors).sum(1).min() > least
    assert {node.domain for node in onnx.load(exported).graph.node} == {""}


def test_tensorrt_parses_it(exported):
    trt = pytest.importorskip("tensorrt_rtx")
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network()
    assert trt.OnnxParser(network, logger).parse(exported.read_bytes())


def test_one_that_disagrees_is_not_written(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "IMAGENET_MEAN", (0.5, 0.5, 0.5))
    monkeypatch.setattr(embedding, "IMAGENET_DEVIATION", (9, 0.1, 1))
    assert "disagrees with PyTorch" in refusal("build", "--checkpoint", checkpoint, "--embedding", tmp_path / "e.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "option", [("--precision", "int8"), ("--bundle", "b"), ("--out", "b"), ("--target", "tensorrt")]
)
def test_options_that_it_would_ignore_are_refused(tmp_path, option):
    assert option[0] in refusal("build", "--embedding", tmp_path / "e.onnx", *option)
