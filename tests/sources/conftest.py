import time

import pytest

from footage import ffmpeg


@pytest.fixture(autouse=True)
def berlin(monkeypatch):
    """An hour ahead of UTC, and two in summer."""
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Twelve seconds, 180 frames with B-frames among them, and a keyframe every two seconds."""
    encoder = ["-c:v", "libx264", "-preset", "veryfast", "-g", 30, "-movflags", "+faststart"]
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    return ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x120:r=15:d=12", *encoder, path)
