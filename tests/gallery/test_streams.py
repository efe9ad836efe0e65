"""Watched folders, events and crops from other systems."""

import json
import os
import signal
from datetime import UTC, datetime, timedelta

import pytest

from qareid.runtime import Gallery, QaReidError
from qareid.runtime.gallery import events, lane
from qareid.runtime.gallery.run import Run
from qareid.runtime.sources import archive

from galleries import assert_sound, interrupt, visits
from helpers import call, crop, frame, pause, qareid, save, save_clip, walk


def told(heard):
    return [(each["type"], each["person"], each["visit"]) for each in heard]


def look_until(looks, condition):
    for _, look in zip(range(10), looks, strict=False):
        if condition(look):
            return look
    raise AssertionError("it did not happen")


def test_watching_waits_for_files_and_lets_others_search(gallery, tmp_path, engine):
    whole = save(tmp_path / "in/a.jpg", crop(0)).read_bytes()
    looks = gallery.watch(tmp_path / "in", interval=0)
    assert next(looks)["sightings"] == 1
    for end in (500, 900):
        (tmp_path / "in/b.jpg").write_bytes(whole[:end])
        look = next(looks)
        assert (look["backlog"], look["skipped"]) == (1, [])
    save(tmp_path / "in/b.jpg", crop(1))
    with Gallery(gallery.store.folder, engine) as other:
        assert other.search(crop(1))[0]["person"] is None
        assert [(look["backlog"], look["sightings"]) for look in (next(looks), next(looks))] == [(1, 1), (0, 2)]
        assert other.search(crop(1))[0]["person"] == "P2"


def test_a_watcher_outlasts_its_folder_and_tries_a_file_again(gallery, tmp_path, monkeypatch):
    folder = save(tmp_path / "in/a.jpg", crop(0)).parent
    looks = gallery.watch(folder, interval=0)
    next(looks), folder.rename(tmp_path / "away"), next(looks), next(looks)
    locked = save(tmp_path / "away/b.jpg", crop(1))
    with monkeypatch.context() as patch:
        patch.setattr(archive, "RETRY_AFTER", 0)
        patch.setattr(type(locked), "read_bytes", lambda path: os.read(-1, 1))
        locked.parent.rename(folder)
        look_until(looks, lambda look: [each["path"] for each in look["skipped"]] == [str(folder / "b.jpg")])
    assert look_until(looks, lambda look: look["sightings"] == 2)["skipped"] == []


def test_ignored_files_are_no_backlog_and_rewrite_nothing(gallery, tmp_path):
    save(tmp_path / "in/door/a.jpg", crop(0))
    looks = gallery.watch(tmp_path / "in", interval=0)
    next(looks)
    before = gallery.store.setting("changes")
    save(tmp_path / "in/door/thumbs/a.jpg", crop(0))
    assert [next(looks)["backlog"] for _ in range(3)][1:] == [0, 0] and gallery.store.setting("changes") == before


def test_a_tracklet_crosses_from_one_look_to_the_next(gallery, tmp_path, detector, monkeypatch):
    monkeypatch.setattr(events, "LEFT_AFTER", 0)
    (tmp_path / "in").mkdir()
    heard, frames = [], walk(0, 30)
    looks = gallery.watch(tmp_path / "in", detector=detector, interval=0, on_event=heard.append)
    for second in range(3):
        save_clip(tmp_path / f"in/20250602_08000{second}.mp4", frames[10 * second :][:10])
        look_until(looks, lambda look: look["read"])
    assert told(heard) == [("appeared", "P1", 1)]
    looks.close()
    assert told(heard)[1:] == [("left", "P1", 1)] and gallery.store.size_of("tracklets") == 1
    assert visits(gallery) == [("in", 0, pytest.approx(2.8, abs=0.21))]
    assert gallery.run(tmp_path / "in", detector=detector)["read"] == 0


@pytest.mark.parametrize("watching", [True, False])
def test_a_growing_clip_is_read_on_from_where_it_was(gallery, tmp_path, detector, monkeypatch, watching):
    clip, taken, take = save_clip(tmp_path / "in/a.avi", [*walk(0, 28), *walk(0, 28)[::-1]]), [], lane.Lane.take
    monkeypatch.setattr(
        lane.Lane, "take", lambda self, frame, *rest: taken.append(frame.number) or take(self, frame, *rest)
    )
    whole, looks = clip.read_bytes(), gallery.watch(clip.parent, detector=detector, interval=0)
    for share in (0.5, 0.8, 1):
        clip.write_bytes(whole[: int(share * len(whole))])
        [next(looks) for _ in range(3)] if watching else gallery.run(clip.parent, detector=detector)
    looks.close()
    assert len(set(taken)) == 28 and len(taken) - 28 <= (0 if watching else 28)  # from the start would be 36
    assert gallery.store.size_of("tracklets") == 1
    assert visits(gallery) == [("in", 0, pytest.approx(5.4, abs=0.21))]


def test_a_kill_keeps_the_start_of_a_clip_and_the_next_run_goes_on(tmp_path, detector):
    clip = save_clip(tmp_path / "in/a.mp4", [each for person in range(3) for each in (*walk(person), *pause(45))])
    run = ["run", clip, "--detector", detector, "--gallery", tmp_path / "g"]
    interrupt(("INSERT INTO tracklets", 3), signal.SIGKILL, *run)
    with Gallery(tmp_path / "g") as gallery:
        kept = [each["sighting"] for each in gallery.sightings()]
        assert (
            gallery.store.size_of("tracklets") == 2
            and json.loads(gallery.store.value("SELECT settled FROM recordings"))[0] > 6
        )
        assert qareid(*run)["visits"] == gallery.store.size_of("tracklets") == 3
        assert [each["sighting"] for each in gallery.sightings() if each["offset"] < 12] == kept


def test_events_are_all_that_stdout_holds_and_come_once_a_visit(tmp_path, detector):
    folder = ["--gallery", tmp_path / "g"]
    qareid("enroll", "Zoë", save(tmp_path / "zoe.png", frame((0, 40))), *folder, "--detector", detector)
    clip = save_clip(tmp_path / "in/door/20250602_080000.mp4", [*walk(0), *pause(40), *walk(0), *pause(), *walk(1)])
    run = ["run", clip.parents[1], *folder, "--detector", detector, "--events", "--json"]
    heard = [json.loads(line) for line in call(*run)[1].splitlines()]
    assert told(heard) == [("appeared", "Zoë", 2), ("left", "Zoë", 2), ("appeared", "P2", 3), ("left", "P2", 3)]
    first = {"type": "appeared", "person": "Zoë", "person_id": "P1", "visit": 2, "camera": "door"}
    assert heard[0] == first | {"time": "2025-06-02T08:00:00"} and heard[1]["time"].startswith("2025-06-02T08:00:07")
    assert call(*run, "--again")[1] == ""


def test_other_writers_corrections_become_events(gallery, tmp_path, engine):
    for person in range(3):
        save(tmp_path / f"in/{'abc'[person]}.png", crop(person))
    heard = []
    looks = gallery.watch(tmp_path / "in", interval=0, on_event=heard.append)
    next(looks)
    with Gallery(gallery.store.folder, engine) as other:
        other.name("P1", "Ada"), next(looks), other.merge("Ada", "P2"), next(looks)
        other.name("P3", "Rumpelstiltskin"), other.forget("P3"), looks.close()
    assert told(heard)[3:] == [
        ("named", "Ada", 1),
        ("merged", "Ada", 2),
        ("named", "Ada", 2),
        ("left", "Ada", 1),
        ("left", "Ada", 2),
    ]
    assert (heard[4]["merged_id"], heard[4]["person_id"]) == ("P2", "P1")


def test_a_watcher_leaves_another_runs_tracklets_to_it(gallery, tmp_path, engine, monkeypatch):
    (tmp_path / "watched").mkdir()
    heard, decide_on_files = [], Run.decide_on_files

    def after_a_look(run):
        if not run.is_endless:
            with Gallery(gallery.store.folder, engine) as other:
                assert next(other.watch(tmp_path / "watched", interval=0, on_event=heard.append))["people"] == 0
        decide_on_files(run)

    monkeypatch.setattr(Run, "decide_on_files", after_a_look)
    assert gallery.run(save(tmp_path / "a.png", crop(0)))["people"] == 1 and heard == []


def test_crops_from_another_tracker(gallery):
    def add(person, second, track, shot=0):
        return gallery.add([crop(person, shot)], camera="door", time=start + timedelta(seconds=second), track=track)

    start = datetime(2025, 6, 2, 8)
    [first] = add(0, 0, 7)
    assert (first["person"], first["camera"], first["time"]) == ("P1", "door", "2025-06-02T08:00:00")
    assert add(0, 0, 7) == [first] and len(gallery.sightings()) == 1
    assert add(0, 0, 8, shot=1)[0]["person"] == "P2"  # in the same frame, so someone else
    assert add(1, 5, 7)[0]["visit"] == first["visit"]  # the user's tracker is believed
    assert add(2, 3600, 7)[0]["person"] == "P3"  # until it may have restarted
    gallery.forget("P3")
    assert add(2, 3608, 7, shot=1) == add(2, 3616, 7, shot=2) == []
    gallery.forget("P1")  # a blend of two people, who resembles many
    for _ in range(2):
        loose = gallery.add([crop(3), crop(4)], "yard", start.replace(tzinfo=UTC).timestamp())
    assert [each["person"] for each in loose] == ["P4", "P5"] and len(gallery.sightings()) == 3
    with pytest.raises(QaReidError, match="time must be"):
        gallery.add(crop(0), "door", time=1.7e12)
    assert_sound(gallery), gallery.close()
    assert len((gallery.store.folder / "sightings.csv").read_text().splitlines()) == 4


def test_a_poor_first_view_is_merged_when_better_ones_come(gallery):
    gallery.enroll("Ada", crop(0))
    [first] = gallery.add(crop(0)[::-1] // 4, "door", time=0, track=1)
    later = gallery.add([crop(0, shot) for shot in range(1, 12)], "door", time=1, track=1)
    assert (first["person"], later[0]["person"], later[0]["visit"]) == ("P2", "Ada", first["visit"])
    assert gallery.sightings("P2") == gallery.sightings("Ada")
