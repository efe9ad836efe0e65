"""Making footage with FFmpeg, and reading it with no gallery."""

import shutil
import subprocess

import pytest

from qareid.runtime.sources.address import parse_source
from qareid.runtime.sources.archive import Archive
from qareid.runtime.sources.recordings import gather


def ffmpeg_command(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    return ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]


def ffmpeg(*arguments, frames=None):
    """Returns the last argument, which is the file that it writes. `frames` are RGB arrays for its input `-`."""
    arguments[-1].parent.mkdir(parents=True, exist_ok=True)
    if frames is not None:
        arguments = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{1}x{0}".format(*frames[0].shape), *arguments)
    subprocess.run(ffmpeg_command(*arguments), input=b"".join(map(bytes, frames or ())), check=True)
    return arguments[-1]


def archive_of(*sources, cameras=None):
    return Archive(map(parse_source, sources), cameras)


def files_in(*sources):
    archive = archive_of(*sources)
    return archive.files(archive.stamps)


def recordings_in(*sources):
    return list(gather(files_in(*sources)))


def read(path, **options):
    """A file, and its frames."""
    [file] = files_in(path)
    return file, list(file.frames(**options))
