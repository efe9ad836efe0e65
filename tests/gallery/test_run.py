import csv
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from qareid.runtime import FileError, Gallery
from qareid.runtime.synthetic import render_camera_folder

from galleries import people_by_file, remarks
from helpers import call, crop, frame, pause, python, qareid, refusal, save, save_clip, walk


def test_the_demo_keeps_strangers_apart_and_suggests_a_change_of_clothes(tmp_path):
    result = qareid("demo", "--out", tmp_path)
    truth = {str(path): person for path, person in render_camera_folder(tmp_path / "cameras").items()}
    rows = list(csv.DictReader((tmp_path / "gallery/sightings.csv").read_text().splitlines()))
    assert result["sightings"] == len(rows) == 72
    assert result["engine"] == {"backend": "onnxruntime", "precision": "int8"}
    groups = {(row["person"], truth[row["source"]]) for row in rows}
    assert len(groups) == len({person for person, _ in groups}) == result["people"]
    outfits = {(row["person"], row["time"][:10]) for row in rows}
    assert len(outfits) == 12 == result["people"]  # no outfit is split, and none is joined without a user
    with Gallery(tmp_path / "gallery") as gallery:
        surest, whose = gallery.suggest()[:3], dict(groups)
    assert [(each["clothes"], whose[each["person"]] == whose[each["other"]]) for each in surest] == [
        ("changed", True)
    ] * 3
    assert result["visits"] == 36  # each pair of crops is four seconds apart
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
    assert (result["read"], result["sightings"]) == (3, 38)
    assert after.pop("new.jpg") == before["20250602_080000.jpg"]
    assert after.pop(replaced.name) != before[replaced.name] and after.items() <= before.items()
    assert before[replaced.name] in {each["person"] for each in gallery.sightings() if each["source"] == str(replaced)}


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
        reasons = remarks(result)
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
    save_clip(tmp_path / "in/hall/20250602_080000.mp4", [*walk(0, 26), *pause(), *walk(1), *pause(60), *walk(0)])
    result, seen = gallery.run(tmp_path / "in", detector=detector), gallery.sightings()
    assert (result["visits"], result["people"]) == (3, 2) and max(Counter(each["visit"] for each in seen).values()) <= 4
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
    ("name", "picture", "tracklets"),
    [
        ("MOT/img1/{:06}.png", lambda step: frame((0, 10 + 6 * step)), 1),
        ("hall/20250602_08000{}.png", lambda step: frame((0, 10 + 6 * step)), 1),
        ("hall/IMG_{:04}.png", lambda step: frame((0, 10 + 6 * step)), 6),
        ("hall/20250602_08000{}.png", lambda step: crop(0, step), 6),
    ],
    ids=["numbered frames", "timed frames", "never by file times", "never loose crops"],
)
def test_only_consecutive_frames_are_tracked(gallery, tmp_path, detector, name, picture, tracklets):
    for step in range(6):
        save(tmp_path / "in" / name.format(step + 1), picture(step))
    gallery.run(tmp_path / "in", detector=detector)
    assert gallery.store.size_of("tracklets") == tracklets


def test_an_empty_frame_is_nobody(gallery, tmp_path, detector):
    save(tmp_path / "in/empty.jpg", frame())
    assert gallery.run(tmp_path / "in", detector=detector)["sightings"] == 0
    with pytest.raises(FileError, match="finds nobody"):
        gallery.search(tmp_path / "in/empty.jpg", detector=detector)


def test_crops_dated_by_their_files_are_never_one_visit(gallery, tmp_path):
    for shot in range(3):
        save(tmp_path / f"in/{'abc'[shot]}.png", crop(0, shot))
    result = gallery.run(tmp_path / "in")
    assert (result["visits"], result["people"]) == (3, 1)


def test_several_sources_named_or_not_and_a_site_file(tmp_path, detector):
    folder = save(tmp_path / "a/x.jpg", crop(0)).parent
    clip, still = save_clip(tmp_path / "b/y.mp4", walk(1)), save(tmp_path / "c/z.png", frame((2, 40), (3, 300)))
    zones = "[cameras.gate]\nsource = 'c'\nignore = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]\n[cameras.gaet]"
    (tmp_path / "site.toml").write_text(zones)
    options = ["--gallery", tmp_path / "g", "--detector", detector]
    result = qareid("run", folder, f"porch={clip}", "--site", tmp_path / "site.toml", *options)
    assert result["read"] == 3 and ["'gaet'" in each["reason"] for each in result["notices"]] == [True]
    with Gallery(tmp_path / "g") as gallery:
        seen = {(each["camera"], each["source"], each["box"][0] < 240) for each in gallery.sightings()}
    assert seen == {("a", str(folder / "x.jpg"), True), ("porch", str(clip), True), ("gate", str(still), True)}
    assert "a run takes a folder" in refusal("run", *options)
    assert "no such" in refusal("run", tmp_path / "typo", "--gallery", tmp_path / "h") and not (tmp_path / "h").exists()


def test_another_input_or_detector_reads_the_files_again_and_doubles_nobody(gallery, tmp_path, detector):
    save_clip(tmp_path / "in/a.mp4", [*walk(0), *pause(), *walk(1)])
    gallery.run(tmp_path / "in", detector=detector), gallery.name("P1", "Ada"), gallery.forget("P2")
    before, other = gallery.sightings(), tmp_path / "other.onnx"
    other.write_bytes(detector.read_bytes() + b"\x32\x01!")  # a doc string
    assert [gallery.run(tmp_path / "in", detector=other)["read"] for _ in range(2)] == [1, 0]
    assert gallery.run(tmp_path / "in")["read"] == 0
    assert gallery.run(tmp_path / "in", detector=other, again=True)["read"] == 1 and gallery.sightings() == before
    save(tmp_path / "stills/b.png", frame((2, 40), (3, 300)))
    added = gallery.run(tmp_path / "stills", input="crops")["sightings"]
    assert gallery.run(tmp_path / "stills", "frames", detector)["sightings"] == added + 2


def test_the_log_and_errors_hold_no_terminal_escapes(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/\x1b[2J.jpg").touch()
    for command in (["run", tmp_path / "in"], ["forget", "\x1b[2J"], ["search", tmp_path / "in/\x1b[2J.jpg"]):
        printed = "".join(call(*command, "--gallery", tmp_path / "g")[1:])
        assert "[2J" in printed and "\x1b" not in printed


def test_a_run_imports_no_torch(tmp_path, detector):
    run = ["run", save_clip(tmp_path / "a.mp4", walk(0)), "--gallery", tmp_path / "g", "--detector", detector]
    printed = python("import sys; from qareid.cli.main import main; main(sys.argv[1:]); print(*sys.modules)", *run)
    assert "av" in printed.split() and "torch" not in printed.split()


def test_the_library_prints_nothing_and_closes(tmp_path, engine, capfd, caplog):
    caplog.set_level("INFO", "qareid")
    gallery = Gallery(tmp_path / "g", engine)
    gallery.run(save(tmp_path / "in/20000101_000000.jpg", crop(0)))
    gallery.run(tmp_path / "in", retain_days=1)
    gallery.close(), gallery.close()
    assert "1 sightings from before" in caplog.text and capfd.readouterr() == ("", "")
    assert not (tmp_path / "g/gallery.sqlite-wal").exists()
