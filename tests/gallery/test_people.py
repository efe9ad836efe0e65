from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from qareid.runtime import QaReidError
from qareid.runtime.identity.linkage import Group, agglomerate
from qareid.runtime.inference.thresholds import Thresholds
from qareid.runtime.synthetic import render_camera_folder

from helpers import crop, frame, qareid, refusal, save


def grouped(scores, groups=None, growth=0, sightings=12):
    engine = SimpleNamespace(match=lambda queries, gallery: scores[np.ix_(queries, gallery)])
    groups = groups or [Group([index], row - row.mean(), [index]) for index, row in enumerate(scores)]
    groups = agglomerate(engine, list, groups, Thresholds(0.01, 3, 0, growth), sightings)
    return sorted(sorted(group.visits) for group in groups)


def two_people():
    people = np.arange(12) // 6
    return np.where(people[:, None] == people, 5.0, -5.0)


def test_one_wrong_edge_does_not_chain_strangers():
    scores = two_people()
    scores[0, 11] = scores[11, 0] = 4.9
    assert grouped(scores) == [list(range(6)), list(range(6, 12))]
    scores[0, 11] = scores[11, 0] = 9
    assert grouped(scores) in (
        [[0, 1, 2, 3, 4, 5, 11], [6, 7, 8, 9, 10]],
        [[0, 6, 7, 8, 9, 10, 11], [1, 2, 3, 4, 5]],
        [[0, 11], [1, 2, 3, 4, 5], [6, 7, 8, 9, 10]],
    )


def test_the_bar_rises_with_the_gallery_and_not_with_its_loose_crops():
    assert len(grouped(two_people(), growth=3, sightings=12)) == 2
    assert len(grouped(two_people(), growth=3, sightings=1200)) == 12


@pytest.mark.parametrize(
    ("others", "crowd", "link", "joins"),
    [(400, -5, 1, True), (400, -0.5, 1, False), (400, -0.5, 4, True), (50, -0.5, 1, True)],
    ids=["stands out", "among look-alikes", "beyond doubt", "small gallery"],
)
def test_two_groups_must_beat_their_look_alikes(others, crowd, link, joins):
    owners = np.repeat(np.arange(2 + others), 4)
    scores = np.full((len(owners),) * 2, crowd, float)
    scores[:8, :8] = link
    vectors = np.random.default_rng(0).normal(size=(2 + others, 16))
    vectors[1] = vectors[0]
    groups = [Group(np.flatnonzero(owners == n).tolist(), vector, [n]) for n, vector in enumerate(vectors)]
    assert ([0, 1] in grouped(scores, groups, sightings=10_000)) == joins


def test_known_people_never_merge_and_a_name_takes_a_surer_score():
    vector = np.ones(2)

    def owners(score, *known):
        engine = SimpleNamespace(match=lambda queries, gallery: np.full((len(queries), len(gallery)), score))
        groups = agglomerate(engine, list, [*known, Group([2], vector, [2])], Thresholds(0.01, 3, 0, 0), 12)
        return {group.person: group.visits for group in groups}

    assert owners(2.0, Group([0], vector, person=1), Group([1], vector, person=2)) in ({1: [2], 2: []}, {1: [], 2: [2]})
    assert owners(2.0, Group([0], vector, person=1)) == {1: [2]}
    assert owners(2.0, Group([0], vector, person=1, named=True)) == {1: [], None: [2]}
    assert owners(4.0, Group([0], vector, person=1, named=True)) == {1: [2]}


@pytest.mark.parametrize(("usual", "shift"), [(None, 0), (-9, 0), (-4, 3), (6, 9), (8, 0)])
def test_thresholds_follow_a_site_where_strangers_look_alike(usual, shift):
    thresholds = Thresholds(0.03, 10, 7, 0, usual_score=-8).at_site(usual)
    assert (thresholds.to_name(5), thresholds.to_group(5)) == (10 + shift, 7 + shift)


def test_enrolling_names_a_known_person_and_one_still_to_come(gallery, cameras, tmp_path):
    folder = ["--gallery", gallery.store.folder]
    qareid("enroll", "Early", save(tmp_path / "early.png", crop(2, shot=30)), *folder)
    people = gallery.run(cameras)["people"]
    for _ in range(2):
        late = qareid("enroll", "Zoe\u0308", save(tmp_path / "late.png", crop(0, shot=30)), *folder)
    assert len(gallery.people()) == people and late["person"] == "Zoë"
    truth = {str(path): person for path, person in render_camera_folder(cameras, people=3).items()}
    for name, person, photo in (("Early", 2, "early.png"), ("Zoë", 0, "late.png")):
        sources = [each["source"] for each in gallery.sightings(name)]
        assert [source for source in sources if truth.get(source) != person] == [str(tmp_path / photo)]
        assert {path for path in truth if truth[path] == person and "20250602_" in path} <= set(sources)
    assert [each["person"] for each in gallery.search([crop(2, shot=31), crop(0, shot=31)])] == ["Early", "Zoë"]


def test_a_photo_of_two_cannot_be_enrolled(gallery, detector):
    with pytest.raises(QaReidError, match="shows 2 people"):
        gallery.enroll("Ada", frame((0, 40), (1, 300)), detector=detector)


def test_corrections_survive_later_runs(gallery, tmp_path):
    def run(shots):
        for person, shot in np.ndindex(3, shots):
            save(tmp_path / f"in/{person}-{shot}.png", crop(person, shot))
        gallery.run(tmp_path / "in")
        return {Path(each["source"]).stem: each["person"] for each in gallery.sightings()}

    folder = ["--gallery", gallery.store.folder]
    assert set(run(4).values()) == {"P1", "P2", "P3"}
    qareid("people", "name", "P2", "Ada", *folder)
    assert qareid("people", "merge", "P1", "Ada", *folder)["person_id"] == "P1"
    assert qareid("people", "split", "P3", tmp_path / "in/2-0.png", *folder)["person"] == "P4"
    after = run(5)
    assert {person for name, person in after.items() if name < "2"} == {"Ada"}
    assert (after["2-0"], after["2-1"]) == ("P4", "P3") and len(qareid("people", *folder)["people"]) == 3
    assert "merge them" in refusal("people", "name", "P3", "Ada", *folder)
    assert "looks like an identifier" in refusal("people", "name", "P3", "P9", *folder)
    assert "nobody" in refusal("forget", "P7", *folder)
    assert gallery.sightings("P2") == gallery.sightings("Ada")  # a merged identifier still resolves
    log = gallery.store.rows("SELECT kind, person, other, name FROM corrections ORDER BY id")
    assert [*map(tuple, log)] == [("name", 2, None, "Ada"), ("merge", 1, 2, "Ada"), ("split", 3, 4, None)]
    assert "leave some" in refusal(
        "people", "split", "P3", *(each["sighting"] for each in gallery.sightings("P3")), *folder
    )
    assert "people takes" in refusal("people", "merge", "P3", *folder)


@pytest.mark.parametrize(("stored", "rise"), [({}, 9.21), ({"grouping_share": 0.75}, 6.91)])
def test_the_grouping_bar_takes_its_share_of_the_growth_and_all_of_it_in_older_bundles(stored, rise):
    thresholds = Thresholds(false_match_rate=0.03, naming=0.0, grouping=0.0, growth=2.0, **stored)
    assert (thresholds.to_name(100), thresholds.to_group(100)) == pytest.approx((9.21, rise), abs=0.01)
