import shutil
import time
from datetime import datetime, timedelta

import numpy as np
import pytest

from qareid.runtime import Gallery
from qareid.runtime.tracking.detector import Detector

from galleries import remarks, stored_bytes
from helpers import call, crop, qareid, save, save_clip, walk

DAY = 86_400


def test_forgetting_erases_everywhere_and_for_good(gallery, cameras, tmp_path, engine):
    gallery.run(cameras), gallery.name("P1", "Rumpel"), gallery.name("P1", "Rumpelstiltskin")
    gallery.enroll("Rumpelstiltskin", save(tmp_path / "Rumpel.png", crop(0, 70)))
    gallery.merge(
        "P1",
        gallery.name(gallery.split("P1", [gallery.sightings("P1")[0]["sighting"]])["person"], "Rumpel 2")["person"],
    )
    theirs, others = gallery.sightings("P1"), [each for each in gallery.sightings() if each["person_id"] != "P1"]
    rows = gallery.store.rows(
        "SELECT image, signature, vector FROM crops JOIN sightings USING (id) JOIN seen USING (id) WHERE person = 1"
    )
    traces = [b"Rumpel", *(blob[-60:-20] for row in rows for blob in row)]
    with Gallery(gallery.store.folder, engine) as reader:
        reader.search(theirs[0]["source"], report=tmp_path / "why.html")
        stored = stored_bytes(gallery.store.folder)
        assert sum(trace in stored for trace in traces) > 0.9 * len(traces)

        assert qareid("forget", "Rumpelstiltskin", "--gallery", gallery.store.folder)["erased"] == len(theirs)
        stored = stored_bytes(gallery.store.folder)
        assert not any(trace in stored for trace in traces) and not (tmp_path / "why.html").exists()
        assert len(reader.search(theirs[0]["source"], top=99)[0]["matches"]) == len(others)
    gallery.run(cameras, again=True)
    assert gallery.sightings() == others
    assert gallery.run(cameras.rename(tmp_path / "moved"), again=True)["sightings"] == len(others)


def test_no_better_detector_brings_a_forgotten_person_back(gallery, tmp_path, detector, monkeypatch):
    """The first sees only the top half of a person, and only near the end of their way."""
    detect = Detector.__call__

    def poorly(self, *arguments):
        boxes = detect(self, *arguments)
        boxes[:, 3] = np.mean(boxes[:, [1, 3]], 1)
        return boxes[boxes[:, 0] > 80]

    clip = save_clip(tmp_path / "in/a.mp4", walk(0, 28))
    with monkeypatch.context() as patch:
        patch.setattr(Detector, "__call__", poorly)
        assert gallery.run(clip, detector=detector)["people"] == 1
    gallery.forget("P1")
    assert gallery.run(clip, detector=detector, again=True)["sightings"] == 0


@pytest.mark.parametrize("how", ["moved", "copied"])
def test_a_gallery_erases_its_own_pages_and_no_others(tmp_path, how):
    site, photo = tmp_path / "site", save(tmp_path / "a.png", crop(0))
    with Gallery(site / "g") as gallery, Gallery(tmp_path / "other") as other:
        gallery.enroll("Ada", photo), other.enroll("Grace", crop(1))
        for page in (site / "g/search.html", site / "beside.html", tmp_path / "far.html", tmp_path / "reused.html"):
            gallery.search(photo, report=page)
        other.search(photo, report=tmp_path / "reused.html")
    (shutil.move if how == "moved" else shutil.copytree)(site, tmp_path / "new")
    qareid("forget", "Ada", "--gallery", tmp_path / "new/g")
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.html") if path.name != "report.html"}
    originals = {"site/g/search.html", "site/beside.html", "far.html"} if how == "copied" else set()
    assert left == {"reused.html", *originals}


@pytest.fixture
def seen(tmp_path):
    return lambda person, days_ago: save(
        tmp_path / f"in/{datetime.now() - timedelta(days_ago):%Y%m%d_%H%M%S}.png", crop(person)
    )


def test_retention_says_what_expired_is_remembered_and_blocks_nothing(gallery, tmp_path, seen):
    seen(0, 40), seen(1, 20), seen(2, 1), gallery.enroll("Ada", crop(3))
    assert gallery.run(tmp_path / "in")["sightings"] == 4
    _, out, log = call("run", tmp_path / "in", "--gallery", gallery.store.folder, "--retain", 30)
    assert "3 sightings of" in out and "1 sightings expired" in out and "after 30 days" in log
    late = seen(4, 50)
    for _ in range(2):
        result = gallery.run(tmp_path / "in")
        assert result["sightings"] == 3 and list(remarks(result)) == [late.name]
    assert "older than the retention period" in remarks(result)[late.name] and "its name" in remarks(result)[late.name]
    late.rename(late.with_stem(f"{datetime.now() - timedelta(2):%Y%m%d_%H%M%S}"))  # its camera's clock was wrong
    assert gallery.run(tmp_path / "in")["sightings"] == 4
    result = gallery.run(tmp_path / "in", retain_days=0)
    assert (result["sightings"], result["skipped"]) == (5, [])
    assert gallery.forget(older_than_days=0)["erased"] == 4 and gallery.run(tmp_path / "in", again=True)["people"] == 1


def test_a_clock_that_leaps_erases_nothing_without_consent(gallery, tmp_path, seen, monkeypatch):
    def run_in(days, **options):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now + days * DAY)
            return gallery.run(tmp_path / "in", retain_days=30, **options)

    now = time.time()
    seen(0, 28), seen(1, 1), gallery.run(tmp_path / "in"), gallery.name("P2", "Ada")
    for _ in range(2):
        result = run_in(365)
        assert (result["sightings"], result["expired"]) == (2, 0)
        assert "--trust-clock" in remarks(result, "notices")["gallery"]
    assert run_in(5)["expired"] == 1 and [each["name"] for each in gallery.people()] == ["Ada"]
    assert run_in(365, trust_clock=True)["sightings"] == 0
    assert run_in(0)["sightings"] == 2
