"""Files that are overwritten, emptied, extended or renamed: what was seen and said stays, and nothing passes on."""

import pickle

import pytest
from PIL import Image

from qareid.runtime.gallery.appending import Appender
from qareid.runtime.gallery.photos import Finding
from qareid.runtime.gallery.stage import Stage
from qareid.runtime.tracking.site import Site

from footage import ffmpeg, recordings_in
from galleries import assert_sound, remarks, visits
from helpers import crop, frame, pause, save, save_clip, walk

FOOTAGE = {
    "clip": lambda folder, person: save_clip(folder / "20250602_080000.mp4", [*pause(3), *walk(person, 12)]),
    "frame": lambda folder, person: save(folder / "20250602_080000.png", frame((person, 40))),
    "crop": lambda folder, person: save(folder / "20250602_080000.png", crop(person)),
}


@pytest.fixture
def run(gallery, tmp_path, detector):
    return lambda **options: gallery.run(tmp_path / "in", detector=detector, **options)


@pytest.fixture(params=FOOTAGE)
def film(request, tmp_path):
    return lambda person, camera="door": FOOTAGE[request.param](tmp_path / "in" / camera, person)


def test_someone_else_in_the_same_place_inherits_nothing(gallery, run, film):
    film(0), run(), gallery.name("P1", "Ada")
    before = gallery.sightings()
    film(1), run()
    assert gallery.sightings("Ada") == before and [each["person"] for each in gallery.people()] == ["Ada", "P2"]
    film(0), run()
    assert gallery.sightings("Ada") == before and len(gallery.people()) == 2


def test_erasure_blocks_the_contents_and_not_the_path(gallery, run, film):
    film(0), run(), gallery.forget("P1")
    film(1)
    assert run()["people"] == 1
    film(0), film(0, "yard")
    assert run(again=True)["people"] == 1 and len(visits(gallery)) == 1


def test_an_emptied_file_keeps_its_sightings_and_is_listed(gallery, run, film):
    whole = (path := film(0)).read_bytes()
    run(), gallery.name("P1", "Ada")
    before = gallery.sightings()
    path.write_bytes(b"")
    assert list(remarks(run())) == [path.name] and gallery.sightings() == before
    path.write_bytes(whole)
    assert run()["skipped"] == [] and gallery.sightings() == before


@pytest.mark.parametrize("said", ["name", "forget"])
def test_a_change_that_leaves_the_picture_changes_nothing(gallery, run, film, said):
    path = film(0)
    run(), gallery.name("P1", "Ada") if said == "name" else gallery.forget("P1")
    before = gallery.sightings()
    path.write_bytes(path.read_bytes() + b"\0")
    assert run()["read"] == 1 and gallery.sightings() == before
    if path.suffix == ".png":
        with Image.open(path) as image:
            image.copy().save(path, dpi=(300, 300))
    else:
        ffmpeg("-i", path, "-c", "copy", "-metadata", "title=x", path.with_name("x.mp4")).replace(path)
    assert run()["read"] == 1 and gallery.sightings() == before


def test_a_renamed_file_takes_its_new_camera_and_time(gallery, run, film, tmp_path):
    path = film(0)
    run(), gallery.name("P1", "Ada"), gallery.search(crop(0))
    before = gallery.sightings()
    (tmp_path / "in/yard").mkdir()
    moved = path.rename(tmp_path / f"in/yard/20250603_090000{path.suffix}")
    run()
    changes = {"source": str(moved), "camera": "yard"}
    assert gallery.sightings() == [each | changes | {"time": each["time"].replace("02T08", "03T09")} for each in before]
    assert gallery.search(crop(0), cameras="yard")[0]["matches"] and visits(gallery)[0][0] == "yard"
    moved.rename(path), run()
    assert gallery.sightings() == before


def test_a_rotated_file_keeps_its_person_and_its_successor_is_new(gallery, run, film):
    path = film(0)
    run(), gallery.name("P1", "Ada")
    count, rotated = len(gallery.sightings()), path.rename(path.with_stem("20250602_090000"))
    film(1), run()
    assert [each["source"] for each in gallery.sightings("Ada")] == [str(rotated)] * count
    assert {each["source"] for each in gallery.sightings("P2")} == {str(path)}


@pytest.mark.parametrize("renamed", [False, True])
def test_a_cut_clip_is_named_and_keeps_its_people_when_it_grows(gallery, run, tmp_path, renamed):
    clip = save_clip(tmp_path / "in/a.avi", [*walk(0), *pause(), *walk(1, 30), *pause(), *walk(2)])
    whole = clip.read_bytes()
    clip.write_bytes(whole[: len(whole) // 2])  # while the second person walks
    result = run()
    assert result["visits"] == 2 and "cut" in result["skipped"][0]["reason"]
    gallery.name("P1", "Ada"), gallery.forget("P2")
    before = [each["sighting"] for each in gallery.sightings()]
    clip.write_bytes(whole)
    clip.rename(clip.with_stem("b" if renamed else "a"))
    result = run()
    assert (result["visits"], result["skipped"]) == (2, [])
    assert [each["sighting"] for each in gallery.sightings("Ada")] == before
    assert not any(4 < each["offset"] < 10 for each in gallery.sightings())
    assert run(again=True)["visits"] == 2


def test_a_clip_that_is_cut_short_doubles_nobody_and_brings_nobody_back(gallery, run, tmp_path):
    clip = save_clip(tmp_path / "in/door/a.avi", [*walk(0), *pause(), *walk(1), *pause(), *walk(2)])
    run(), gallery.forget("P2")
    before, whole = gallery.sightings(), clip.read_bytes()
    clip.write_bytes(whole[: len(whole) * 7 // 10])
    assert "cut shorter" in remarks(run())["a.avi"] and gallery.sightings() == before
    clip.with_name("copy.avi").write_bytes(clip.read_bytes()), clip.write_bytes(whole)
    assert list(remarks(run())) == ["copy.avi"]
    assert {each["offset"] < 2 for each in gallery.sightings() if "copy" in each["source"]} == {True}


def test_readings_can_be_pickled_and_appended_twice(gallery, engine, tmp_path, detector):
    save_clip(tmp_path / "in/a.mp4", [*walk(0), *pause(), *walk(1)]), save(tmp_path / "in/b.png", crop(2))
    batches = Stage(engine, Finding(detector=detector), Site()).read(recordings_in(tmp_path / "in"))
    readings = pickle.loads(pickle.dumps([reading for batch in batches for reading in batch]))
    sizes = []
    for _ in range(2):
        with gallery.store.writing():
            Appender(gallery.store).append(readings)
        sizes.append([gallery.store.size_of(table) for table in ("tracklets", "recordings", "pieces", "sightings")])
    assert sizes[0] == sizes[1] and sizes[0][:2] == [3, 2]
    assert gallery.run(tmp_path / "in", detector=detector)["read"] == 0
    assert_sound(gallery)
