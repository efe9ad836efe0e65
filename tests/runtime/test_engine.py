import json
import shutil

import numpy as np
import pytest

from qareid.runtime import Engine, FileError, QaReidError, Signatures
from qareid.runtime.inference.backends import cpu
from qareid.runtime.inference.bundle import DEFAULT_BUNDLE, replaced_folder
from qareid.runtime.synthetic import render_crowd

from blobs import save_blob_detector
from helpers import crop, oracle_maxima, qareid


@pytest.fixture(scope="module")
def crowd(engine):
    return engine.encode(render_crowd(24))


@pytest.mark.parametrize("count", [0, 1, 2, 7, 70])
def test_any_number_of_crops_gives_the_same_signatures(engine, crowd, count):
    signatures = engine.encode(render_crowd(24)[:count])
    assert engine.match(signatures, crowd).shape == engine.match(crowd, signatures).T.shape == (count, 72)
    np.testing.assert_allclose(signatures.vectors, crowd.vectors[:count], atol=1e-3)


def test_scores_are_symmetric_and_highest_for_the_same_person(engine, crowd):
    scores = engine.match(crowd, crowd)
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, scores.T, atol=1e-4)
    np.fill_diagonal(scores, -np.inf)
    assert (scores[::3].argmax(1) // 3 == np.arange(24)).all()


@pytest.mark.parametrize("kernel_from", [0, np.inf], ids=["kernel", "graph"])
@pytest.mark.parametrize("clothes", ["any", "changed"])
def test_the_kernel_and_the_graph_equal_one_oracle(engine, crowd, monkeypatch, kernel_from, clothes):
    monkeypatch.setattr(cpu, "PRODUCTS_WORTH_THE_KERNEL", kernel_from)
    queries, gallery = crowd[:40], crowd[np.arange(150) % 72]
    inputs = cpu.matcher_inputs(queries, gallery)
    for half in engine.shapes.halves:
        maxima = oracle_maxima(queries.records[f"{half}cells"], gallery.records[f"{half}cells"])
        inputs[f"{half}maxima"] = maxima.astype(np.float32)
    expected = engine.backend.head(inputs)[f"{engine.shapes.prefix_for(clothes)}scores"]
    np.testing.assert_allclose(engine.match(queries, gallery, clothes), expected, atol=1e-4)
    np.testing.assert_allclose(engine.match(gallery, queries, clothes), expected.T, atol=1e-4)


def test_a_score_that_does_not_exist_is_named(engine, crowd):
    with pytest.raises(QaReidError, match="'any' or 'changed', not 'same'"):
        engine.match(crowd, crowd, "same")


def test_blank_and_tiny_crops_give_finite_scores(engine):
    crops = [np.full(shape, level, np.uint8) for level in (0, 255) for shape in ((1, 1, 3), (128, 64, 3), (2, 900, 3))]
    signatures = engine.encode(crops)
    assert np.isfinite(engine.match(signatures, signatures)).all()


def test_views_of_an_image_equal_its_copies(engine):
    view = crop(1)[::-1, ::2, ::-1]
    assert np.array_equal(engine.encode([view]).records, engine.encode([view.copy()]).records)


@pytest.mark.parametrize("bad", [crop(0) / 255, crop(0)[..., 0], np.zeros((0, 4, 3), np.uint8), "a.jpg", None])
def test_only_uint8_rgb_is_taken(engine, bad):
    with pytest.raises(QaReidError, match="crop 1 must be an H x W x 3 uint8 RGB array"):
        engine.encode([crop(0), bad])


def test_signatures_of_two_models_are_never_compared(engine, crowd):
    with pytest.raises(QaReidError, match="another model"):
        engine.match(crowd, Signatures(crowd.records, "another"))


def edit_manifest(folder, **changes):
    (folder / "manifest.json").write_text(json.dumps(json.loads((folder / "manifest.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "manifest.json").unlink(), "not a bundle"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "damaged"),
        (lambda folder: edit_manifest(folder, shapes={}), "damaged"),
        (lambda folder: edit_manifest(folder, precision="int4"), "damaged"),
        (lambda folder: edit_manifest(folder, files={"../outside": ""}), "outside the bundle"),
        (lambda folder: edit_manifest(folder, format=99), "needs a newer qareid"),
        (lambda folder: (folder / "encoder.onnx").unlink(), "encoder.onnx: missing"),
        (lambda folder: (folder / "encoder.onnx").write_bytes(b"cut"), "encoder.onnx: cut or changed"),
    ],
)
def test_a_damaged_bundle_is_refused_with_the_cause(tmp_path, damage, cause):
    damage(shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle"))
    with pytest.raises(FileError, match=cause):
        Engine.load(tmp_path / "bundle").encode([crop(0)])


def test_a_bundle_survives_a_build_that_died_while_replacing_it(tmp_path, engine):
    shutil.copytree(DEFAULT_BUNDLE, replaced_folder(tmp_path / "bundle"))
    assert Engine.load(tmp_path / "bundle").fingerprint == engine.fingerprint


def test_bench_reports_every_stage(tmp_path):
    result = qareid("bench", "--seconds", 0, "--detector", save_blob_detector(tmp_path / "blobs.onnx"))
    assert list(result["cameras"]) == ["count", "busy", "decoding_alone", "each"]
    assert list(result["latency_ms"]) == ["decode", "encode", "match"]
    assert all(0 < ms["p50"] <= ms["p95"] <= ms["p99"] for ms in result["latency_ms"].values())
    assert list(result["crops_per_second"]) == ["1", "4", "16", "64"]


@pytest.mark.parametrize("count", [0, 1, 7])
def test_embedding_alone_gives_a_signatures_vectors(engine, crowd, count):
    np.testing.assert_allclose(engine.embed(render_crowd(24)[:count]), crowd.vectors[:count], atol=1e-3)
