import os
from datetime import UTC, datetime

import pytest
from PIL import Image

from qareid.runtime.sources.clock import Moment, to_iso, to_seconds

from footage import files_in, read

WRITTEN = datetime(2024, 1, 1, 12, tzinfo=UTC).timestamp()


def still(path, written=WRITTEN, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 16)).save(path, **options)
    os.utime(path, (written, written))
    return path


NAMES = {
    "07:15:02": [
        "20261130_071502", "cam1_20261130071502", "2026-11-30T07:15:02", "30.11.2026 07.15.02", "30-11-2026_07-15-02",
        "11-30-2026 7.15.02 AM", "Nov 30 2026 07-15-02", "November 30, 2026 at 7.15.02 am", "30Nov2026_071502",
        "2026-11-30 07h15m02s", "2026年11月30日 07时15分02秒", "door_1796019302", "20261130_071502_20261130_072000",
        "2026-11-30_07-15-02-01", "20261130-071502-0001", "2026-11-30 07.15.02-07.20.00", "2026-11-30T06:15:02Z",
        "20261130T061502Z", "2026-11-30T11:15:02+05:00", "2026-11-30T01:15:02-05:00", "20261130T011502-0500",
        "2026-11-30_11-45-02+0530", "2026-11-30 06.15.02 UTC", "2026-11-30 08.15.02 GMT+2", "2026-11-30/071502",
        "2026/11/30/07/15/02", "20261130/07/1502", "2026-11-30/front/snap_07-15-02", "2026-11-30_07-15-02/a",
    ],
    "07:15:02.250": ["1796019302250", "1796019302.25", "PXL_20261130_071502250", "2026-11-30 07.15.02.250000"],
    "07:15:00": ["2026-11-30_07-15", "202611300715", "Nov 30 2026 7.15 AM", "2026-11-30/07-15"],
    "22:15:02": ["Photo 2026-11-30 at 10.15.02 PM", "Screenshot 2026-11-30 at 10.15.02\u202fPM"],
    "00:15:02": ["2026-11-30 12.15.02 AM"],
}  # fmt: skip


@pytest.mark.parametrize(("name", "time"), [(name, time) for time, names in NAMES.items() for name in names])
def test_times_in_names(tmp_path, name, time):
    still(tmp_path / f"{name}.jpg")
    [file] = files_in(tmp_path)
    assert (to_iso(file.start().local), file.start().origin, file.notices) == (f"2026-11-30T{time}", "name", [])


@pytest.mark.parametrize(
    ("name", "time", "notice"),
    [
        ("05-06-2026 07.15.02", "2024-01-01T13:00:00", "unclear"),
        ("261130_071502", "2024-01-01T13:00:00", "unclear"),
        ("20261340_071502", "2024-01-01T13:00:00", "unclear"),
        ("IMG_20261130_0001", "2026-11-30T13:00:00", "only the day"),
        ("2026-11-30/000012", "2026-11-30T13:00:00", "only the day"),
    ],
)
def test_a_time_in_doubt_is_not_invented(tmp_path, name, time, notice):
    still(tmp_path / f"{name}.jpg")
    [file] = files_in(tmp_path)
    assert (to_iso(file.start().local), file.start().origin) == (time, "file")
    assert notice in file.notices[0]


@pytest.mark.parametrize(
    ("stem", "time"), [("20250603_10", "2024-01-01T13:00:00"), ("20250603_101500", "2025-06-03T10:15:00")]
)
def test_yolos_count_is_no_part_of_the_time(tmp_path, stem, time):
    for count in ("", 2, 57, 312, 1234):
        still(tmp_path / f"track/crops/person/yard_{stem}{count}.jpg")
    assert [to_iso(file.start().local) for file in files_in(tmp_path)] == [time] * 5


def test_time_comes_from_the_name_then_exif_then_the_file(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2023:05:06 07:08:09"
    still(tmp_path / "20250602_081530.jpg", exif=exif), still(tmp_path / "exif.jpg", exif=exif)
    exif.get_ifd(0x8769)[0x9011] = "-04:00"
    still(tmp_path / "far.jpg", exif=exif), still(tmp_path / "plain.png")
    times = [frame.time for file in files_in(tmp_path) for frame in file.frames()]
    assert times == [file.start() for file in files_in(tmp_path)]
    assert [(to_iso(time.local), time.utc_offset, time.origin) for time in times] == [
        ("2025-06-02T08:15:30", 7200, "name"),
        ("2023-05-06T07:08:09", 7200, "exif"),
        ("2023-05-06T13:08:09", 7200, "exif"),
        ("2024-01-01T13:00:00", 3600, "file"),
    ]


def test_the_hour_that_comes_twice(tmp_path):
    first = datetime(2026, 10, 25, 0, 30, tzinfo=UTC).timestamp()
    for written, meant, notices in ((first + 5, first, 0), (first + 3605, first + 3600, 0), (first + 1e6, first, 1)):
        file, [frame] = read(still(tmp_path / "20261025_023000.jpg", written))
        assert (frame.time.seconds, to_iso(frame.time.local), len(file.notices)) == (
            meant,
            "2026-10-25T02:30:00",
            notices,
        )


def test_a_clip_changes_to_summer_time_and_a_camera_may_not():
    assert to_iso(Moment.of(datetime(2026, 3, 29, 1, 59), "name").after(120).local) == "2026-03-29T03:01:00"
    assert to_iso(Moment.of(datetime(2026, 3, 29, 2, 30), "name").after(120).local) == "2026-03-29T02:32:00"


@pytest.mark.parametrize("year", [1601, 2446])
def test_an_impossible_file_time_is_noticed(tmp_path, year):
    file, [frame] = read(still(tmp_path / "a.jpg", datetime(year, 1, 1, tzinfo=UTC).timestamp()))
    assert abs(file.modified) < 2**63 and frame.time.seconds == file.path.stat().st_ctime
    assert "impossible" in file.notices[0]


def test_the_ends_of_the_calendar_are_times():
    early, late = map(datetime.fromisoformat, ("0001-01-01T00:00+14:00", "9999-12-31T23:59-12:00"))
    assert to_seconds(early) < -6e10 and to_seconds(late) > 2.5e11
