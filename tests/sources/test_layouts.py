import os
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qareid.runtime.sources.clock import to_iso
from qareid.runtime.sources.layouts import read_name
from qareid.runtime.sources.recordings import gather

from footage import archive_of, files_in, recordings_in

NOON, NAMED = "2024-01-01T12:00:00", "2025-06-02T08:15:30"
FRIGATE_EXTRAS = [
    "clips/thumbs/door/1748851200.25-k3x9ab.webp", "clips/review/thumb-door-1748851200.25-k3x9ab.webp",
    "clips/previews/door/1748851200.0-1748854800.0.mp4", "clips/faces/Ada/a.webp", "clips/triggers/door/a.webp",
    "clips/export/a.webp", "clips/cache/a.mp4", "clips/gate/train/a.webp", "clips/gate/dataset/open/a.png",
    "exports/door_20250602_081530-20250602_081600_abc.mp4",
]  # fmt: skip

# A folder, its file that counts, that file's camera and time, and the files that repeat it.
RECORDERS = [
    ("", "clips/back-door-1748844930.0-k3x9ab-clean.webp", "back-door", NAMED,
        "clips/back-door-1748844930.0-k3x9ab.jpg", *FRIGATE_EXTRAS),
    ("", "recordings/2025-06-02/06/yard/15.30.mp4", "yard", NAMED, *FRIGATE_EXTRAS),
    ("", "10.0.0.7_01_20250602081530250_MOTION_DETECTION.jpg", "10.0.0.7_01", f"{NAMED}.250"),
    ("4J05A1/2025-06-02/001/jpg/08/15", "30[M][0@0][0].jpg", "4J05A1_001", NAMED),
    ("4J05A1/2025-06-02/002/dav/08", "08.15.30-08.16.00[M][0@0][0].dav", "4J05A1_002", NAMED),
    ("Porch/2025/06/02", "Porch_01_20250602081530.mp4", "Porch_01", NAMED, "Porch_01_20250602081530.jpg"),
    ("Shed/2025/06/02", "Shed_00_20250602081530.jpg", "Shed_00", NAMED),
    ("site/Camera1", "2025-06-02/08-15-30.jpg", "Camera1", NAMED, "lastsnap.jpg", "2025-06-02/08-15-30.jpg.thumb"),
    ("3/2024-01-01/417", "00001-capture.jpg", "3", NOON,
        "00001-analyse.jpg", "snapshot.jpg", "alarm.jpg", "417-video.h264.mp4", "incomplete.mp4"),
    ("3/25/06/02/08/15/30", "417-video.h264.mp4", "3", NAMED,
        "snapshot-48x64.jpg", "417-video.mp4", "incomplete.h264.mp4"),
    ("events/3/417", "00001-capture.jpg", "3", NOON, "snapshot.jpg"),
    ("gate", "crops/person/a.jpg", "gate", NOON, "crops/car/a.jpg", "a.jpg"),
    ("MOT17-02/img1", "000001.jpg", "MOT17-02", NOON),
    ("query", "0001_c1s1_001051_00.jpg", "c1", NOON),
    ("site", "hall/2025-06-02/IMG 2025-06-02 08.15.30.JPG", "site/hall", NAMED, "._a.jpg", "thumbs/a.jpg"),
    ("door/2024-01-01/07", "snapshot_1.jpg", "door", NOON),
    ("door/2024-01-01/visitors", "a.jpg", "door", NOON),
    ("2024-01-01/front", "a.jpg", "front", NOON),
    ("2024-01-01/07", "a.jpg", "in", NOON),
    ("clips/review", "a.jpg", "clips/review", NOON),
    ("exports", "a.jpg", "exports", NOON),
]  # fmt: skip


def make(root, *names, data=b""):
    for path in (root / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (datetime.fromisoformat(NOON).timestamp(),) * 2)
    return root


@pytest.mark.parametrize("case", RECORDERS, ids=lambda case: "/".join(case[:2]))
def test_each_recorder(tmp_path, clip, case):
    folder, main, camera, time, *repeats = case
    make(tmp_path / "in" / folder, main, *repeats, data=clip.read_bytes())
    archive = archive_of(tmp_path / "in")
    [file] = archive.files(archive.stamps)
    assert (file.path, file.camera, to_iso(file.start().local)) == (tmp_path / "in" / folder / main, camera, time)
    assert (archive.skipped, bool(archive.notices)) == ([], bool(repeats))


@pytest.mark.parametrize(
    ("source", "name", "camera"),
    [
        ("clips/review", FRIGATE_EXTRAS[1], "door"),
        ("exports", FRIGATE_EXTRAS[-1], "exports"),
        ("thumbs", "thumbs/a.jpg", "thumbs"),
        ("hall/lastsnap.jpg", "hall/lastsnap.jpg", "hall"),
        ("hall/2025-06-02", "hall/2025-06-02/a.jpg", "hall"),
        ("2025-06-02/site", "2025-06-02/site/cam1/a.jpg", "cam1"),
        ("2025-06-02/site", "2025-06-02/site/12/a.jpg", "12"),
        ("2025-06-02/site", "2025-06-02/site/a.jpg", "site"),
    ],
)
def test_what_the_user_names_is_read(tmp_path, source, name, camera):
    make(tmp_path, name, "recordings/2025-06-02/06/yard/15.30.mp4")
    assert [file.camera for file in files_in(tmp_path / source)] == [camera]


@pytest.mark.parametrize(
    ("layout", "cameras"),
    [
        ("{day}/{}/a.jpg", "a b"),
        ("site/{day}/{}/07/a.jpg", "a b"),
        ("{}/door/{day}/08-15-30.jpg", "a/door b/door"),
        ("{}/recordings/{day}/06/door/15.30.mp4", "a/door b/door"),
        ("{}/3/{day}/417/00001-capture.jpg", "a/3 b/3"),
        ("{}/10.0.0.7_01_20250602081530250_LINE.jpg", "10.0.0.7_01"),
    ],
)
def test_cameras_are_told_apart_and_days_are_not(tmp_path, layout, cameras):
    make(tmp_path, *(layout.format(each, day=f"2025-06-0{day}") for each in "ab" for day in (2, 3)))
    assert sorted({file.camera for file in files_in(tmp_path)}) == cameras.split()


def test_a_camera_keeps_its_name_when_a_namesake_appears(tmp_path):
    first = archive_of(make(tmp_path, "a/door/2025-06-02/08-15-30.jpg"))
    assert [file.camera for file in first.files(first.stamps)] == ["door"]
    second = archive_of(make(tmp_path, "b/door/2025-06-02/08-15-30.jpg"), cameras=first.cameras)
    assert [file.camera for file in second.files(second.stamps.keys() - first.stamps)] == ["b/door"]
    assert [file.camera for file in second.files(second.stamps)] == ["door", "b/door"]


def test_namesakes_are_two_in_one_run_and_one_in_two(tmp_path):
    a, b = make(tmp_path / "a/door", "1.jpg"), make(tmp_path / "b/door", "1.jpg")
    assert [file.camera for file in files_in(a, b)] == ["a/door", "b/door"]
    assert [file.camera for file in files_in(f"front={a}", b)] == ["front", "door"]
    (first := archive_of(a)).files(first.stamps)
    second = archive_of(b, cameras=first.cameras)
    assert second.files(second.stamps)[0].camera == "door" and "NAME=SOURCE" in second.notices[0].reason


def test_frigates_snapshots_and_recordings_share_a_camera(tmp_path):
    make(tmp_path, "clips/door-1748844930.0-k3x9ab.jpg", "recordings/2025-06-02/06/door/15.30.mp4")
    assert [file.camera for file in files_in(tmp_path)] == ["door", "door"]


def test_an_unfinished_event_is_read_only_once_it_is_abandoned(tmp_path):
    assert len(files_in(make(tmp_path, "3/417/incomplete.mp4"))) == 1
    (tmp_path / "3/417/incomplete.mp4").touch()
    archive = archive_of(tmp_path)
    assert archive.files(archive.stamps) == [] and "still recording" in archive.notices[0].reason


def test_stills_are_linked_by_their_names_alone(tmp_path):
    times = ("00-01", "00-02", "02", "05")
    make(tmp_path, "a/x.jpg", "a/y.jpg", *(f"a/2025-06-02/08-15-{each}.jpg" for each in times))
    make(tmp_path, *(f"b/img1/{number}.jpg" for number in (9, 10, 11)))
    (tmp_path / "b/seqinfo.ini").write_text("[Sequence]\nframeRate=10")
    x, y, early, late, numbered = recordings = list(gather(files_in(tmp_path)))
    assert [len(each.files) for each in recordings] == [1, 1, 3, 1, 3]
    assert x.sequence is y.sequence is None and early.sequence == late.sequence != numbered.sequence
    assert [file.clock - early.files[0].clock for file in early.files] == [0, 0.5, 2]
    assert [to_iso(file.start().local)[17:] for file in numbered.files] == ["00", "00.100", "00.200"]


def test_frigates_events_are_never_linked(tmp_path):
    make(tmp_path, "door-1748844930.0-a.jpg", "door-1748844931.0-b.jpg")
    assert [recording.sequence for recording in recordings_in(tmp_path)] == [None, None]


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)).map(lambda moment: moment.replace(microsecond=0)),
    st.text("abcXYZé -_.", min_size=1).filter(lambda name: name.strip(".")),
    st.sampled_from(["{c}/{t:%Y-%m-%d/%H-%M-%S}.jpg", "{c}/{t:%Y%m%d_%H%M%S}.png", "{c}/x {t:%Y-%m-%dT%H:%M:%S}.jpg"]),
)
def test_names_give_back_their_camera_and_time(moment, camera, layout):
    naming = read_name(Path("/root", layout.format(c=camera, t=moment)), Path("/root"))
    assert (naming.camera, naming.stamp.time) == (camera, moment)


@given(st.lists(st.sampled_from([*"0129-_./T+Z", "2025", "06", "99", "dav", "ſep", "-capture", "img1"]), max_size=16))
def test_any_path_gives_a_camera(parts):
    assert read_name(Path("/root/hall/" + "".join(parts) + "1.jpg"), Path("/root")).camera
