"""Graphs with each family's inputs and outputs, laid out as its makers' export code lays them out."""

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from qareid.runtime import FileError
from qareid.runtime.inference.backends.frames import LONGEST_SIDE
from qareid.runtime.tracking.detector import Detector
from qareid.runtime.tracking.families import OWN_PRIOR, OWN_STRIDES
from qareid.runtime.tracking.graph import OwnGraph
from qareid.runtime.tracking.regions import look_near
from qareid.runtime.tracking.stills import people_in

from helpers import BACKDROP, crop, frame, refusal, save

PICTURE = np.full((400, 640, 3), (255, 0, 51), np.uint8)
PERSON = [80, 40, 120, 200, 0.9]
# That box on a 320 x 320 input: letterboxed, as a centre and as corners; and in shares of a stretched one
CENTRED, CORNERS, SHARES = [50, 60, 20, 80], [40, 20, 60, 100], [100 / 640, 0.3, 40 / 640, 0.4]
ELSEWHERE, CELLS, LOGIT = [200, 60, 220, 140], 2100, np.log(9)
PLAIN, NORMALISED, RAW_BGR = [1, 0, 0.2], [2.249, -2.036, -0.916], [51, 0, 255]
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


def constant_detector(tmp_path, outputs, shape=(1, 3, 320, 320), others=(), metadata=None):
    outputs = outputs if isinstance(outputs, dict) else {"output": outputs}
    inputs = [helper.make_tensor_value_info("image", FLOAT, shape)]
    inputs += [helper.make_tensor_value_info(name, INT64, sides) for name, sides in others]
    arrays = {name: numpy_helper.from_array(np.float32(output)) for name, output in outputs.items()}
    nodes = [helper.make_node("Constant", [], [name], value=array) for name, array in arrays.items()]
    results = [helper.make_tensor_value_info(name, FLOAT, array.dims) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "constant", inputs, results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, tmp_path / "detector.onnx")
    return Detector(tmp_path / "detector.onnx")


def table(rows, columns, *filled, rest=0):
    output = np.full((1, rows, columns), rest, float)
    for number, row in enumerate(filled):
        output[0, number, : len(row)] = row
    return output


def v8(values, *filled):
    return table(CELLS, values, *filled).transpose(0, 2, 1)


def raw_yolox():
    output = table(CELLS, 85)
    output[0, 1600 + 3 * 20 + 3, :6] = [2 / 16, 12 / 16, np.log(20 / 16), np.log(80 / 16), 1, 0.9]  # at stride 16
    return output


V8 = v8(84, [*CENTRED, 0.9], [51, 60, 20, 80, 0.8], [*ELSEWHERE, 0.5, 0.9])
V6 = table(CELLS, 85, [*CENTRED, 1, 0.9])
V6[..., 4] = 1
MASKS, BOXES = np.zeros((1, 32, 80, 80)), table(100, 4, SHARES)
FAMILIES = {
    "v8": (V8, PLAIN, {}),
    "v8, any size": (table(8400, 84, [100, 120, 40, 160, 0.9]).mT, PLAIN, {"shape": ("n", 3, "h", "w")}),
    "v8, a batch of 8": (V8.repeat(8, 0), PLAIN, {"shape": (8, 3, 320, 320)}),
    "v8, own classes": (v8(6, [*CENTRED, 0, 0.9]), PLAIN, {"metadata": {"names": "{0: 'hat', 1: 'Person'}"}}),
    "pose": (v8(56, [*CENTRED, 0.9, 55, 30, 0.99]), PLAIN, {}),
    "seg": ({"output0": v8(116, [*CENTRED, 0.9, *[0] * 79, 2.5]), "output1": MASKS}, PLAIN, {}),
    "v5": (table(3 * CELLS, 85, [*CENTRED, 1, 0.9], [*ELSEWHERE, 1, 0.5, 0.9]), PLAIN, {}),
    "v5, one class": (table(3 * CELLS, 6, [*CENTRED, 1, 0.9]), PLAIN, {}),
    "v6": (V6, PLAIN, {}),
    "with NMS": (table(300, 6, [*CORNERS, 0.9, 0], [*ELSEWHERE, 0.9, 2]), PLAIN, {}),
    "with NMS, 3 rows": (table(3, 6, [*CORNERS, 0.9, 0]), PLAIN, {}),
    "pose with NMS": (table(300, 57, [*CORNERS, 0.9, 0, 55, 30]), PLAIN, {}),
    "seg with NMS": ({"output0": table(300, 38, [*CORNERS, 0.9, 0, 2.5]), "output1": MASKS}, PLAIN, {}),
    "v7 with NMS": ([[0, *CORNERS, 0, 0.9], [0, *ELSEWHERE, 2, 0.9], [1, *ELSEWHERE, 0, 0.9]], PLAIN, {}),
    "YOLOX": (raw_yolox(), RAW_BGR, {}),
    "YOLOX, decoded": (table(CELLS, 85, [*CENTRED, 1, 0.9]), RAW_BGR, {}),
    "Ultralytics' RT-DETR": (table(300, 6, [*SHARES, 0.9, 0]), PLAIN, {}),
    "Ultralytics' older RT-DETR": (table(300, 84, [*SHARES, 0.9]), PLAIN, {}),
    "RT-DETR": (
        {"labels": [[0, 2]], "boxes": [[[40, 32, 60, 160], ELSEWHERE]], "scores": [[0.9, 0.9]]},
        PLAIN,
        {"others": [("orig_target_sizes", (1, 2))]},
    ),
    "Hugging Face's RT-DETR": ({"logits": table(100, 80, [LOGIT], rest=-30), "pred_boxes": BOXES}, PLAIN, {}),
    "Hugging Face's DETR": (
        {"logits": table(100, 92, [0, LOGIT], rest=-30), "pred_boxes": BOXES},
        NORMALISED,
        {"shape": ("n", 3, "h", "w"), "others": [("pixel_mask", ("n", "h", "w"))]},
    ),
    "RF-DETR": ({"dets": BOXES, "labels": table(100, 91, [-30, LOGIT], rest=-30)}, NORMALISED, {}),
    "our DETR": ({"person": table(1, 100, [0.9])[0], "pred_boxes": BOXES}, PLAIN, {"shape": (1, 3, "h", "w")}),
}


@pytest.mark.parametrize(("outputs", "pixel", "options"), FAMILIES.values(), ids=FAMILIES)
def test_each_family_is_fed_and_read_as_its_makers_do(tmp_path, outputs, pixel, options):
    detector, fed = constant_detector(tmp_path, outputs, **options), []
    run = detector.graph.run
    detector.graph.run = lambda planes: fed.append(planes) or run(planes)
    np.testing.assert_allclose(detector(PICTURE), [PERSON], rtol=1e-5)
    np.testing.assert_allclose(fed[0][:, 0, 0], pixel, atol=1e-3)


def test_no_rows_from_nms_are_nobody(tmp_path):
    assert constant_detector(tmp_path, np.zeros((0, 7)))(PICTURE).shape == (0, 5)


@pytest.mark.parametrize(
    ("outputs", "options", "cause"),
    [
        (np.zeros((1, 1000)), {}, "no known family. It takes image 1 x 3 x 320 x 320, and gives output 1 x 1000"),
        (np.zeros((1, 17, 30)), {}, "no known family"),
        (np.zeros((1, 3, 40, 40, 85)), {}, "no known family"),  # v7 without --grid
        ({"boxes": np.zeros((1, CELLS, 4)), "scores": np.zeros((1, CELLS, 80))}, {}, "no known family"),
        ({"logits": np.zeros((1, 100, 5)), "pred_boxes": BOXES}, {}, "no known family"),
        (v8(84, [*CENTRED, 4.0]), {}, "scores are not between 0 and 1"),
        (v8(84, [*SHARES, 0.9]), {}, "boxes are not in pixels"),
        (v8(6), {"metadata": {"names": "{0: 'car', 1: 'bus'}"}}, r"classes \(car, bus\) is named person"),
        (v8(20), {"metadata": {"task": "obb"}}, "its task is obb"),
        (V8, {"shape": (1, 320, 320, 3)}, "not N x 3 x H x W"),
        (V8, {"others": [("scale_factor", (1, 2))]}, "scale_factor is unknown"),
    ],
)
def test_a_graph_that_is_not_understood_is_refused_with_its_shapes(tmp_path, outputs, options, cause):
    with pytest.raises(FileError, match=cause) as refused:
        constant_detector(tmp_path, outputs, **options)
    assert " x 320" in refused.value.reason


def fastestdet(tmp_path, row, column, size):
    grid = np.zeros((1, 85, 22, 22))
    grid[0, :6, row, column] = [1, 0, 0, *np.log(np.divide(size, np.subtract(1, size))), 1]
    grid[0, [0, 7], 3, 3] = 1  # a car
    return constant_detector(tmp_path, grid, (1, 3, 352, 352))


def test_fastestdet_output_gives_people(tmp_path):
    np.testing.assert_allclose(fastestdet(tmp_path, 11, 11, [0.1, 0.5])(PICTURE), [[288, 100, 352, 300, 1]])


def test_fastestdet_sees_an_upright_frame_unstretched(tmp_path):
    upright = np.zeros((400, 300, 3), np.uint8)
    np.testing.assert_allclose(fastestdet(tmp_path, 11, 11, [0.1, 0.5])(upright), [[180, 100, 220, 300, 1]])


def test_large_frames_are_tiled_where_something_moved(tmp_path):
    large, detector = np.zeros((1080, 1920, 3), np.uint8), fastestdet(tmp_path, 11, 11, [0.05, 0.1])
    assert len(detector(large)) == 3 * 5
    assert detector(large, np.array([[0, 0, 20, 20]]))[:, :4].tolist() == [[912, 486, 1008, 594], [257, 243, 283, 297]]
    assert len(fastestdet(tmp_path, 11, 0, [0.05, 0.1])(large)) == 3  # the other tiles' edges cut theirs


def test_a_panorama_is_seen_in_parts(detector):
    panorama = np.full((270, 2400, 3), BACKDROP, np.uint8)
    for left in (0, 1000, 1900):
        panorama[:, left : left + 480] = frame((0, 100))
    [alone] = Detector(detector)(frame((0, 100)))
    found = sorted(box for box, _ in people_in(panorama, Detector(detector)))
    np.testing.assert_allclose(found, [alone[:4] + np.array([left, 0, left, 0]) for left in (0, 1000, 1900)], atol=3)
    assert not len(Detector(detector)(np.zeros((2, 100_000, 3), np.uint8)))


def test_the_embedded_detector_finds_nobody_in_blank_frames():
    noise = np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8)
    for image in (noise, np.zeros_like(noise), np.full_like(noise, 255)):
        assert not people_in(image, Detector())


def test_a_file_that_is_no_detector_is_refused(tmp_path):
    run = ["run", save(tmp_path / "in/crop.jpg", crop(1)).parent, "--gallery", tmp_path / "g"]
    assert "crop.jpg: cannot be loaded as an ONNX detector" in refusal(*run, "--detector", tmp_path / "in/crop.jpg")


@given(st.lists(st.tuples(st.integers(0, 600), st.integers(0, 340)), max_size=9))
@settings(derandomize=True, max_examples=60, deadline=None)
def test_regions_are_seen_in_one_call_and_their_boxes_come_back_to_their_places(corners):
    class WhitePatches(OwnGraph):
        calls = 0

        def boxes_in(self, image, zoom=1):
            self.calls += 1
            patches = cv2.connectedComponentsWithStats(image[..., 0] // 128)[2][1:]
            return np.column_stack([patches[:, :2], patches[:, :2] + patches[:, 2:4], np.ones(len(patches))])

    graph, frame = WhitePatches(None), np.zeros((352, 640, 3), np.uint8)
    for number, (left, top) in enumerate(corners):
        frame[20:-20, 20:-20][top : top + 30 + 9 * number, left : left + 14] = 255
    patches = WhitePatches(None).boxes_in(frame)
    found = look_near(graph, frame, patches[:, :4], 1)
    assert sorted((found * (640, 352, 640, 352, 1)).round().tolist()) == sorted(patches.tolist())
    assert graph.calls == min(1, len(patches))


@pytest.mark.parametrize("regions", [None, np.array([[230.0, 0, 410, 352]])], ids=["whole", "regions"])
def test_someone_too_tall_for_the_network_is_found_from_afar(regions):
    def sees_only_short_people(inputs):
        maps = {name: np.full((1, 5, 48, 80), -20, np.float32) for name in OWN_STRIDES}
        left, top, width, height = cv2.boundingRect(inputs["images"][0, ..., 0] // 128)
        if height < 256:
            middle, sides = np.array([left + width / 2, top + height / 2]), np.array([width, height])
            maps["stride8"][0, :, 0, 0] = [*(middle / 8 - 0.5), *np.log(sides / 8 / OWN_PRIOR), 3]
        return maps

    frame = np.zeros((352, 640, 3), np.uint8)
    frame[15:339, 270:372] = 255
    [box] = Detector(run=sees_only_short_people)(frame, regions)
    np.testing.assert_allclose(box[:4], [270, 15, 372, 339], atol=3)


def test_many_small_regions_stay_within_what_a_gpus_engine_takes():
    def run(inputs):
        assert max(inputs["images"].shape) <= LONGEST_SIDE
        return {name: np.full((1, 5, 1, 1), -20, np.float32) for name in OWN_STRIDES}

    specks = np.array([(x, y, x + 4, y + 4) for x in range(20, 620, 50) for y in range(20, 340, 50)], float)
    assert not len(Detector(run=run)(np.zeros((352, 640, 3), np.uint8), specks))
