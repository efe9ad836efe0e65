import sys
from contextlib import redirect_stderr
from io import StringIO
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from patterns import between, pattern_engine, picture

from qareid.cli.main import main
from qareid.runtime import Gallery, QaReidError
from qareid.runtime.evaluation.metrics import pairwise_figures
from qareid.runtime.store import clusters

from galleries import assert_sound, copy_of_the_model, stored_bytes
from helpers import call, crop, frame, qareid, refusal, save

DAY = 86_400
MINUTES = count(1_750_000_000 // DAY * DAY, 60)


@pytest.fixture
def site(tmp_path):
    with Gallery(tmp_path / "site", pattern_engine()) as gallery:
        yield gallery
        assert_sound(gallery)
        assert not gallery.store.rows(
            "SELECT 1 FROM members AS m LEFT JOIN clusters AS c ON c.id = cluster WHERE m.person IS NOT c.person"
        )


def see(site, image, camera="door", day=0):
    return site.add(image, camera, next(MINUTES) % (DAY // 2) + DAY * (20_000 + day) + DAY // 4)[0]


def owners(site):
    return [each["person"] for each in sorted(site.sightings(), key=lambda each: each["sighting"])]


@pytest.mark.parametrize("recent", [2, 4096])
def test_people_come_out_right_one_crop_at_a_time(site, monkeypatch, recent):
    monkeypatch.setattr(clusters, "MOST_RECENT", recent), monkeypatch.setattr(clusters, "ROWS_AT_ONCE", 5)
    labels = np.random.default_rng(0).permutation(list(np.ndindex(12, 2, 3)))
    for person, shot, camera in labels.tolist():
        see(site, picture(person, shot, camera), f"camera {camera}")
    assert set(pairwise_figures(owners(site), labels[:, 0], labels[:, 2]).values()) == {1.0}


def bridge(site):
    """Two sides of one person, which match only once views between them have come."""
    for share in (0.4, 0.6) * 3:
        see(site, between(0, 1, share, next(MINUTES)), "hall")


def test_unnamed_people_merge_as_evidence_grows_and_their_identifiers_last(site, tmp_path):
    assert [see(site, between(0, 1, share))["person"] for share in (0, 1)] == ["P1", "P2"]
    for shot, share in enumerate((0.4, 0.6) * 3):
        save(tmp_path / f"hall/{'abcdef'[shot]}.png", between(0, 1, share, shot))
    events = []
    site.run(tmp_path / "hall", on_event=events.append)
    assert [(each["merged_id"], each["person_id"]) for each in events if each["type"] == "merged"] == [("P2", "P1")]
    assert set(owners(site)) == {"P1"} and site.sightings("P2") == site.sightings("P1")


@pytest.mark.parametrize("said", ["names", "reject", "split", "one frame", "format 1"])
def test_what_is_known_of_two_people_keeps_them_apart(site, said):
    for track, share in enumerate((0, 0 if said == "split" else 1)):
        site.add(between(0, 1, share, track), "door", 0 if said == "one frame" else 60 * track, track)
    match said:
        case "names":
            site.name("P1", "Ada"), site.name("P2", "Bob")
        case "reject":
            site.reject("P1", "P2")
        case "split":
            site.split("P1", [2])
        case "format 1":
            site.store.execute("UPDATE people SET inherited = 1")
    bridge(site)
    first, second, *_ = owners(site)
    assert first != second
    assert [each["other_id"] for each in site.suggest("P1")] == (["P2"] if said == "format 1" else [])


def test_a_name_does_not_spread_along_a_chain(site):
    site.enroll("Ada", between(0, 1, 0))
    names = [see(site, between(0, 1, share, shot))["person"] for shot, share in enumerate(np.linspace(0.1, 1, 19))]
    assert names[0] == "Ada" and owners(site)[-1] != "Ada" and len(site.people()) == 2
    assert site.preview_forget("Ada")["likely_same"][0]["other"] == owners(site)[-1]


def test_enrolling_names_only_the_tracklets_that_match_the_photo(site):
    for shot, share in enumerate(np.linspace(0, 1.1, 9)):
        see(site, between(0, 1, share, shot))
    assert set(owners(site)) == {"P1"}
    assert site.enroll("Ada", between(0, 1, 0, shot=50))["person_id"] == "P1"
    assert (owners(site)[0], owners(site)[8]) == ("Ada", "P2")


def test_an_enrolled_photo_is_no_visit_and_a_visit_is_last_seen_at_its_end(site):
    ada = site.enroll("Ada", [picture(0, shot) for shot in range(20, 28)])
    assert (ada["sightings"], ada["visits"], ada["cameras"], ada["last_seen"]) == (8, 0, [], None)
    seen = [site.add(picture(0, second), "door", 1e9 + second, track=1)[0] for second in (1, 9)]
    [ada] = site.people()
    assert [ada[key] for key in ("visits", "cameras", "first_seen", "last_seen")] == [
        1,
        ["door"],
        *(each["time"] for each in seen),
    ]


def test_other_clothes_on_another_day_are_suggested_and_both_outfits_then_take_the_name(site):
    for person, outfit, day in ((0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 1)):
        see(site, picture(person, shot=outfit, outfit=outfit), day=day)
    site.name("P4", "Ada")
    [found] = site.suggest()
    assert (found["person"], found["other"], found["clothes"], found["other_sightings"]) == (
        "Ada",
        "P1",
        "changed",
        [1],
    )
    site.reject("P1", "Ada")
    assert site.suggest() == [] and site.undo()["undone"] == "reject" and site.suggest() == [found]
    site.merge("Ada", "P1")
    assert [see(site, picture(0, 5, outfit=outfit))["person"] for outfit in (0, 1)] == ["Ada", "Ada"]


def test_every_correction_can_be_undone_in_turn(site):
    for person, shot in np.ndindex(4, 2):
        see(site, picture(person, shot))
    changes = [
        lambda: site.name("P1", "Ada"),
        lambda: site.name("P1", "Adeline"),
        lambda: site.enroll("Roberta", picture(1, 9)),
        lambda: site.enroll("Cyrilla", picture(7)),
        lambda: site.merge("P3", "P4"),
        lambda: site.merge("Adeline", "Roberta", "P3"),
        lambda: site.split("Adeline", [1]),
    ]
    states = []
    for change in changes:
        states.append((site.people(), owners(site)))
        result = change()
        assert ("'Roberta' is dropped" in str(result.get("notices"))) == (change is changes[5])
    for state in reversed(states):
        site.undo()
        assert (site.people(), owners(site)) == state
        assert 8 in [each["sighting"] for each in site.sightings("P4")]
    assert b"Cyrilla" not in stored_bytes(site.store.folder)
    with pytest.raises(QaReidError, match="no correction to undo"):
        site.undo()


def test_those_who_joined_after_a_merge_go_back_with_their_own_side(site):
    see(site, picture(0)), see(site, picture(1)), site.merge("P1", "P2")
    see(site, picture(0, 1)), see(site, picture(1, 1)), site.undo()
    assert owners(site) == ["P1", "P2", "P1", "P2"]


@pytest.mark.parametrize(
    ("people", "cut", "moved"),
    [("0011", False, "--PP"), ("0011 0", False, "--PP-"), ("0000 0", False, "PPPP-"), ("0000 0", True, "--PP-")],
)
def test_split_cuts_a_tracklet_that_followed_two_people(site, people, cut, moved):
    for second, person in enumerate(people):
        if person != " ":
            site.add(picture(int(person), second), "door", second + 60 * (second > 4), track=1)
    site.merge("P1", *(each["person"] for each in site.people()))
    other = site.split("P1", [3, 4], cut)["person"]
    assert "".join("P" if each == other else "-" for each in owners(site)) == moved
    pieces = "SELECT count(*) FROM pieces JOIN members USING (tracklet) WHERE person = ?"
    assert site.store.value(pieces, int(other[1:])) == moved.count("P")
    assert site.forget(other)["erased"] == moved.count("P")


def test_photos_of_one_person_are_pooled(site):
    for person in range(2, 8):
        see(site, picture(person))
    own = see(site, between(0, 1, 0))["person"]
    photos = [between(0, other, 0.86) for other in range(10, 26)]
    singly, [pooled] = site.search(photos), site.search(photos, same_person=True)
    assert pooled["person"] == own and sum(each["person"] == own for each in singly) < len(photos) / 2
    best, second, *_ = pooled["matches"]
    assert best["false_match"] < 0.001 < second["false_match"] and best["score"] > pooled["threshold"]


def test_enrolling_names_a_known_person_and_one_still_to_come(gallery, tmp_path):
    folder = ["--gallery", gallery.store.folder]
    qareid("enroll", "Early", save(tmp_path / "early.png", crop(2, shot=30)), *folder)
    gallery.run([save(tmp_path / f"in/{person}-{shot}.png", crop(person, shot)) for person, shot in np.ndindex(3, 4)])
    for _ in range(2):
        late = qareid("enroll", "Zoe\u0308", save(tmp_path / "late.png", crop(0, shot=30)), *folder)
    assert (late["person"], late["sightings"], len(gallery.people())) == ("Zoë", 5, 3)
    assert {Path(each["source"]).name[0] for each in gallery.sightings("Early")} == {"2", "e"}
    assert [each["person"] for each in gallery.search([crop(2, shot=31), crop(0, shot=31)])] == ["Early", "Zoë"]


def test_a_photo_of_two_cannot_be_enrolled(gallery, detector):
    with pytest.raises(QaReidError, match="shows 2 people"):
        gallery.enroll("Ada", frame((0, 40), (1, 300)), detector=detector)


def test_the_commands_corrections_survive_later_runs(gallery, tmp_path):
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
    everything = (each["sighting"] for each in gallery.sightings("P3"))
    assert "leave some" in refusal("people", "split", "P3", *everything, *folder)
    assert "people takes" in refusal("people", "merge", "P3", *folder)
    assert "both P1" in refusal("people", "reject", "P2", "Ada", *folder)
    assert "may be" in call("people", "suggest", *folder)[1]
    assert call("people", "undo", *folder)[1] == "Undone: split P3 P4\n"


class Terminal(StringIO):
    def isatty(self):
        return True


def test_forget_shows_what_it_erases_asks_only_on_a_terminal_and_needs_no_model(tmp_path, monkeypatch):
    folder, bundle = ["--gallery", str(tmp_path / "g")], copy_of_the_model(tmp_path / "bundle", "mine")
    for person, name in enumerate(("Ada", "Bob")):
        qareid("enroll", name, save(tmp_path / "a.png", crop(person)), *folder, "--bundle", bundle)
    assert qareid("forget", "Ada", "--dry-run", *folder)["person"]["sightings"] == 1
    for answer, status in (("\n", 1), ("y\n", 0)):
        monkeypatch.setattr(sys, "stdin", Terminal(answer))
        with redirect_stderr(Terminal()) as shown:
            assert main(["forget", "Ada", *folder]) == status
        assert "Ada" in shown.getvalue() and "[y/N]" in shown.getvalue()
    bundle.rename(tmp_path / "gone")
    assert qareid("forget", "Bob", *folder)["people"] == 0
