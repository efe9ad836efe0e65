import csv
import os
import shutil
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

from qareid.runtime import Engine, FileError, Gallery, QaReidError
from qareid.runtime.store import signatures, vectors
from qareid.runtime.synthetic import render_camera_folder

from helpers import call, crop, frame, pause, qareid, refusal, save, save_clip, walk


def people_by_file(gallery):
    return {Path(each["source"]).name: each["person"] for each in gallery.sightings()}


def test_the_demo_keeps_strangers_apart_and_follows_a_change_of_clothes(tmp_path):
    result = qareid("demo", "--out", tmp_path)
    truth = {str(path): person for path, person in render_camera_folder(tmp_path / "cameras").items()}
    rows = list(csv.DictReader((tmp_path / "gallery/sightings.csv").open()))
    assert result["sightings"] == len(rows) == 72 and result["engine"] == {
        "backend": "onnxruntime",
        "precision": "int8",
    }
    assert len({(row["person"], truth[row["source"]]) for row in rows}) == result["people"] < 12
    assert list(result["latency_ms"]) == ["decode", "encode", "store", "group"]
    assert rows[0] | {"source": ""} == {
        **{"source": "", "camera": "entrance", "time": "2025-06-02T08:00:00", "person": rows[0]["person_id"]},
        **{"left": "0", "top": "0", "right": "64", "bottom": "128", "offset": ""},
        **{key: rows[0][key] for key in ("person_id", "visit", "sighting")},
    }
    assert "72 sightings" in call("demo", "--out", tmp_path)[1]


def test_a_second_run_reads_only_what_changed_and_keeps_identifiers(gallery, cameras):
    gallery.run(cameras)
    before, [touched, replaced, *_] = people_by_file(gallery), sorted(cameras.glob("lobby/*"))
    assert gallery.run(cameras)["read"] == 0
    touched.touch()
    save(replaced, crop(2, shot=50))
    save(cameras / "lobby/new.jpg", crop(0, shot=51))
    result, after = gallery.run(cameras), people_by_file(gallery)
    assert (result["read"], result["sightings"]) == (3, 37)
    assert after.pop("new.jpg") == before["20250602_080000.jpg"] != after.pop(replaced.name)
    assert after.items() <= before.items()


def test_reports_are_rewritten_only_when_they_are_out_of_date(gallery, cameras):
    def rewritten():
        before = table.stat().st_mtime_ns
        gallery.run(cameras)
        return table.stat().st_mtime_ns != before

    table = Path(gallery.run(cameras)["report"]).with_name("sightings.csv")
    assert not rewritten()
    table.with_name("report.html").unlink()
    assert rewritten()
    (cameras / "gone.jpg").symlink_to("nowhere")
    assert rewritten() and not rewritten()


def test_a_moved_or_copied_folder_is_not_doubled(gallery, cameras, tmp_path):
    gallery.run(cameras)
    assert gallery.run(shutil.copytree(cameras, tmp_path / "copy"))["sightings"] == 36
    shutil.rmtree(tmp_path / "copy")
    assert gallery.run(cameras.rename(tmp_path / "moved"))["sightings"] == 36
    assert all(Path(each["source"]).exists() for each in gallery.sightings())


def test_bad_files_are_named_skipped_and_tried_again(gallery, tmp_path, detector):
    folder, whole = tmp_path / "in", save(tmp_path / "in/good.JPG", crop(0)).read_bytes()
    for name, data in {
        "empty.jpg": b"",
        "cut.jpg": whole[:900],
        "text.mp4": b"hello",
        "Thumbs.db": b"1",
        "._good.JPG": b"1",
    }.items():
        (folder / name).write_bytes(data)
    (folder / "gone.jpg").symlink_to(tmp_path / "nowhere")
    (folder / "loop").symlink_to(folder)
    (folder / "twin.jpg").symlink_to(folder / "good.JPG")
    os.mkfifo(folder / "pipe.jpg")
    for _ in range(2):
        result = gallery.run(folder, detector=detector)
        reasons = {Path(each["path"]).name: each["reason"] for each in result["skipped"]}
        assert set(reasons) == {"empty.jpg", "cut.jpg", "text.mp4", "gone.jpg", "loop", "pipe.jpg"}
        assert (result["sightings"], reasons["empty.jpg"]) == (1, "the file is empty")
    save(folder / "cut.jpg", crop(1))
    result = gallery.run(folder, detector=detector)
    assert (result["sightings"], len(result["skipped"])) == (2, 5)


def test_names_that_are_not_text(tmp_path):
    save(tmp_path / "in" / os.fsdecode(b"caf\xe9") / os.fsdecode(b"\xff.jpg"), crop(0))
    assert qareid("run", tmp_path / "in", "--gallery", tmp_path / "g")["sightings"] == 1
    assert "caf?" in call("people", "--gallery", tmp_path / "g")[1]


def test_a_clip_gives_one_visit_for_each_walker_in_a_few_crops(gallery, tmp_path, detector):
    save_clip(tmp_path / "in/hall/20250602_080000.mp4", [*walk(0, 26), *pause(), *walk(1), *pause(), *walk(0)])
    result, seen = gallery.run(tmp_path / "in", detector=detector), gallery.sightings()
    assert (result["visits"], result["people"]) == (3, 2) and max(Counter(each["visit"] for each in seen).values()) <= 3
    assert seen[0]["person"] == seen[-1]["person"] and "detect" in result["latency_ms"]
    [found] = gallery.search(frame((1, 300)), top=1, detector=detector)
    [match] = found["matches"]
    assert 5.5 < match["offset"] < 7.7 and match["time"].startswith(f"2025-06-02T08:00:0{int(match['offset'])}")


def test_two_people_in_one_frame_are_never_one(gallery, tmp_path, detector):
    save(tmp_path / "in/alone.png", frame((4, 40)))
    gallery.run(tmp_path / "in", detector=detector)
    save(tmp_path / "in/twins.png", frame((4, 40), (4, 300)))
    result = gallery.run(tmp_path / "in", detector=detector)
    assert (result["sightings"], result["people"]) == (3, 2)
    assert len({each["person"] for each in gallery.sightings() if "twins" in each["source"]}) == 2


@pytest.mark.parametrize(
    ("name", "picture", "visits"),
    [
        ("MOT/img1/{:06}.png", lambda step: frame((0, 10 + 6 * step)), 1),
        ("hall/20250602_08000{}.png", lambda step: frame((0, 10 + 6 * step)), 1),
        ("hall/IMG_{:04}.png", lambda step: frame((0, 10 + 6 * step)), 6),
        ("hall/20250602_08000{}.png", lambda step: crop(0, step), 6),
    ],
    ids=["numbered frames", "timed frames", "never by file times", "never loose crops"],
)
def test_only_consecutive_frames_are_tracked(gallery, tmp_path, detector, name, picture, visits):
    for step in range(6):
        save(tmp_path / "in" / name.format(step + 1), picture(step))
    assert gallery.run(tmp_path / "in", detector=detector)["visits"] == visits


def test_an_empty_frame_is_nobody_and_a_still_scene_is_detected_once(gallery, tmp_path, detector):
    from qareid.runtime.tracking.reader import Reader

    save(tmp_path / "in/empty.jpg", frame())
    assert gallery.run(tmp_path / "in", detector=detector)["sightings"] == 0
    with pytest.raises(FileError, match="finds nobody"):
        gallery.search(tmp_path / "in/empty.jpg", detector=detector)
    tracker = Reader(detector=detector).new_tracker()
    for clock in range(9):
        tracker.add(frame((0, 40)), clock, None, clock)
    assert len(tracker.latency.milliseconds["detect"]) == 1 and tracker.visits()[0].end == 8


def test_a_cut_clip_is_named_and_keeps_its_people_when_it_grows(gallery, tmp_path, detector):
    clip = save_clip(tmp_path / "in/a.avi", [*walk(0), *pause(), *walk(1), *pause(), *walk(2)])
    whole = clip.read_bytes()
    clip.write_bytes(whole[: len(whole) * 7 // 10])
    result = gallery.run(clip.parent, detector=detector)
    assert result["visits"] == 2 and "the video is cut" in result["skipped"][0]["reason"]
    first, second = gallery.people()
    gallery.name(first["person"], "Ada"), gallery.forget(second["person"])
    clip.write_bytes(whole)
    result = gallery.run(clip.parent, detector=detector)
    assert (result["visits"], result["skipped"]) == (2, [])
    assert not any(4 < each["offset"] < 8 for each in gallery.sightings()) and gallery.sightings()[0]["person"] == "Ada"


def test_watching_waits_for_files_and_lets_others_search(gallery, tmp_path, engine):
    whole = save(tmp_path / "in/a.jpg", crop(0)).read_bytes()
    looks = gallery.watch(tmp_path / "in", interval=0)
    assert next(looks)["sightings"] == 1
    for end in (500, 900):
        (tmp_path / "in/b.jpg").write_bytes(whole[:end])
        look = next(looks)
        assert (look["backlog"], look["skipped"]) == (1, [])
    save(tmp_path / "in/b.jpg", crop(1))
    other = Gallery(gallery.store.folder, engine)
    assert other.search(crop(1))[0]["person"] is None
    assert [(look["backlog"], look["sightings"]) for look in (next(looks), next(looks))] == [(1, 1), (0, 2)]
    assert other.search(crop(1))[0]["person"] == "P2"


def test_search_ranks_filters_and_knows_a_stranger(gallery, cameras, tmp_path):
    gallery.run(cameras)
    known, stranger = save(tmp_path / "known.png", crop(1, shot=40)), save(tmp_path / "stranger.png", crop(5))
    search = ["search", known, stranger, "--gallery", gallery.store.folder]
    found, unknown = qareid(*search, "--top", 4)["results"]
    assert found["person"] == people_by_file(gallery)["20250602_084700.jpg"] and found["query"] == str(known)
    scores = [match["score"] for match in unknown["matches"]]
    assert unknown["person"] is None and scores == sorted(scores, reverse=True) and len(scores) == 4
    assert "stranger.png: no match" in call(*search)[1]
    matches = qareid(*search, "--top", 500, "--camera", "lobby", "--until", "2025-06-02")["results"][0]["matches"]
    assert {(match["camera"], match["time"][:10]) for match in matches} == {("lobby", "2025-06-02")} and len(
        matches
    ) == 6
    assert gallery.search(known, since=datetime(2030, 1, 1))[0]["matches"] == []
    assert "the gallery has car-park, entrance, lobby" in refusal(*search, "--camera", "roof")
    assert "no gallery here" in refusal("search", known, "--gallery", tmp_path / "typo")
    assert "gone.jpg: no such file" in refusal("search", tmp_path / "gone.jpg", *search[-2:])


def test_the_shortlist_holds_the_nearest_vectors_of_every_block(gallery, cameras, engine, monkeypatch):
    monkeypatch.setattr(vectors, "BLOCK", 7)
    gallery.run(cameras), gallery.searcher.index.catch_up()
    query = engine.encode([crop(1, shot=40)]).vectors[0]
    rows = gallery.store.execute("SELECT id, camera, vector FROM sightings").fetchall()
    rows.sort(key=lambda row: -vectors.from_bytes([row["vector"]])[0].astype(float) @ query)
    assert gallery.searcher.index.nearest(query, 5) == [row["id"] for row in rows[:5]]
    assert gallery.searcher.index.nearest(query, 99, ["lobby"]) == [row[0] for row in rows if row[1] == "lobby"]


def test_another_model_encodes_the_crops_again_and_resumes(gallery, cameras, tiny_bundle, monkeypatch):
    gallery.run(cameras), gallery.name("P1", "Ada")
    before, other, photo = gallery.sightings(), Engine.load(tiny_bundle("fp32")), next(cameras.glob("lobby/*"))
    query, counts, encode = photo.read_bytes(), [], other.encode
    shutil.rmtree(cameras)
    (photo := cameras.with_name("query.jpg")).write_bytes(query)

    def failing_once(crops):
        counts.append(len(crops))
        if len(counts) == 3:
            raise QaReidError("power cut")
        return encode(crops)

    monkeypatch.setattr(signatures, "BLOCK", 10), monkeypatch.setattr(other, "encode", failing_once)
    moved = Gallery(gallery.store.folder, other)
    with pytest.raises(QaReidError, match="power cut"):
        moved.search(photo)
    [result] = moved.search(photo)
    assert counts == [10, 10, 10, 10, 6, 1] and moved.sightings() == before
    assert Path(result["matches"][0]["source"]).parent.name == "lobby"
    assert gallery.search(photo)[0]["person"] is not None


def test_a_gallery_of_release_0_1_opens_whole(tmp_path, engine):
    """It holds two crops each of rendered people 0, who is named Ada, and 1. A third person was forgotten."""
    (tmp_path / "old").mkdir()
    shutil.copy(Path(__file__).with_name("format1.sqlite"), tmp_path / "old/gallery.sqlite")
    with Gallery(tmp_path / "old", engine) as old:
        [result] = old.search(crop(0))
        assert (result["person"], result["matches"][0]["camera"]) == ("Ada", "door")
        stored = {"0-0.jpg": "Ada", "0-1.jpg": "Ada", "1-0.jpg": "P2", "1-1.jpg": "P2"}
        assert people_by_file(old) == stored
        save(tmp_path / "in/forgotten.jpg", crop(2)), save(tmp_path / "in/new.jpg", crop(7))
        old.run(tmp_path / "in")
        assert people_by_file(old) == stored | {"new.jpg": "P4"}
