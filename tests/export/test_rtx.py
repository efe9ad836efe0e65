"""Real TensorRT-RTX builds. They need no GPU, and none of these engines is run."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch

from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT, Bundle
from qareid.runtime.inference.images import resize
from qareid.runtime.synthetic import render_crowd
from qareid.train.config import PAPER
from qareid.train.reid_task import new_model

from helpers import crop, python, qareid, refusal, save

pytest.importorskip("tensorrt_rtx")
RTX = ["--target", "tensorrt-rtx", "--sm", "86"]


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """An untrained `paper` model whose BatchNorms have seen people, and crops to calibrate it on."""
    folder, model = (
        tmp_path_factory.mktemp("paper"),
        new_model(PAPER.override(["pretrained=false"]), DEFAULT_CHECKPOINT),
    )
    for layer in model.encoder.branches.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.bias.data.fill_(1.0)  # mostly linear: a random deep network would amplify any rounding
            layer.weight.data.clamp_(min=0.1)
    with torch.no_grad():
        model.train().encoder(torch.from_numpy(np.stack([resize(each, 384, 192) for each in render_crowd(2)])))
    model.save(folder / "model.safetensors")
    for person in range(32):
        save(folder / f"crops/{person}.png", crop(person))
    return ["--checkpoint", folder / "model.safetensors"], ["--calibration", folder / "crops"]


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize(("preset", "convolutions"), [("edge", 42), ("paper", 86)])
def test_both_presets_build(request, tmp_path, preset, convolutions, precision):
    source, calibration = request.getfixturevalue("paper") if preset == "paper" else ([], [])
    built = qareid(
        "build",
        *source,
        *(calibration if precision == "int8" else []),
        *RTX,
        "--precision",
        precision,
        "--out",
        tmp_path,
    )
    assert {path.stem for path in tmp_path.glob("*.engine")} - {"detector"} == {"encoder", "matcher"}
    assert {"matcher_plugin.onnx", "matcher_sm80.ptx", "reference.npz"} <= set(built["files"])
    assert built["parity"]["graphs"]["signature_p95"] < (0.02 if precision == "fp16" else 0.25)
    if precision == "int8":
        assert built["engines"]["trunk_convolutions"] == {"total": convolutions, "int8": convolutions}
    assert str(tmp_path.parent).encode() not in (tmp_path / "encoder.onnx").read_bytes()


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_detector_builds_for_frames_of_any_shape(detecting_bundle, tmp_path, precision):
    built = qareid("build", "--bundle", detecting_bundle(precision), *RTX, "--out", tmp_path)
    assert (tmp_path / "detector.engine").stat().st_size > 100_000
    graph = onnx.load(tmp_path / "detector.onnx").graph
    assert {node.op_type for node in graph.node if "images" in node.input} == {"Cast"}
    if precision == "int8":
        body = sum(node.op_type == "Conv" for node in graph.node) - len(graph.output)
        assert built["engines"]["detector_convolutions"] == {"total": body, "int8": body}


def test_a_device_builds_without_pytorch_triton_or_onnx_runtime(tiny_bundle, tmp_path):
    bundle = shutil.copytree(tiny_bundle("int8", "tensorrt"), tmp_path / "bundle")
    code = "import sys; sys.modules.update(torch=None, triton=None, onnxruntime=None); import qareid.cli.main as cli"
    built = json.loads(python(f"{code}; sys.exit(cli.main())", "build", "--bundle", bundle, *RTX, "--json"))
    assert built["parity"]["engines"] == "unverified" and built["engines"]["built_for"]["sm"] == 86
    assert (bundle / "encoder.engine").stat().st_size > 10_000
    assert "takes no plugins" in refusal("build", "--bundle", bundle, *RTX, "--require-plugin")


def test_int8_that_falls_back_is_an_error(tiny_bundle, tmp_path):
    bundle = Bundle.open(shutil.copytree(tiny_bundle("int8", "tensorrt"), tmp_path / "bundle"))
    encoder = onnx.load(bundle.folder / "encoder.onnx")
    [node] = [node for node in encoder.graph.node if node.name == "branches.rgb.trunk.network.layer2.0.conv2"]
    node.input[0] = node.input[0].removesuffix("/rounded")  # TensorRT then runs it in floating point, without a word
    bundle.add("encoder.onnx", encoder.SerializeToString()), bundle.save()
    message = refusal("build", "--bundle", bundle.folder, *RTX, "--no-verify")
    assert "fell back from INT8" in message and node.name in message and not list(bundle.folder.glob("*.engine"))


def test_rtx_builds_for_any_card_but_turing(tiny_bundle, tmp_path):
    build = ["build", "--bundle", tiny_bundle("int8", "tensorrt"), "--target", "tensorrt-rtx", "--out", tmp_path]
    assert "use --target tensorrt" in refusal(*build, "--sm", 75)
    assert list(qareid(*build)["engines"]["built_for"]) == ["version"]
