import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from qareid.runtime import Gallery, QaReidError

from helpers import crop, pause, save_clip, walk


@pytest.mark.skipif(not find_spec("trackers"), reason="needs pip install --no-deps trackers")
def test_the_example_names_people_from_roboflows_tracks(tmp_path, detector, engine):
    clip = save_clip(tmp_path / "door.avi", walk(0) + pause(120) + walk(1))
    with Gallery(tmp_path / "gallery", engine) as gallery:
        gallery.enroll("Ada", crop(0))
        example = Path(__file__).parents[2] / "examples/own_tracker.py"
        done = subprocess.run(
            [sys.executable, example, clip, tmp_path / "gallery", detector], capture_output=True, text=True
        )
        assert sorted(done.stdout.splitlines()) == ["Ada 1 visits", "P2 1 visits"], done.stderr
        assert [each["camera"] for each in gallery.sightings("P2")] == ["door", "door"]


@pytest.mark.parametrize("time", [np.float32(60), np.int64(60)])
def test_numpys_numbers_and_views_are_taken_as_pythons(gallery, time):
    [first] = gallery.add(crop(0)[..., ::-1].copy()[..., ::-1], "door", time, np.int64(3))
    assert gallery.add(crop(0), "door", float(time), 3) == [first]
    assert gallery.add([], "door", time, 3) == []


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"crops": crop(0)[:0]}, "H x W x 3 uint8"),
        ({"crops": [None]}, "H x W x 3 uint8"),
        ({"crops": None}, "H x W x 3 uint8"),
        ({"time": float("nan")}, "time must be"),
        ({"time": [1]}, "time must be"),
        ({"time": np.datetime64("2025-06-02")}, "time must be"),
        ({"track": np.array([1, 2])}, "one number or name"),
        ({"track": -1}, "not yet confirmed"),
    ],
)
def test_what_a_tracker_may_pass_by_mistake_is_refused(gallery, given, cause):
    with pytest.raises(QaReidError, match=cause):
        gallery.add(**{"crops": crop(0), "camera": "door"} | given)
    assert gallery.sightings() == []
