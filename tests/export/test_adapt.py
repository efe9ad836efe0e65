from datetime import datetime

import pytest

from qareid.export import adapt
from qareid.runtime import Engine, Gallery
from qareid.runtime.gallery.erasure import ADAPTING

from helpers import crop, qareid, refusal


@pytest.fixture
def site(tmp_path, tiny_bundle):
    """Sixteen people on two cameras. They cross together, and a user has joined each one's two tracks."""
    with Gallery(tmp_path / "site", Engine.load(tiny_bundle("fp32"))) as gallery:
        for person in range(16):
            tracks = [
                gallery.add(
                    [crop(200 + person, 3 * day + shot) for shot in range(3)],
                    camera,
                    datetime(2026, 1, 1 + day),
                    person,
                )
                for day, camera in enumerate(["door", "yard"])
            ]
            assert all(len(track) == 3 for track in tracks)
        for person in range(16):
            owners = {each["person_id"] for each in gallery.sightings() if (each["sighting"] - 1) // 6 == person}
            if len(owners) > 1:
                gallery.merge(*owners)
    return tmp_path / "site"


@pytest.mark.parametrize("least_gain", [-100, 100])
def test_new_weights_are_kept_only_for_a_gain_and_forget_names_them(
    site, checkpoint, tiny_bundle, tmp_path, monkeypatch, least_gain
):
    monkeypatch.setattr(adapt, "LEAST_GAIN", least_gain)
    result = qareid("adapt", "--gallery", site, "--out", tmp_path / "out", "--checkpoint", checkpoint, "--max-steps", 2)
    is_new = Engine.load(tmp_path / "out").fingerprint != Engine.load(tiny_bundle("fp32")).fingerprint
    assert result["adapted"] == is_new == (least_gain < 0)
    assert result["before"]["queries"] == result["after"]["queries"] > 12 and not (site / ADAPTING).exists()
    (site / ADAPTING).mkdir()  # as a kill leaves it
    notices = qareid("forget", "P1", "--gallery", site).get("notices", [])
    assert [notice["path"] for notice in notices] == [str(tmp_path / "out")] * is_new and not (site / ADAPTING).exists()


def test_what_cannot_be_adapted_is_refused_before_any_training(site, gallery, tmp_path):
    assert "pass its own with --checkpoint" in refusal("adapt", "--gallery", site, "--out", tmp_path / "out")
    gallery.add(crop(0), "door")
    assert "takes 12 people" in refusal("adapt", "--gallery", gallery.store.folder, "--out", tmp_path / "out")
    assert "no part of a bundle" in refusal("adapt", "--gallery", gallery.store.folder, "--out", site)
