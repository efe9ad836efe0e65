import shutil

import numpy as np
import onnx.parser
import pytest
import torch
from torch.utils.data import default_convert

from qareid.runtime.errors import FileError
from qareid.runtime.evaluation.datasets import load_dataset
from qareid.runtime.inference.images import find_images, resize
from qareid.runtime.synthetic import render_person
from qareid.train.checkpoint import Checkpoint
from qareid.train.config import EDGE
from qareid.train.courses import AlbumCourse
from qareid.train.data.album_batches import AlbumBatches, lookalike_groups
from qareid.train.data.albums import NOBODY, Albums
from qareid.train.data.people import pooled_samples, split_people
from qareid.train.model.network import QaReid
from qareid.train.teaching import lessons, teachers
from qareid.train.teaching.teachers import PIXEL_CONVENTIONS, import_openvino, load_teacher

from helpers import TINY, TINY_OPTIONS, crop, qareid, refusal, save

ALBUMS = np.array([[crop(person, shot) for shot in range(4)] for person in range(12)])
# The mean colour of each patch. The clipping makes it blind to pixels that are scaled otherwise than it expects.
PATCH_COLOURS = """
<ir_version: 9, opset_import: ["" : 19]>
teacher (float[{batch}, 3, 96, 48] pixels) => (float[{batch}, 144] embedding)
<float low = {{{low}}}, float high = {{{high}}}>
{{
    clipped = Clip (pixels, low, high)
    colours = AveragePool <kernel_shape = [16, 24], strides = [16, 24]> (clipped)
    map = Concat <axis = 1> (colours, colours, colours, colours)
    embedding = Flatten (map)
}}
"""


def graph_teacher(path, batch="N", low=20.0, high=255.0):
    onnx.save(onnx.parser.parse_model(PATCH_COLOURS.format(batch=batch, low=low, high=high)), path)
    return path


@pytest.fixture
def albums(people_folder):
    config = EDGE.override([*TINY, "lessons_per_image=1"])
    people = split_people(load_dataset(people_folder).training, config)[0]
    return Albums(people, find_images(people_folder)[:20], lambda path: render_person(0, 0, 0)[1], config)


@pytest.mark.parametrize(("batch", "suffix"), [("N", ".onnx"), (5, ".onnx"), (1, ".xml")])
def test_a_graph_gives_its_embedding_and_its_last_map(tmp_path, batch, suffix):
    path = graph_teacher(tmp_path / "teacher.onnx", batch)
    if suffix == ".xml":
        openvino = import_openvino()
        openvino.save_model(openvino.Core().read_model(path), path := path.with_suffix(suffix))
    vectors, maps = load_teacher(path, ALBUMS)(ALBUMS[:7, 0])
    assert maps.shape == (7, 12, 6, 2) and np.array_equal(vectors, maps.reshape(7, -1))
    green = np.array([resize(image, 96, 48)[:16, :24, 1].clip(20).mean() for image in ALBUMS[:7, 0]])
    np.testing.assert_allclose(maps[:, 1, 0, 0], green, rtol=0.01)


def test_the_scale_of_a_teachers_pixels_is_found_out(tmp_path):
    teacher = load_teacher(graph_teacher(tmp_path / "teacher.onnx", low=-3.0, high=-0.1), ALBUMS)
    assert teacher.prepare is PIXEL_CONVENTIONS["RGB, normalised as for ImageNet"]


def test_what_cannot_teach_is_refused_with_the_cause(tmp_path):
    (tmp_path / "notes.onnx").write_text("no model")
    with pytest.raises(FileError, match="nor an ONNX or OpenVINO model"):
        load_teacher(tmp_path / "notes.onnx", ALBUMS)
    for shape, cause in (("1, 64, 32, 3", "N x 3 x H x W"), ("1, 3, 64, 32", "first output is an embedding")):
        graph = f'<ir_version: 9, opset_import: ["" : 19]> g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}'
        onnx.save(onnx.parser.parse_model(graph), tmp_path / "other.onnx")
        with pytest.raises(FileError, match=cause):
            load_teacher(tmp_path / "other.onnx", ALBUMS)


def test_labelling_resumes_and_is_done_once(albums, tmp_path, monkeypatch):
    teacher, asked, ask = graph_teacher(tmp_path / "teacher.onnx"), [], lessons.ask

    def counted(*given):
        asked.append(1)
        if len(asked) == 3:
            raise KeyboardInterrupt
        return ask(*given)

    for name, value in {"BLOCK": 8, "AXES_BLOCKS": 1, "SAVED_BLOCKS": 1}.items():
        monkeypatch.setattr(lessons, name, value)
    lessons.prepare_lessons(tmp_path / "whole", teacher, albums)
    monkeypatch.setattr(lessons, "ask", counted)
    with pytest.raises(KeyboardInterrupt):
        lessons.prepare_lessons(tmp_path / "stopped", teacher, albums)
    for _ in range(2):
        lessons.prepare_lessons(tmp_path / "stopped", teacher, albums)
    assert np.array_equal(*(lessons.open_lessons(tmp_path / name) for name in ("whole", "stopped")))
    assert len(asked) == 3 + 3  # then only the three blocks of four that were left
    other = graph_teacher(tmp_path / "other.onnx", low=0.0)
    assert len({lessons.lessons_folder(tmp_path, each, albums) for each in (teacher, other)}) == 2


def test_a_mirrored_picture_has_a_mirrored_map(albums):
    stored = np.zeros(8, lessons.lesson_type(albums.config))
    stored["images"][..., :24, :], stored["maps"][..., 0, :] = 200, 1
    batch = AlbumBatches(albums, stored, albums.config.override(["erase_rate=0"]), 0)[3]
    lit_on_the_left = batch["images"][:, 0, 0, 0] > batch["images"][:, 0, -1, 0]
    assert 0 < lit_on_the_left.sum() < 16 and np.array_equal(lit_on_the_left, batch["teacher_maps"][:, 0, 0, 0] == 1)


def test_lookalikes_are_near_and_are_other_people():
    angles = np.array([0, 3, 0.01, 3.01, 0.1, 3.1])
    vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    groups = lookalike_groups(vectors, np.array([7, NOBODY, 7, NOBODY, 8, 9]), 2)
    assert [group.tolist() for group in groups] == [[0, 4], [1, 3], [2, 5]]


def test_sets_that_number_their_people_alike_stay_apart(people_folder):
    dataset = load_dataset(people_folder)
    alone, twice = (split_people(pooled_samples([dataset] * count), EDGE) for count in (1, 2))
    assert len(twice[0]) == len(alone[0]) + 18 and twice[1] == alone[1]


def likeness(model, teacher, images):
    """How alike two models find the same pairs."""
    ours, theirs = model.engine().encode(list(images)).vectors, teacher(images)[0]
    theirs = torch.nn.functional.normalize(torch.from_numpy(theirs - theirs.mean(0))).numpy()
    pairs = np.triu_indices(len(images), 1)
    return np.corrcoef((ours @ ours.T)[pairs], (theirs @ theirs.T)[pairs])[0, 1]


def test_a_student_copies_its_teacher_and_leaves_the_other_half_alone(checkpoint, people_folder, tmp_path):
    teacher = graph_teacher(tmp_path / "teacher.onnx")
    for person, shot in np.ndindex(6, 3):
        save(tmp_path / f"site/{person}/{shot}.png", crop(40 + person, shot))
        save(tmp_path / f"loose/{person}-{shot}.png", crop(60 + 3 * person + shot))
    second = shutil.copytree(people_folder, tmp_path / "second")
    sources = ["--teacher", teacher, "--unlabelled", tmp_path / "loose", "--validate", tmp_path / "site"]
    options = ["--from", checkpoint, *TINY_OPTIONS, "--set=learns=appearance", "--set=lessons_per_image=2"]
    options.append("--set=teacher_weight=30")
    result = qareid("train", people_folder, second, *sources, *options, "--out", tmp_path / "run", "--max-steps", 120)
    assert result["validation"]["site_mAP"] > 50
    images = np.stack([crop(person, shot) for person in range(80, 100) for shot in range(2)])
    before, after = (QaReid.load(path) for path in (checkpoint, tmp_path / "run/model.safetensors"))
    taught_by = load_teacher(teacher, ALBUMS)
    # Seeds and processors move this gain around 0.2. With a teacher_weight of 0 it stays within 0.03 of nothing.
    assert likeness(after, taught_by, images) - likeness(before, taught_by, images) > 0.05
    assert np.array_equal(*(model.engine().encode(list(images)).vectors_for("changed") for model in (before, after)))


def test_a_student_loses_nothing_when_the_teachers_axes_change(checkpoint, albums, tmp_path):
    model = QaReid.load(checkpoint).eval()
    lessons.prepare_lessons(tmp_path, graph_teacher(tmp_path / "teacher.onnx"), albums)
    first = np.array(lessons.open_lessons(tmp_path))
    second = first.copy()
    for name in ("vectors", "maps"):
        second[name][..., ::2] *= -1

    def imitation_losses(stored):
        torch.manual_seed(0)
        course = AlbumCourse(albums.config, "appearance", albums, stored)
        course.begin(model, tmp_path)
        terms = course(model, default_convert(course.batches(0, True)[0]))
        return [terms[f"appearance.{name}"].item() / albums.config.teacher_weight for name in ("embedding", "map")]

    before = imitation_losses(first)
    assert before[0] < 0.7 and imitation_losses(second) == pytest.approx(before, abs=0.01)
    model.encoder.appearance.to_vector[1].weight.data *= -1
    assert imitation_losses(first)[0] > 1.1  # a run that resumes keeps the rotations that it began with


def test_a_checkpoint_teaches_the_body(checkpoint, people_folder, tmp_path):
    vectors, maps = teachers.load_teacher(checkpoint, ALBUMS)(ALBUMS[0])
    assert (vectors.shape, maps.shape) == ((4, 32), (4, 24, 6, 3))
    options = [*TINY_OPTIONS, "--set=taught=body", "--set=lessons_per_image=1", "--max-steps", 2]
    qareid("train", people_folder, "--teacher", checkpoint, "--out", tmp_path, *options)
    state = Checkpoint.read(tmp_path / "state.safetensors", "training state").tensors
    assert state["task.courses.1.to_map.weight"].shape[:2] == (lessons.MAP_CHANNELS, 48)


def test_what_a_run_cannot_use_is_refused(people_folder, tmp_path):
    train = ["train", people_folder, "--out", tmp_path / "run", *TINY_OPTIONS]
    assert "need a teacher" in refusal(*train, "--unlabelled", people_folder, "--set=passers_by=0")
    assert "cannot validate" in refusal(*train, "--validate", people_folder)
    assert "no such file" in refusal(*train, "--teacher", tmp_path / "none.onnx")
    for camera in "ab":
        save(tmp_path / f"VIPeR/cam_{camera}/000_45.bmp", crop(0))
    assert "is for testing" in refusal("train", tmp_path / "VIPeR", "--out", tmp_path / "run")
