import json
import os
from datetime import datetime
from itertools import pairwise

import av
import numpy as np
import pytest

from qareid.runtime.sources import video
from qareid.runtime.sources.clock import to_iso
from qareid.runtime.sources.frames import Bookmark
from qareid.runtime.sources.recordings import gather
from qareid.runtime.sources.sampling import sample

from footage import archive_of, ffmpeg, files_in, read, recordings_in

COPY = ("-c", "copy")
CONTAINERS = {
    "a.mp4": (*COPY, "-movflags", "+faststart"),
    "fragments.mp4": (*COPY, "-movflags", "frag_keyframe+empty_moov"),
    "live.mkv": (*COPY, "-live", 1),
    "a.h264": COPY,
    "a.265": ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=0:keyint=30", "-f", "hevc"),
    "a.mpeg": ("-c:v", "mpeg2video"),
    "a.MTS": (*COPY, "-f", "mpegts", "-mpegts_m2ts_mode", 1),
    **dict.fromkeys(("a.ts", "a.mkv", "a.flv"), COPY),
    **dict.fromkeys(("a.avi", "a.wmv"), ()),
}


@pytest.fixture(scope="module")
def contents(clip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")
    return {name: ffmpeg("-i", clip, *options, folder / name).read_bytes() for name, options in CONTAINERS.items()}


def written(path, data):
    path.write_bytes(data)
    return path


def offsets(frames):
    return [frame.offset for frame in frames]


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_whole_clip_is_sampled_five_times_a_second(tmp_path, contents, name):
    written(tmp_path / name, contents[name])
    file, frames = read(tmp_path)
    assert (file.problem, [frame.number for frame in frames]) == (None, list(range(1, 181, 3)))
    assert offsets(frames) == pytest.approx(np.arange(60) / 5, abs=0.07)
    assert ["15 frames a second" in notice for notice in file.notices] == [True] * name.endswith(("264", "265"))
    assert file.start().seconds == pytest.approx(file.modified / 1e9 - 12, abs=0.2)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, COPY) for name in ("a.mp4", "a.mkv", "a.ts")),
        ("a.avi", ("-c:v", "mjpeg")),
        ("quick.mp4", ("-r", "30000/1001", "-preset", "veryfast", "-x264-params", "b-adapt=0")),
    ],
)
def test_frames_that_nothing_needs_are_not_decoded(tmp_path, clip, name, options):
    path = ffmpeg("-i", clip, *options, tmp_path / name)
    with video.Clip(path) as whole, video.Clip(path) as sampled:
        everything = {shot.number: shot for shot in whole.shots()}
        shots = [shot for shot, _ in sample(sampled, None, every_frame=False)]
        assert sampled.decoded < 0.85 * whole.decoded
        assert [shot.number for shot in shots] == list(everything)[:: len(everything) // 60]
        assert all(np.array_equal(shot.picture.rgb(), everything[shot.number].picture.rgb()) for shot in shots)


@pytest.mark.parametrize("name", [name for name in CONTAINERS if name != "a.265"])
def test_a_cut_clip_is_listed_and_read_to_the_cut(tmp_path, contents, name):
    file, frames = read(written(tmp_path / name, contents[name][: len(contents[name]) * 6 // 10 + 7]))
    assert "the video is cut" in file.problem and 5 < frames[-1].offset < 8


@pytest.mark.parametrize("name", [name for name in CONTAINERS if name != "a.265"])
def test_a_damaged_clip_is_listed_and_read_past_the_damage(tmp_path, contents, name):
    data = bytearray(contents[name])
    data[len(data) * 4 // 10 : len(data) * 4 // 10 + 4096] = bytes(4096)
    file, frames = read(written(tmp_path / name, data), every_frame=True)
    assert "skip some frames" in file.notices[0] if name == "a.wmv" else "damaged" in file.problem
    assert len(frames) >= 150 and frames[-1].offset > 11


@pytest.mark.parametrize("name", ["a.mp4", "fragments.mp4", "a.mkv", "live.mkv", "a.ts"])
def test_threads_hide_no_damage(tmp_path, contents, name, monkeypatch):
    monkeypatch.setattr(video, "THREADED_PIXELS", 0)
    test_a_whole_clip_is_sampled_five_times_a_second(tmp_path, contents, name)
    test_a_cut_clip_is_listed_and_read_to_the_cut(tmp_path, contents, name)
    test_a_damaged_clip_is_listed_and_read_past_the_damage(tmp_path, contents, name)


@pytest.mark.parametrize("ending", [".mp4", ".mkv", ".flv", ".ts"])
def test_odd_but_whole_clips_are_not_listed(tmp_path, clip, ending):
    ffmpeg("-ss", 5, "-i", clip, *COPY, tmp_path / f"trimmed{ending}")
    ffmpeg("-i", clip, "-f", "lavfi", "-i", "sine=d=20", "-c:v", "copy", "-c:a", "aac", tmp_path / f"audio{ending}")
    ffmpeg("-i", clip, *COPY, "-output_ts_offset", 100, tmp_path / f"late{ending}")
    for file in files_in(tmp_path):
        frames = list(file.frames())
        assert (file.problem, frames[0].offset < 0.1, 6.5 < frames[-1].offset < 12) == (None, True, True), file.path


@pytest.mark.parametrize("name", ["a.ts", "a.mpeg", "a.h264"])
def test_timestamps_that_restart_run_on(tmp_path, contents, name):
    file, frames = read(written(tmp_path / name, 2 * contents[name]))
    assert (file.problem, offsets(frames)) == (None, pytest.approx(np.arange(120) / 5, abs=0.15))


@pytest.mark.parametrize("seconds", [3, 1000])
def test_one_wild_timestamp_loses_no_footage(tmp_path, clip, seconds):
    change = rf"setts=pts=PTS+if(eq(N\,60)\,{90_000 * seconds}):dts=DTS"
    _, frames = read(ffmpeg("-i", clip, *COPY, "-bsf:v", change, tmp_path / "a.ts"))
    assert max(np.diff([frame.number for frame in frames])) <= 4 and frames[-1].number > 175


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "empty"), (b"text", "not a video"), (b"ffconcat version 1.0\nfile b.ts\n", "not a video")]
)
def test_what_is_no_video_is_named(tmp_path, contents, data, cause):
    written(tmp_path / "b.ts", contents["a.ts"])
    file, frames = read(written(tmp_path / "a %d\udcff.mp4", data))
    assert frames == [] and cause in file.problem


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_growing_clip_goes_on_where_it_was(tmp_path, contents, name, monkeypatch):
    path, data = tmp_path / name, contents[name]
    first, early = read(written(path, data[: len(data) * 8 // 10]))
    bookmark = Bookmark(*json.loads(json.dumps(early[-3].bookmark)))
    _, whole = read(written(path, data))
    os.utime(path, (2e9, 2e9))
    decoded, decode = [], video.Clip.decode
    monkeypatch.setattr(video.Clip, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    [file] = files_in(path)
    assert file.resume(bookmark) and file.begins_with(first.size, first.digest)
    late, expected = list(file.frames()), whole[len(early) - 2 :]
    assert len(decoded) < 100 and file.start() == first.start()
    assert offsets(late) == pytest.approx(offsets(expected), abs=0.001)
    if name != "a.265":  # a raw stream with open groups is taken up a few frames off
        assert [frame.number for frame in late] == [frame.number for frame in expected]
        assert np.array_equal(late[0].picture.rgb(), expected[0].picture.rgb())


def test_a_new_header_is_growth_and_a_new_video_is_not(tmp_path, clip, contents):
    first, frames = read(written(tmp_path / "a.mkv", contents["live.mkv"][:100_000]))
    [closed] = files_in(written(first.path, contents["a.mkv"]))
    assert closed.resume(frames[-1].bookmark) and not closed.begins_with(first.size, first.digest)
    [other] = files_in(ffmpeg("-i", clip, "-vf", "hflip", "-preset", "ultrafast", first.path))
    assert not other.resume(frames[-1].bookmark)


def test_the_containers_time_is_used_unless_it_is_no_time(tmp_path, clip):
    for name, time in (
        ("a.mp4", "2025-06-02T06:15:30Z"),
        ("b.mkv", "2025-06-02T06:15:30Z"),
        ("c.mkv", "1970-01-02T00:00:00Z"),
    ):
        os.utime(ffmpeg("-i", clip, *COPY, "-metadata", f"creation_time={time}", tmp_path / name), (1704110412,) * 2)
    starts = [(to_iso(round(file.start().local)), file.start().origin) for file in files_in(tmp_path)]
    assert starts == [("2025-06-02T08:15:30", "container")] * 2 + [("2024-01-01T13:00:00", "file")]


def test_segments_make_one_recording_and_a_gap_ends_it(tmp_path, clip):
    for time in ("081500", "081511", "081523", "091500"):
        written(tmp_path / f"20250602_{time}.mp4", clip.read_bytes())
    joined, apart = recordings_in(tmp_path)
    steps = np.diff([frame.clock for frame in joined.frames()])
    assert (len(joined.files), joined.sequence) == (3, apart.sequence) and 0 < steps.min() <= steps.max() < 0.3


def test_the_clock_runs_on_between_looks(tmp_path, clip):
    paths = [str(written(tmp_path / f"20250602_{time}.mp4", clip.read_bytes())) for time in ("081500", "081511")]
    archive = archive_of(tmp_path)
    clocks = [frame.clock for path in paths for each in gather(archive.files([path])) for frame in each.frames()]
    assert all(0 < later - clock < 0.3 for clock, later in pairwise(clocks))


@pytest.mark.parametrize("ending", [".ts", ".mp4"])
def test_segments_with_no_times_are_joined_by_their_timestamps(tmp_path, clip, ending):
    ffmpeg("-i", clip, *COPY, "-f", "segment", "-segment_time", 4, tmp_path / f"part%d{ending}")
    [recording] = recordings_in(tmp_path)
    frames = list(recording.frames())
    assert [frame.time.seconds - frames[0].time.seconds for frame in frames] == pytest.approx(
        np.arange(60) / 5, abs=0.3
    )


def test_clips_that_were_copied_together_stay_apart(tmp_path, clip):
    written(tmp_path / "1.mp4", clip.read_bytes()), written(tmp_path / "2.mp4", clip.read_bytes())
    assert len(recordings_in(tmp_path)) == 2


def test_pictures_are_upright_with_square_pixels(tmp_path):
    upright = np.zeros((128, 64, 3), np.uint8)
    upright[:32, :32, 0] = 255
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=64, height=64)
        stream.set_display_rotation(-90)
        stream.codec_context.sample_aspect_ratio = 2
        stored = np.ascontiguousarray(np.rot90(upright)[:, ::2])
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(stored)), *stream.encode()])
    picture = read(tmp_path)[1][0].picture
    assert picture.shape == (128, 64) and np.abs(picture.rgb().astype(int) - upright).mean() < 4
    assert np.abs(picture.rgb((64, 32)).astype(int) - upright[::2, ::2]).mean() < 6
    assert (picture.grey((4, 2)) > 40).tolist() == [[True, False], *[[False, False]] * 3]


@pytest.mark.parametrize(("step", "is_lapse"), [(2, False), (40, True)])
def test_every_frame_of_a_time_lapse_is_read(tmp_path, step, is_lapse):
    walker, scenes = np.random.default_rng(0).integers(150, 255, (6, 2, 3)).repeat(10, 0).repeat(10, 1), []
    for number in range(60):
        scenes.append(np.full((144, 256, 3), 60, np.uint8))
        scenes[-1][40:100, (left := number * step % 230) : left + 20] = walker
    file, frames = read(ffmpeg("-r", 30, "-i", "-", "-preset", "ultrafast", tmp_path / "a.mp4", frames=scenes))
    assert (len(frames), bool(file.notices)) == (60 if is_lapse else 10, is_lapse)
    assert frames[-1].clock - frames[-2].clock == pytest.approx(1 if is_lapse else 0.2, abs=0.01)


def test_sparse_frames_keep_their_times(tmp_path, clip):
    _, frames = read(ffmpeg("-i", clip, "-vf", "fps=1/3", tmp_path / "20250602_081530.mp4"))
    assert [frame.time.seconds - datetime(2025, 6, 2, 8, 15, 30).timestamp() for frame in frames] == [0, 3, 6, 9]
