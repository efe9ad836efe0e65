import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from qareid.calibration import qdq
from qareid.export import assemble
from qareid.export.checks import Widened
from qareid.runtime import Engine
from qareid.runtime.inference.bundle import DEFAULT_BUNDLE, Bundle
from qareid.runtime.inference.parity import Outputs, ParityError, check_parity, compare, reference_outputs
from qareid.runtime.synthetic import render_crowd
from qareid.runtime.tracking.detector import Detector
from qareid.train.model.network import QaReid

from helpers import QAREID, crop, frame, qareid, refusal, save


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-3), ("fp16", 0.02), ("int8", 0.25)])
def test_parity_with_pytorch(tiny_bundle, checkpoint, people_folder, precision, limit):
    images = np.stack([crop(person, shot) for person in range(30, 38) for shot in range(3)])
    ours, reference = (
        Outputs.of(each, images) for each in (Engine.load(tiny_bundle(precision)), QaReid.load(checkpoint).engine())
    )
    figures = compare(ours, reference)
    assert figures["signature_p95"] < limit and figures["score_p95"] < limit and figures["misordered"] < limit / 4
    accuracy = [
        qareid("evaluate", people_folder, *model)["protocols"]["general"]["mAP"]
        for model in (["--bundle", tiny_bundle(precision)], ["--checkpoint", checkpoint])
    ]
    assert abs(accuracy[0] - accuracy[1]) <= 10 * limit + 0.02


def test_parity_covers_the_changed_score(tiny_bundle):
    bundle, engine = Bundle.open(tiny_bundle("fp32")), Engine.load(tiny_bundle("fp32"))
    reference = reference_outputs(bundle)
    assert not np.allclose(reference.values["scores"], reference.values["changed_scores"], atol=0.1)
    check_parity(engine, reference)
    reference.values["changed_scores"] += 1
    with pytest.raises(ParityError, match="score_p50"):
        check_parity(engine, reference)


def test_each_precision_is_what_it_says(tiny_bundle):
    def bytes_by_type(precision):
        sizes = {}
        for tensor in onnx.load(tiny_bundle(precision) / "encoder.onnx").graph.initializer:
            sizes[tensor.data_type] = sizes.get(tensor.data_type, 0) + len(tensor.raw_data)
        return sizes

    assert (
        bytes_by_type("fp16")[onnx.TensorProto.FLOAT16]
        > 2 * bytes_by_type("int8")[onnx.TensorProto.INT8] * 0.9
        > 10_000
    )
    assert len({Engine.load(tiny_bundle(precision)).fingerprint for precision in ("fp32", "fp16", "int8")}) == 3


def uint8_readers(bundle):
    graph = onnx.load(bundle / "encoder.onnx").graph
    return {node.op_type for node in graph.node if "images" in node.input}


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_only_cast_reads_uint8_even_in_an_older_bundle(tiny_bundle, tmp_path, precision):
    assert uint8_readers(tiny_bundle(precision, "tensorrt")) == {"Cast"}
    older = Bundle.open(shutil.copytree(tiny_bundle(precision, "tensorrt"), tmp_path / "older"))
    encoder = onnx.load(older.folder / "encoder.onnx")
    encoder.graph.node.insert(0, onnx.helper.make_node("Shape", ["images"], ["size"]))
    older.add("encoder.onnx", encoder.SerializeToString()), older.save()
    qareid("build", "--bundle", older.folder, "--target", "tensorrt", "--graphs-only")
    assert uint8_readers(older.folder) == {"Cast"}
    onnx.checker.check_model(older.folder / "encoder.onnx", full_check=True)


@pytest.mark.parametrize("name", ["encoder.onnx", "matcher.onnx"])
def test_no_cpu_is_asked_to_add_up_in_fp16(tiny_bundle, name):
    def computes_in_fp16(bundle):
        graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(bundle.read(name)), strict_mode=True).graph
        return any(each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 for each in graph.value_info)

    for_gpu = tiny_bundle("fp16", "tensorrt")
    assert computes_in_fp16(Bundle.open(for_gpu))
    assert not computes_in_fp16(Widened.open(for_gpu)) and not computes_in_fp16(Bundle.open(tiny_bundle("fp16")))


def test_the_script_builds_the_default_model_with_no_arguments(tmp_path, engine):
    script = Path(__file__).parents[2] / "export/build_engine.py"
    done = subprocess.run([sys.executable, script, "--json"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    built = json.loads(done.stdout)
    assert f"Target: {built['target']}" in done.stderr and built["precision"] == "int8"
    assert built["weights"] == Bundle.open().manifest.weights
    rebuilt, images = Engine.load(tmp_path / "bundle"), np.stack(render_crowd(4))
    assert compare(Outputs.of(rebuilt, images), Outputs.of(engine, images))["score_p50"] < 0.1


def test_a_build_that_is_off_fails_and_leaves_the_old_bundle(
    checkpoint, people_folder, tiny_bundle, tmp_path, monkeypatch
):
    out = shutil.copytree(tiny_bundle("fp32"), tmp_path / "out")
    measure = assemble.measure_ranges
    monkeypatch.setattr(assemble, "measure_ranges", lambda *given: dict.fromkeys(measure(*given), (0.0, 0.05)))
    build = ["build", "--checkpoint", checkpoint, "--target", "cpu", "--calibration", people_folder, "--out", out]
    assert "disagrees with PyTorch" in refusal(*build)
    assert Engine.load(out).precision == "fp32" and list(tmp_path.iterdir()) == [out]


def test_a_killed_build_leaves_the_old_bundle_and_the_next_one_works(tiny_bundle, tmp_path):
    out = shutil.copytree(tiny_bundle("fp32"), tmp_path / "out")
    process = subprocess.Popen([*QAREID, "build", "--bundle", DEFAULT_BUNDLE, "--out", out], stderr=subprocess.DEVNULL)
    while not (tmp_path / ".out.partial/encoder.onnx").exists():
        assert process.poll() is None
        time.sleep(0.001)
    process.kill(), process.wait()
    assert qareid("verify", "--bundle", out)["engine"]["precision"] == "fp32"
    qareid("build", "--bundle", DEFAULT_BUNDLE, "--out", out)
    assert Engine.load(out).precision == "int8" and list(tmp_path.iterdir()) == [out]


def test_a_build_never_deletes_a_users_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "holds thesis.txt" in refusal("build", "--bundle", DEFAULT_BUNDLE, "--out", tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ([crop(person) for person in range(5)], "found 5"),
        ([np.full((128, 64, 3), level, np.uint8) for level in range(40)], "40 more are blank or repeated"),
        ([crop(0)] * 40, "39 more are blank or repeated"),
    ],
    ids=["few", "blank", "repeated"],
)
def test_a_poor_calibration_set_is_refused(checkpoint, tmp_path, images, cause):
    for number, image in enumerate(images):
        save(tmp_path / f"crops/{number}.png", image)
    assert cause in refusal(
        "build", "--checkpoint", checkpoint, "--calibration", tmp_path / "crops", "--out", tmp_path / "b"
    )


def test_int8_without_ranges_asks_for_crops(checkpoint, tmp_path):
    assert "--calibration FOLDER" in refusal(
        "build", "--checkpoint", checkpoint, "--precision", "int8", "--out", tmp_path
    )


def test_rounded_weights_keep_each_kernels_sum():
    weights = np.random.default_rng(0).uniform(-60, 60, (8, 8, 3, 3))
    errors = qdq.round_weights(weights, 63) - weights
    assert np.abs(errors).max() < 1 and np.abs(errors.sum((2, 3))).max() <= 0.5


def test_verify_runs_pytorch_on_a_folder_and_knows_its_checkpoint(tiny_bundle, checkpoint, people_folder):
    verify = ["verify", "--bundle", tiny_bundle("fp32"), "--images", people_folder]
    assert qareid(*verify, "--checkpoint", checkpoint)["parity"]["score_p95"] < 1e-3
    assert "was not built from" in refusal(*verify)
    assert qareid("verify", "--images", people_folder)["images"] == 72


def test_detr_exports_with_dynamic_sizes(tmp_path):
    transformers = pytest.importorskip("transformers")
    from qareid.export.detr import PersonDetr, export_detr

    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
    )
    sizes = {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 8,
        "decoder_ffn_dim": 8,
        "num_queries": 3,
    }
    labels = {"id2label": {0: "car", 1: "person"}, "label2id": {"car": 0, "person": 1}}
    detr = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=backbone, **sizes, **labels)
    ).eval()
    detr.class_labels_classifier.bias.data[1] += 5  # so that every query finds a person
    detr.save_pretrained(tmp_path / "weights")
    detector, image = Detector(export_detr(tmp_path / "detr.onnx", str(tmp_path / "weights"))), frame((0, 40))
    planes = image.transpose(2, 0, 1).astype(np.float32) / 255
    expected = PersonDetr(detr)(torch.from_numpy(planes)[None])
    for ours, theirs in zip(detector.graph.run(planes).values(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-4)
    assert detector.graph(image).shape == (3, 5)
