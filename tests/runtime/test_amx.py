import numpy as np

from qareid.runtime.inference.backends import cpu
from qareid.runtime.inference.backends.amx import with_shifted_weights
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.images import resize

from helpers import crop


def test_shifting_the_weights_changes_no_signature(monkeypatch, engine):
    monkeypatch.setattr(cpu, "HAS_AMX", False)
    stored = Bundle.open().read("encoder.onnx")
    shifted = with_shifted_weights(stored)
    assert shifted != stored
    images = {"images": np.stack([resize(crop(each), engine.shapes.height, engine.shapes.width) for each in range(4)])}
    plain, moved = (cpu.Session(graph)(images) for graph in (stored, shifted))
    for name, values in plain.items():
        np.testing.assert_array_equal(moved[name], values)
