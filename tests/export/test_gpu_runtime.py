import inspect
import json
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import numpy as np
import pytest

from qareid.export.build import choose_target
from qareid.runtime import Engine, FileError, QaReidError
from qareid.runtime.inference.backends.cpu import Session
from qareid.runtime.inference.backends.requirements import obstacle
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.synthetic import render_crowd

import fake_gpu
from helpers import qareid, refusal, save


@pytest.fixture
def machine(monkeypatch):
    machine = fake_gpu.Machine().install(monkeypatch)
    yield machine
    assert machine.pushed == 0


@pytest.fixture
def bundle(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle("int8", "tensorrt"), tmp_path / "bundle")


def manifest(bundle):
    return json.loads((bundle / "manifest.json").read_text())


@pytest.mark.parametrize("double", [fake_gpu.Runtime, fake_gpu.ICudaEngine, fake_gpu.IExecutionContext])
def test_the_doubles_have_the_real_bindings_methods_and_arguments(double):
    real = getattr(pytest.importorskip("tensorrt_rtx"), double.__name__)
    for name, method in vars(double).items():
        if not name.startswith("_"):
            overloads = re.findall(rf"{name}\((self: .*)\) ->", getattr(real, name).__doc__)
            required = [re.findall(r"(?:^|, )(\w+): (?![^,]* = )", overload) for overload in overloads]
            assert list(inspect.signature(method).parameters) in required


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_any_batch_is_padded_and_tiled_to_the_right_scores(machine, tiny_bundle, tmp_path, precision):
    built = qareid("build", "--bundle", tiny_bundle(precision, "tensorrt"), "--out", tmp_path / "b")
    assert built["engines"]["matcher"] == "matcher_plugin" and built["parity"]["engines"]["score_p95"] < 0.35
    gpu, cpu, crops = Engine.load(tmp_path / "b"), Engine.on_cpu(Bundle.open(tmp_path / "b")), render_crowd(24)
    assert gpu.describe() == {"backend": "tensorrt", "precision": precision}
    buffers, signatures = len(machine.pinned), cpu.encode(crops)
    for count in (0, 1, 17, 70):
        np.testing.assert_allclose(gpu.encode(crops[:count]).vectors, signatures.vectors[:count], atol=5e-3)
    for rows, columns in [(0, 3), (1, 1), (2, 128), (3, 129), (19, 400)]:
        queries, gallery = signatures[:rows], signatures[np.arange(columns) % 72]
        for clothes in ("any", "changed"):
            ours, theirs = (engine.match(queries, gallery, clothes) for engine in (gpu, cpu))
            np.testing.assert_allclose(ours, theirs, atol=5e-3)
    assert len(machine.pinned) == buffers


@pytest.mark.parametrize("fits", [True, False])
def test_a_gallery_stays_on_the_gpu_if_it_fits(machine, bundle, fits):
    qareid("build", "--bundle", bundle)
    engine, machine.free = Engine.load(bundle), 2**30 if fits else 1000
    gallery = engine.encode(render_crowd(4))[np.arange(500) % 12]
    first, machine.uploaded = engine.match(gallery[:1], gallery), 0
    assert np.array_equal(engine.match(gallery[:1], gallery), first)
    assert (machine.uploaded < gallery.records.nbytes / 10) == fits
    del gallery
    assert not engine.backend.resident


def frame_batches(machine):
    return [shapes["images"] for shapes in machine.launched if "stride8" in shapes]


def test_the_detector_is_checked_and_runs_on_the_gpu(machine, detecting_bundle, tmp_path):
    build = ["build", "--bundle", detecting_bundle("fp16"), "--out", tmp_path / "b"]
    machine.plugin, machine.zeros = "unbuildable", "detector"
    assert "FP16 detector disagrees" in refusal(*build)
    machine.zeros = None
    assert qareid(*build)["parity"]["detector_engine"] == qareid("verify", "--bundle", tmp_path / "b")["detector"]
    machine.launched.clear()
    for name, shape in {"wide": (270, 480), "upright": (480, 270), "strip": (30, 2000)}.items():
        save(tmp_path / f"stills/{name}.png", np.zeros((*shape, 3), np.uint8))
    options = ["--gallery", tmp_path / "gallery", "--bundle", tmp_path / "b", "--input", "frames"]
    assert qareid("run", tmp_path / "stills", *options)["skipped"] == []
    assert {shape[1:3] for shape in frame_batches(machine)} == {
        (352, 640),
        (640, 352),
        (64, 1024),
        (128, 224),
        (224, 128),
        (32, 352),
    }


def test_frames_of_several_cameras_share_a_batch_and_get_their_own_maps(machine, detecting_bundle, tmp_path):
    machine.plugin, rng = "unbuildable", np.random.default_rng(0)
    qareid("build", "--bundle", detecting_bundle("int8"), "--out", tmp_path)
    on_gpu, on_cpu = Engine.load(tmp_path).detector, Session((tmp_path / "detector.onnx").read_bytes(), for_gpu=True)
    jobs = [{"images": rng.integers(256, size=(1, height, 64, 3), dtype=np.uint8)} for height in [32, 96] + [32] * 9]
    machine.launched.clear()
    with ThreadPoolExecutor(len(jobs)) as cameras, on_gpu.batcher.turn:  # as while the GPU is busy
        results = cameras.map(on_gpu, jobs)
        while len(on_gpu.batcher.waiting) < len(jobs):
            time.sleep(0.001)
    for job, maps in zip(jobs, results, strict=True):
        for name, expected in on_cpu(job).items():
            np.testing.assert_allclose(maps[name], expected, atol=1e-4)
    assert sorted(shape[:2] for shape in frame_batches(machine)) == [(1, 96), (2, 32), (8, 32)]
    machine.faulted = True
    with pytest.raises(QaReidError, match="CUDA failed"):
        on_gpu(jobs[0])


def test_gpu_memory_is_freed_on_any_thread(machine, bundle):
    qareid("build", "--bundle", bundle)
    held = [Engine.load(bundle)]
    before = len(machine.memory)
    held.append(held[0].encode(render_crowd(1))[np.arange(200) % 3])
    held[0].match(held[1][:1], held[1])
    assert len(machine.memory) > before
    for left in (before, 0):
        (thread := Thread(target=held.pop)).start(), thread.join()
        assert len(machine.memory) == left


@pytest.mark.parametrize(
    ("zeros", "way"), [("one query", "one at a time"), ("one crop", "one at a time"), ("resident", "kept on the GPU")]
)
def test_parity_covers_every_profile_and_the_resident_gallery(machine, bundle, zeros, way):
    machine.zeros, machine.plugin = zeros, "unbuildable"
    assert f"{way}, disagrees with PyTorch" in refusal("build", "--bundle", bundle)


@pytest.mark.parametrize("fault", ["refuses", "faults"])
def test_a_plugin_that_fails_later_gives_way_too(machine, bundle, fault, caplog):
    qareid("build", "--bundle", bundle)
    engine = Engine.load(bundle)
    people = engine.encode(render_crowd(1))
    scores, machine.plugin = engine.match(people, people), fault
    if fault == "faults":
        with pytest.raises(QaReidError, match="start again"):
            engine.match(people, people)
        machine.faulted, engine = False, None
        machine.queue.clear()
    assert np.array_equal((engine or Engine.load(bundle)).match(people, people), scores)
    assert "standard-operator matcher" in caplog.text and manifest(bundle)["engines"]["matcher"] == "matcher"


@pytest.mark.parametrize(
    ("version", "driver", "capability", "cause"),
    [
        ("11.4.0", 12080, (8, 6), "install NVIDIA driver 580"),
        ("10.16.0", 11080, (8, 6), "install NVIDIA driver 535"),
        ("8.6.1", 12020, (8, 7), "older than 10.3"),
        ("11.4.0", 13000, (6, 1), "compute capability 6.1"),
    ],
)
def test_a_tensorrt_that_would_crash_is_not_used(machine, bundle, monkeypatch, version, driver, capability, cause):
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    machine.trt.__version__, machine.driver, machine.capability = version, driver, capability
    assert choose_target(None) == "cpu"
    assert cause in refusal("build", "--bundle", bundle) and cause in refusal("verify", "--bundle", bundle)


def test_a_wheel_names_the_cuda_that_it_needs():
    pytest.importorskip("tensorrt_rtx")
    assert "pip install tensorrt-rtx-cu12" in obstacle("tensorrt-rtx", "1.7.1", 12090, 86)[1]
    assert obstacle("tensorrt-rtx", "1.7.1", 13000, 86) is None
    assert "capability 9.0" in obstacle("tensorrt-rtx", "1.7.1", 13000, 90)[0]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("wrong", "disagrees with PyTorch"),
        ("unbuildable", "exit status 134"),
        ("faults", "illegal memory access"),
        ("aborts", "its check ended with exit status 134"),
    ],
)
def test_a_failing_plugin_gives_way_to_standard_operators(machine, bundle, fault, cause):
    machine.plugin = fault
    assert cause in refusal("build", "--bundle", bundle, "--require-plugin")
    assert not list(bundle.glob("*.engine"))
    engines = qareid("build", "--bundle", bundle)["engines"]
    assert engines["matcher"] == "matcher" and cause in engines["without_plugin"]


def test_old_tensorrt_builds_without_the_plugin(machine, bundle):
    machine.trt.__version__ = "10.3.0"
    assert "needs TensorRT 10.9" in qareid("build", "--bundle", bundle)["engines"]["without_plugin"]


def test_unverified_engines_are_checked_on_their_first_load(machine, bundle):
    machine.plugin = "wrong"
    qareid("build", "--bundle", bundle, "--no-verify")
    assert (manifest(bundle)["parity"]["engines"], manifest(bundle)["engines"]["matcher"]) == (
        "unverified",
        "matcher_plugin",
    )
    Engine.load(bundle)
    assert manifest(bundle)["engines"]["matcher"] == "matcher" and "misordered" in manifest(bundle)["parity"]["engines"]


@pytest.mark.parametrize("change", ["gpu", "version", "cut", "unloadable", "unbuilt"])
def test_an_unusable_engine_names_the_command_that_rebuilds_it(machine, bundle, change):
    if change != "unbuilt":
        qareid("build", "--bundle", bundle)
    if change == "gpu":
        machine.name = "Another GPU"
    elif change == "version":
        machine.trt.__version__ = "11.4.0"
    elif change == "cut":
        (bundle / "encoder.engine").write_bytes(b"half")
    elif change == "unloadable":
        (opened := Bundle.open(bundle)).add("encoder.engine", b"no engine")
        opened.save()
    with pytest.raises(FileError, match=f'qareid build --bundle "{bundle}"'):
        Engine.load(bundle)
    qareid("build", "--bundle", bundle)
    assert len(Engine.load(bundle).encode(render_crowd(1))) == 3


def test_a_failed_launch_is_an_error(machine, bundle, monkeypatch):
    qareid("build", "--bundle", bundle)
    engine = Engine.load(bundle)
    monkeypatch.setattr(fake_gpu.IExecutionContext, "execute_async_v3", lambda self, stream: False)
    with pytest.raises(QaReidError, match="could not run an engine"):
        engine.encode(render_crowd(1))


def test_without_a_gpu_nothing_falls_back(bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(QaReidError, match="takes tensorrt, pycuda and a driver"):
        Engine.load(bundle)
    assert "tensorrt is not installed" in refusal("build", "--target", "tensorrt", "--out", bundle)
