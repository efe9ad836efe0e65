import numpy as np
import pytest
from PIL import Image

from qareid.runtime.sources.stills import looks_like_crop

from footage import files_in, read


def decisions(folder, shapes, name="{}.png", is_one_scene=False):
    for number, shape in enumerate(shapes):
        scene = np.random.default_rng(0 if is_one_scene else number).integers(0, 255, (6, 6, 3), np.uint8)
        scene[2:5, number % 6] = 0  # someone passes
        Image.fromarray(scene).resize(shape[::-1]).save(folder / name.format(number))
    return [frame.is_crop for file in files_in(folder) for frame in file.frames()]


@pytest.mark.parametrize("size", [(128, 64), (300, 170), (1400, 500), (1, 1), (90, 110)])
def test_crops_are_told_from_frames(size):
    assert looks_like_crop(np.empty(size, bool))


@pytest.mark.parametrize("size", [(1080, 1920), (240, 320), (1920, 1080), (480, 270), (4032, 3024), (640, 640)])
def test_frames_are_never_taken_for_crops(size):
    assert not looks_like_crop(np.empty(size, bool))


@pytest.mark.parametrize("shape", [(512, 384), (277, 208), (175, 131), (175, 98), (90, 120)])
@pytest.mark.parametrize(("name", "count"), [("bell-174885000{}.1-ab.jpg", 1), ("{}.png", 4)])
def test_a_cameras_small_snapshots_are_frames(tmp_path, shape, name, count):
    assert decisions(tmp_path, [shape] * count, name, is_one_scene=True) == [False] * count


def test_crops_that_were_resized_to_a_cameras_shape_are_crops(tmp_path):
    assert decisions(tmp_path, [(256, 192)] * 4) == [True] * 4


def test_wide_crops_among_crops_are_crops_and_frames_are_not(tmp_path):
    shapes = [(300, 110), (210, 90), (420, 150), (120, 50), (190, 230), (610, 380), (270, 480)]
    assert decisions(tmp_path, shapes) == [True] * 6 + [False]


def test_an_upright_photo_among_photos_is_a_frame(tmp_path):
    assert decisions(tmp_path, [(400, 520), (350, 610), (414, 323)]) == [False] * 3


def test_the_user_has_the_last_word(tmp_path):
    Image.new("RGB", (64, 128)).save(tmp_path / "a.png")
    assert [read(tmp_path, input=kind)[1][0].is_crop for kind in ("auto", "frames")] == [True, False]


def test_further_pictures_in_a_still_are_noticed(tmp_path):
    Image.new("RGB", (64, 128)).save(tmp_path / "a.tif", append_images=[Image.new("RGB", (64, 128))])
    assert "only the first" in read(tmp_path)[0].notices[0]
