import av
import numpy as np
import pytest

from qareid.runtime.tracking.tracker import Tracker

from helpers import frame, pause, qareid, refusal, save, save_clip, walk


@pytest.fixture
def track(tmp_path, detector):
    def run(source, *options):
        result = qareid("track", source, "--out", tmp_path / "out/rows.txt", "--detector", detector, *options)
        return result, np.loadtxt(result["out"], delimiter=",", ndmin=2) if result["boxes"] else None

    return run


def test_a_clip_gives_a_row_for_each_person_in_each_frame_and_an_annotated_copy(tmp_path, track):
    clip = save_clip(tmp_path / "door.mp4", pause(5) + walk(0, 10) + pause(10) + walk(1, 10))
    result, rows = track(clip, "--video", tmp_path / "seen.mp4")
    assert (result["frames"], result["tracklets"], result["skipped"]) == (35, 2, [])
    assert rows[:, :2].tolist() == [[n, 1] for n in range(6, 16)] + [[n, 2] for n in range(26, 36)]
    np.testing.assert_allclose(rows[0, 2:], [18, 93, 45, 118, 0.9, -1, -1, -1], atol=3)
    with av.open(result["video"]) as video:
        assert video.streams.video[0].average_rate == 10
        images = [each.to_ndarray(format="rgb24") for each in video.decode()]
    left, top = rows[0, 2:4].astype(int)
    assert len(images) == 35
    assert np.ptp(images[4][top + 5, left]) < 10 < 60 < np.ptp(images[5][top + 5, left])


def test_a_mot_folders_every_frame_is_reported_under_its_own_number(tmp_path, track):
    for number, image in enumerate(walk(0, 12), 1):
        save(tmp_path / f"MOT-02/img1/{number:06}.jpg", frame() if number == 6 else image)
    (tmp_path / "MOT-02/seqinfo.ini").write_text("[Sequence]\nframeRate=30\n")
    (tmp_path / "MOT-02/img1/000009.jpg").write_bytes(b"")
    result, rows = track(tmp_path / "MOT-02")
    assert rows[:, :2].tolist() == [[number, 1] for number in range(1, 13)]
    np.testing.assert_allclose(np.diff(rows[:, 2]), 6, atol=1.5)
    assert [each["reason"] for each in result["skipped"]] == ["the file is empty"]


def test_frames_named_from_zero_are_numbered_from_one(tmp_path, track):
    for number, image in enumerate(walk(0, 5)):
        save(tmp_path / f"view/frame_{number:04}.jpg", image)
    assert track(tmp_path / "view")[1][:, 0].tolist() == [1, 2, 3, 4, 5]


def test_segments_give_the_rows_of_the_whole(tmp_path, track):
    frames = walk(0, 20)
    save_clip(tmp_path / "door/20250602_081500.avi", frames[:10])
    save_clip(tmp_path / "door/20250602_081501.avi", frames[10:])
    assert track(tmp_path / "door")[1][:, :2].tolist() == [[number, 1] for number in range(1, 21)]


def test_a_live_camera_is_followed_until_interrupted(tmp_path, track, rtsp, monkeypatch):
    def add_until_someone_appears(tracker, frame, add=Tracker.add):
        if any(each.pieces for each in tracker.tracks):
            raise KeyboardInterrupt
        assert frame.number < 300
        return add(tracker, frame)

    monkeypatch.setattr(Tracker, "add", add_until_someone_appears)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    result, rows = track(rtsp.publish("tracked", save_clip(tmp_path / "door.mp4", walk(0, 25))))
    rtsp.unpublish("tracked")
    assert result["tracklets"] == 1 and len(rows) >= 3
    assert rtsp.PASSWORD not in str(result)


def test_the_site_files_zones_apply(tmp_path, track):
    clip = save_clip(tmp_path / "clip.mp4", walk(0, 6))
    (site := tmp_path / "site.toml").write_text("[cameras.door]\nleast_height = 0.6")
    assert track(f"door={clip}", "--site", site)[0]["tracklets"] == 0
    result, _ = track(f"yard={clip}", "--site", site)
    assert (result["tracklets"], result["notices"][-1]["reason"]) == (1, "the site file has no camera named yard")


def test_refusals_name_their_cause_and_overwrite_nothing(tmp_path, detector):
    clip = save_clip(tmp_path / "site/door/clip.mp4", walk(0, 3))
    save_clip(tmp_path / "site/yard/clip.mp4", walk(1, 3))
    (out := tmp_path / "rows.txt").write_text("earlier")
    (empty := tmp_path / "empty.mp4").touch()

    def refused(source, *options):
        return refusal("track", source, "--detector", detector, "--out", out, *options)

    assert "2 cameras (door, yard)" in refused(tmp_path / "site")
    assert "empty.mp4" in refused(empty)
    assert "part of the source" in refused(clip, "--video", clip)
    assert "the source itself" in refused(clip, "--out", clip)
    assert "must end in" in refused(clip, "--video", tmp_path / "seen.txt")
    assert out.read_text() == "earlier"
