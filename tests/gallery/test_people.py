import tempfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qareid.runtime import Gallery, QaReidError
from qareid.runtime.identity.linkage import Group, agglomerate
from qareid.runtime.inference.thresholds import Thresholds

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
    assert max(map(len, grouped(scores))) <= 7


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
    scores, vector = np.full((3, 3), 2.0), np.ones(2)
    assert grouped(scores, [Group([0], vector, person=1), Group([1], vector, person=2), Group([2], vector, [2])]) == [
        [],
        [2],
    ]
    assert grouped(scores, [Group([0], vector, person=1, named=True), Group([2], vector, [2])]) == [[], [2]]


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
    assert len(gallery.people()) == people and late["person"] == "Zoë" and late["sightings"] in (7, 13)
    assert len(gallery.sightings("Early")) in (7, 13)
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
    assert "nobody" in refusal("forget", "P2", *folder)
    assert "leave some" in refusal(
        "people", "split", "P3", *(each["sighting"] for each in gallery.sightings("P3")), *folder
    )
    assert "people takes" in refusal("people", "merge", "P3", *folder)


def stored_bytes(gallery):
    return b"".join(path.read_bytes() for path in gallery.store.folder.iterdir())


def test_forgetting_erases_everywhere_and_for_good(gallery, cameras, tmp_path, engine):
    gallery.run(cameras), gallery.name("P1", "Rumpelstiltskin")
    reader = Gallery(gallery.store.folder, engine)
    theirs, others = gallery.sightings("P1"), [each for each in gallery.sightings() if each["person_id"] != "P1"]
    reader.search(theirs[0]["source"], report=tmp_path / "why.html")
    rows = gallery.store.execute(
        "SELECT image, signature, vector FROM crops JOIN sightings USING (id) JOIN seen USING (id) WHERE person = 1"
    )
    traces = [b"Rumpelstiltskin", *(blob[-60:-20] for row in rows for blob in row)]
    assert sum(trace in stored_bytes(gallery) for trace in traces) > 0.9 * len(traces)

    assert qareid("forget", "Rumpelstiltskin", "--gallery", gallery.store.folder)["erased"] == len(theirs)
    assert not any(trace in stored_bytes(gallery) for trace in traces) and not (tmp_path / "why.html").exists()
    assert theirs[0]["source"] not in [
        match["source"] for match in reader.search(theirs[0]["source"], top=99)[0]["matches"]
    ]
    for path in cameras.rglob("*.jpg"):
        path.touch()
    gallery.run(cameras)
    assert gallery.sightings() == others
    assert gallery.run(cameras.rename(tmp_path / "moved"))["sightings"] == len(others)


def test_retention_erases_old_sightings_and_is_remembered(gallery, tmp_path):
    def seen(person, days_ago):
        save(tmp_path / f"in/{datetime.now() - timedelta(days_ago):%Y%m%d_%H%M%S}.png", crop(person))

    seen(0, 40), seen(1, 20), seen(2, 1), gallery.enroll("Ada", crop(3))
    assert gallery.run(tmp_path / "in")["sightings"] == 4
    assert gallery.run(tmp_path / "in", retain_days=30)["sightings"] == 3
    seen(4, 50)
    assert gallery.run(tmp_path / "in")["sightings"] == 3
    assert gallery.forget(older_than_days=0)["erased"] == 2 and [each["name"] for each in gallery.people()] == ["Ada"]


OPERATIONS = st.tuples(
    st.sampled_from(["add", "merge", "split", "forget", "name"]), st.integers(0, 9), st.integers(0, 9)
)


@settings(max_examples=15)
@given(st.lists(OPERATIONS, min_size=4, max_size=10))
def test_operations_lose_and_double_nothing(engine, operations):
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "g"), engine) as gallery:
        owners = {}  # by source
        for step, (operation, first, second) in enumerate([("add", 0, 1), *operations]):
            people = sorted(set(owners.values()))
            one, other = (people[index % len(people)] for index in (first, second)) if people else (None, None)
            own = [source for source, person in owners.items() if person == one]
            if operation == "add" or not people:
                added = [
                    save(Path(folder, f"in/{step}-{n}.png").resolve(), crop(who % 3, 9 * step + n))
                    for n, who in enumerate((first, first, second))
                ]
                gallery.run(Path(folder, "in"))
                found = {each["source"]: each["person_id"] for each in gallery.sightings()}
                owners |= {str(path): found[str(path)] for path in added}
            elif operation == "merge":
                gallery.merge(other, one)
                owners |= dict.fromkeys(own, other)
            elif operation == "split" and len(own) > 1:
                owners[own[0]] = gallery.split(one, own[:1])["person_id"]
                assert owners[own[0]] not in people
            elif operation == "forget":
                gallery.forget(one)
                owners = {source: person for source, person in owners.items() if person != one}
            elif operation == "name":
                gallery.name(one, f"name {step}")
            assert sorted((each["source"], each["person_id"]) for each in gallery.sightings()) == sorted(owners.items())
            assert {each["person_id"]: each["sightings"] for each in gallery.people()} == Counter(owners.values())
            assert gallery.store.totals()["people"] == len(set(owners.values()))


@pytest.mark.parametrize(("stored", "rise"), [({}, 9.21), ({"grouping_share": 0.75}, 6.91)])
def test_the_grouping_bar_takes_its_share_of_the_growth_and_all_of_it_in_older_bundles(stored, rise):
    thresholds = Thresholds(false_match_rate=0.03, naming=0.0, grouping=0.0, growth=2.0, **stored)
    assert (thresholds.to_name(100), thresholds.to_group(100)) == pytest.approx((9.21, rise), abs=0.01)
