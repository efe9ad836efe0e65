import hashlib
import urllib.request
from io import BytesIO

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from qareid.runtime.tracking import detector as detectors
from qareid.runtime.tracking.detector import Detector

from helpers import crop, frame, qareid, refusal, save

PICTURE = np.zeros((320, 640, 3), np.uint8)


def constant_detector(path, output):
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 320, 320])
    result = helper.make_tensor_value_info("result", onnx.TensorProto.FLOAT, [1, *output.shape])
    node = helper.make_node("Constant", [], ["result"], value=numpy_helper.from_array(np.float32(output[None])))
    graph = helper.make_graph([node], "constant", [image], [result])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9), path)
    return Detector(path)


def yolo_rows(width, *rows):
    output = np.zeros((2000 if width > 6 else 300, width))
    for number, row in enumerate(rows):
        output[number, : len(row)] = row
    return output


@pytest.mark.parametrize(
    "output",
    [
        yolo_rows(84, [50, 60, 20, 80, 0.9], [51, 60, 20, 80, 0.8], [200, 60, 20, 80, 0.5, 0.9]).T,
        yolo_rows(85, [50, 60, 20, 80, 1, 0.9], [51, 60, 20, 80, 1, 0.8], [200, 60, 20, 80, 1, 0.5, 0.9]),
        yolo_rows(6, [40, 20, 60, 100, 0.9, 0], [190, 20, 210, 100, 0.9, 2]),
    ],
    ids=["v8", "v5", "with its NMS"],
)
def test_yolo_outputs_give_people_in_the_frames_pixels(tmp_path, output):
    np.testing.assert_allclose(constant_detector(tmp_path / "d.onnx", output)(PICTURE), [[80, 40, 120, 200, 0.9]])


def fastestdet(tmp_path, row, column, size):
    grid = np.zeros((85, 22, 22))
    grid[:6, row, column] = [1, 0, 0, *np.log(np.divide(size, np.subtract(1, size))), 1]
    grid[[0, 7], 3, 3] = 1  # a car
    return constant_detector(tmp_path / "d.onnx", grid)


def test_fastestdet_output_gives_people(tmp_path):
    np.testing.assert_allclose(fastestdet(tmp_path, 11, 11, [0.1, 0.5])(PICTURE), [[288, 80, 352, 240, 1]])


def test_large_frames_are_tiled_and_boxes_cut_by_a_tile_are_dropped(tmp_path):
    large = np.zeros((1080, 1920, 3), np.uint8)
    assert (
        len(fastestdet(tmp_path, 11, 11, [0.05, 0.1])(large)) == 1 + 3 * 5 - 1
    )  # the middle tile's is the whole frame's
    assert len(fastestdet(tmp_path, 11, 0, [0.05, 0.1])(large)) <= 1 + 3


def test_the_default_detector_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    requests = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(urllib.request, "urlopen", lambda url, timeout: requests.append(url) or BytesIO(b"weights"))
    with pytest.raises(detectors.DetectorMissingError, match="wrong checksum"):
        detectors.default_detector()
    monkeypatch.setattr(detectors, "FASTESTDET_SHA256", hashlib.sha256(b"weights").hexdigest())
    assert detectors.default_detector().read_bytes() == detectors.default_detector().read_bytes() == b"weights"
    assert len(requests) == 2


def test_offline_frames_wait_for_the_detector(tmp_path, monkeypatch, detector):
    def offline(url, timeout):
        raise OSError("no route")

    monkeypatch.setattr(urllib.request, "urlopen", offline)
    run = ["run", save(tmp_path / "in/frame.jpg", frame((0, 40))).parent, "--gallery", tmp_path / "g"]
    assert "qareid/FastestDet.onnx, or pass --detector" in refusal(*run)
    save(tmp_path / "in/crop.jpg", crop(1))
    result = qareid(*run)
    assert (result["sightings"], len(result["skipped"])) == (1, 1)
    assert qareid(*run, "--detector", detector)["sightings"] == 2
    assert "crop.jpg: cannot be loaded as an ONNX detector" in refusal(*run, "--detector", tmp_path / "in/crop.jpg")
