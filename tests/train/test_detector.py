import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from qareid.runtime import Engine
from qareid.runtime.errors import FileError
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.detector_parity import check_detector
from qareid.runtime.inference.parity import ParityError
from qareid.runtime.tracking.boxes import overlaps
from qareid.runtime.tracking.detector import Detector
from qareid.train.detection.boxes import PERSON, UNSURE
from qareid.train.detection.losses import detection_losses
from qareid.train.detection.network import BACKBONE, PersonDetector, abreast, decode
from qareid.train.detection.scenes import Picture, labelled_scenes, load_scene, read_cut_out, read_labels, write_labels
from qareid.train.detection.staging import mosaic, view_of, with_person
from qareid.train.detection.task import average_precision
from qareid.train.detection.teachers import agreed, model_labelled

from helpers import frame, qareid, refusal, save

QUICK = [
    f"--set={each}" for each in ("pretrained=false", "height=96", "width=96", "batch_size=9", "learning_rate=0.005")
]


def scene(seed, shape=(120, 160)):
    """A white figure on a dark ground, and its box."""
    rng, image = np.random.default_rng(seed), np.full((*shape, 3), 30, np.uint8)
    height = int(rng.uniform(0.25, 0.6) * shape[0])
    left, top = rng.integers(shape[1] - height // 2), rng.integers(shape[0] - height)
    image[top : top + height, left : left + height // 2] = 255
    return image, np.array([[left, top, left + height // 2, top + height, 1]])


def white_box(image):
    rows, columns = np.nonzero(image[..., 0] > 140)
    return np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]) if len(rows) > 150 else None


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    (folder / "labels").mkdir()
    for seed in range(20):
        image, boxes = scene(seed)
        save(folder / "images" / f"{seed}.png", image)
        write_labels(folder / "labels" / f"{seed}.txt", boxes, image.shape)
    return folder


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("detector")
    return qareid("train-detector", dataset, "--out", out, "--max-steps", 80, "--set=validate_every=99", *QUICK)


def test_pixels_abreast_change_nothing():
    backbone, images = timm.create_model(BACKBONE).eval(), torch.rand(2, 16, 24, 3)
    wide = abreast(backbone.conv_stem, backbone.bn1, 4).eval()(images.reshape(2, 16, 6, 12).permute(0, 3, 1, 2))
    plain = backbone.bn1(backbone.conv_stem(images.permute(0, 3, 1, 2)))
    torch.testing.assert_close(wide.permute(0, 2, 3, 1).flatten(2), plain.permute(0, 2, 3, 1).flatten(2))


def test_boxes_follow_their_people_through_views_and_mosaics(dataset):
    rng = np.random.default_rng(0)
    views = [view_of(rng, load_scene(each), 192) for each in labelled_scenes(dataset)]
    shown = [overlaps(found, boxes)[0] for image, boxes in views if (found := white_box(image)) is not None]
    assert len(shown) > 10 and np.median(shown) > 0.95
    image, boxes = mosaic(views[:4])
    assert (boxes[:, 4] == PERSON).sum() > 1
    for left, top, right, bottom, _ in boxes[boxes[:, 4] == PERSON].astype(int):
        assert image[top:bottom, left:right].mean() > 220


def test_pasted_people_get_boxes(tmp_path):
    person = np.zeros((60, 40, 4), np.uint8)
    person[5:55, 10:30] = 255
    Image.fromarray(person).save(tmp_path / "person.png")
    rng, cut_out = np.random.default_rng(0), read_cut_out(tmp_path / "person.png")
    for _ in range(20):
        image, boxes = with_person(rng, Picture(np.full((192, 192, 3), 40, np.uint8), np.empty((0, 5))), cut_out)
        [[left, top, right, bottom, _]] = boxes.round().astype(int)
        assert (image[top:bottom, left:right] > 50).all() and (image > 50).sum() == 3 * (right - left) * (bottom - top)


def test_an_unsure_box_is_not_taught_as_background():
    middles = torch.tensor([[10.0 + 40 * cell, 20] for cell in range(12)])
    found, logits = torch.cat([middles - 10, middles + 10], 1)[None], torch.zeros(1, 12, requires_grad=True)
    labels = torch.tensor([[[0, 10, 20, 30, PERSON], [40, 10, 60, 30, UNSURE]]]).float()
    detection_losses(middles, found, logits, labels)["score"].backward()
    assert logits.grad[0, :3].sign().tolist() == [-1, 0, 1]


def test_average_precision_counts_repeats_and_passes_over_unsure_boxes():
    labels = np.array([[0, 0, 10, 20, PERSON], [50, 0, 60, 20, PERSON], [100, 0, 110, 20, UNSURE]])
    found = np.array([[100, 0, 110, 20, 0.9], [0, 0, 10, 20, 0.8], [0, 0, 10, 21, 0.7], [50, 0, 60, 20, 0.6]])
    assert average_precision([found], [labels]) == pytest.approx((1 + 2 / 3) / 2)


def test_a_person_takes_one_certain_teacher_or_two_that_agree():
    first = np.array([[0, 0, 10, 20, 1], [50, 0, 60, 20, 0.5], [100, 0, 110, 20, 0.5]])
    labels = agreed([first, np.array([[52, 0, 62, 20, 0.5]])])
    assert labels.tolist() == [[0, 0, 10, 20, 1], [51, 0, 61, 20, 1], [100, 0, 110, 20, 0]]


def test_a_teacher_labels_pictures(tmp_path, detector):
    save(tmp_path / "frames" / "a.png", image := frame((0, 100)))
    [[labelled]] = model_labelled([tmp_path / "frames"], [detector], tmp_path / "labels")
    np.testing.assert_allclose(
        labelled.boxes[:, :4] * (image.shape[1::-1] * 2), Detector(detector)(image)[:, :4], atol=0.1
    )


def test_labels_are_read_as_tools_write_them(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(
        b"\xef\xbb\xbf1 .5 .5 .2 .4\r\n\r\n0 .5 .5 1 1\n1 .1 .1 .3 .1 .2 .6\n1 .5 .5 1 1 0.3"
    )
    np.testing.assert_allclose(
        read_labels(path, 1), [[0.4, 0.3, 0.6, 0.7, 1], [0.1, 0.1, 0.3, 0.6, 1], [0, 0, 1, 1, 0]]
    )
    for line in ("0 320 240 50 100", "person .5 .5 .2 .4", "0 .5 .5", "0 nan .5 .2 .4"):
        path.write_text(line)
        with pytest.raises(FileError, match="line 1 is not"):
            read_labels(path)


def test_pictures_without_labels_are_not_taken_for_empty(dataset, tmp_path):
    shutil.copytree(dataset / "images", tmp_path / "frames")
    assert "no YOLO label files" in refusal("train-detector", tmp_path / "frames", "--out", tmp_path / "out")
    assert "no labelled person" in refusal("train-detector", dataset, "--person-class", 3, "--out", tmp_path / "out")


def test_a_trained_detector_finds_what_it_was_shown(trained):
    images, boxes = zip(*(scene(seed, (96, 128)) for seed in range(100, 110)), strict=True)
    with torch.no_grad():
        _, found, logits = decode(PersonDetector.load(Path(trained["checkpoint"]))(torch.tensor(np.stack(images))))
    best = found[range(10), logits.argmax(1)].numpy()
    assert np.median(overlaps(best, np.concatenate(boxes))[0].diagonal()) > 0.5


def test_a_bundle_carries_its_detector(trained, tmp_path):
    options = ["--target", "cpu", "--precision", "fp32", "--out", tmp_path / "bundle"]
    built = qareid("build", "--detector", trained["checkpoint"], *options)
    assert built["parity"]["detector"]["maps"] < 1e-3
    assert Detector.of(Engine.load(tmp_path / "bundle")).path == tmp_path / "bundle" / "detector.onnx"
    with pytest.raises(ParityError, match="detector disagrees"):
        check_detector(Bundle.open(tmp_path / "bundle"), Detector(trained["graph"]).graph.run)  # INT8, by FP32's limits
