import os
import time
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from qareid.runtime.sources.layouts import read_name
from qareid.runtime.tracking.reader import looks_like_crop

from helpers import crop, frame, save, save_clip, walk

FILE_TIME = datetime(2024, 1, 1, 3, 4, 5).timestamp()

# The file that counts, the files that repeat it, and its camera and time on a clock two hours ahead of UTC.
RECORDERS = {
    "Frigate": (
        "clips/back-door-1748851200.25-k3x9ab-clean.webp",
        ["clips/back-door-1748851200.25-k3x9ab.jpg", "clips/thumbs/back-door/1748851200.25-k3x9ab.webp"],
        ("back-door", "2025-06-02T10:00:00.250"),
    ),
    "Frigate recordings": ("recordings/2025-06-02/08/yard/15.30.mp4", [], ("yard", "2025-06-02T10:15:30")),
    "Hikvision": ("10.0.0.7_01_20250602081530250_MOTION_DETECTION.jpg", [], ("10.0.0.7_01", "2025-06-02T08:15:30.250")),
    "Dahua": ("4J05A1/2025-06-02/001/jpg/08/15/30[M][0@0][0].jpg", [], ("4J05A1_001", "2025-06-02T08:15:30")),
    "Reolink": (
        "Front Door/2025/06/02/Front Door_01_20250602081530.mp4",
        ["Front Door/2025/06/02/Front Door_01_20250602081530.jpg"],
        ("Front Door_01", "2025-06-02T08:15:30"),
    ),
    "Reolink stills": ("Shed/2025/06/02/Shed_00_20250602081530.jpg", [], ("Shed_00", "2025-06-02T08:15:30")),
    "motionEye": (
        "Camera1/2025-06-02/08-15-30.jpg",
        ["Camera1/lastsnap.jpg", "Camera1/2025-06-02/08-15-30.jpg.thumb"],
        ("Camera1", "2025-06-02T08:15:30"),
    ),
    "ZoneMinder": (
        "3/2025-06-02/417/00001-capture.jpg",
        [f"3/2025-06-02/417/{name}" for name in ("00001-analyse.jpg", "snapshot.jpg", "alarm.jpg", "417-video.mp4")],
        ("3", "2025-06-02T05:04:05"),
    ),
    "YOLO": ("gate/crops/person/a.jpg", ["gate/crops/car/a.jpg", "gate/a.jpg"], ("gate", "2024-01-01T05:04:05")),
    "MOT": ("MOT17-02/img1/000001.jpg", [], ("MOT17-02", "2024-01-01T05:04:05")),
    "plain": (
        "site/hall/2025-06-02/IMG 2025-06-02 08.15.30.JPG",
        ["site/._a.jpg"],
        ("site/hall", "2025-06-02T08:15:30"),
    ),
}


@pytest.fixture
def two_hours_ahead(monkeypatch):
    monkeypatch.setenv("TZ", "EET-2")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("recorder", RECORDERS)
def test_each_recorder(tmp_path, gallery, detector, two_hours_ahead, recorder):
    main, repeats, expected = RECORDERS[recorder]
    for path in (tmp_path / "in" / name for name in (main, *repeats)):
        if path.suffix == ".mp4":
            save_clip(path, walk(1, 6))
        else:
            save(path.with_suffix(path.suffix.replace("thumb", "jpg")), frame((1, 40))).rename(path)
        os.utime(path, (1704078245, 1704078245))
    result = gallery.run(tmp_path / "in", detector=detector)
    [sighting] = gallery.sightings()
    assert (result["skipped"], result["read"], sighting["source"]) == ([], 1, str(tmp_path / "in" / main))
    assert sighting["camera"] == expected[0] and sighting["time"].startswith(expected[1])


def test_time_comes_from_the_name_then_exif_then_the_file(tmp_path, gallery):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2023:05:06 07:08:09"
    for shot, name in enumerate(("20250602_081530.jpg", "exif.jpg", "99999999_999999.png")):
        (tmp_path / "in").mkdir(exist_ok=True)
        Image.fromarray(crop(0, shot)).save(tmp_path / "in" / name, **({"exif": exif} if "jpg" in name else {}))
        os.utime(tmp_path / "in" / name, (FILE_TIME, FILE_TIME))
    gallery.run(tmp_path / "in")
    times = [sighting["time"] for sighting in gallery.sightings()]
    assert times == ["2023-05-06T07:08:09", "2024-01-01T03:04:05", "2025-06-02T08:15:30"]


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)).map(lambda moment: moment.replace(microsecond=0)),
    st.text("abcXYZé -_.", min_size=1).filter(lambda name: name.strip(".")),
    st.sampled_from(["{c}/{t:%Y-%m-%d/%H-%M-%S}.jpg", "{c}/{t:%Y%m%d_%H%M%S}.png", "{c}/x {t:%Y-%m-%dT%H:%M:%S}.jpg"]),
)
def test_names_give_back_their_camera_and_time(moment, camera, layout):
    naming = read_name(Path("/root", layout.format(c=camera, t=moment)), Path("/root"))
    assert (naming.camera, naming.time) == (camera, moment)


@given(st.text("0123456789-_.c", min_size=1, max_size=30))
def test_any_name_gives_a_camera(name):
    assert read_name(Path("/root/hall", f"x{name}.jpg"), Path("/root")).camera


@pytest.mark.parametrize("size", [(128, 64), (300, 170), (1400, 500), (1, 1), (90, 110)])
def test_crops_are_told_from_frames(size):
    assert looks_like_crop(*size)


@pytest.mark.parametrize("size", [(1080, 1920), (240, 320), (1920, 1080), (480, 270), (4032, 3024), (640, 640)])
def test_frames_are_never_taken_for_crops(size):
    assert not looks_like_crop(*size)
