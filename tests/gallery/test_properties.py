import tempfile
from contextlib import suppress
from functools import cache
from itertools import count, pairwise
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from qareid.runtime import Gallery

from galleries import assert_sound, visits
from helpers import crop, pause, save, save_clip, walk

KINDS = ["add", "run", "kill", "rename", "overwrite", "name", "merge", "split", "forget"]
OPERATIONS = st.tuples(st.sampled_from(KINDS), st.integers(0, 9), st.integers(0, 60))


class Killed(BaseException):
    pass


class Site:
    """A camera folder, a gallery, and what the gallery must hold. Each picture is told by its bytes."""

    def __init__(self, folder, gallery):
        self.folder, self.gallery, self.shots = folder, gallery, count()
        self.owners, self.names, self.forgotten = {}, {}, set()  # identifiers by picture, and names by identifier

    def stored(self):
        rows = self.gallery.store.rows("SELECT image, person, source, camera FROM seen JOIN crops USING (id)")
        assert len({row["image"] for row in rows}) == len(rows)
        return {row["image"]: row for row in rows}

    def new_path(self, camera):
        (self.folder / "ab"[camera % 2]).mkdir(parents=True, exist_ok=True)
        return self.folder / "ab"[camera % 2] / f"20250602_08{next(self.shots):02}00.png"

    def run(self, killed_at=None):
        store, statements = self.gallery.store, count()
        execute = store.execute

        def dying(*arguments):
            if store.connection.in_transaction and next(statements) == killed_at:
                raise Killed
            return execute(*arguments)

        store.execute = dying
        with suppress(Killed):
            self.gallery.run(self.folder)
        store.execute = execute
        for image, row in self.stored().items():
            if not self.owners.get(image):
                self.owners[image] = row["person"] and f"P{row['person']}"
        if killed_at is None:
            assert_sound(self.gallery)
            stored = self.stored()
            for path in self.folder.rglob("*.png"):
                row = stored.get(path.read_bytes())
                assert path.read_bytes() in self.forgotten or (row["source"], row["camera"]) == (
                    bytes(path),
                    path.parent.name,
                )

    def do(self, kind, first, second):
        files, people = sorted(self.folder.rglob("*.png")), sorted(filter(None, set(self.owners.values())))
        file = files[first % len(files)] if files else None
        one, other = (people[index % len(people)] for index in (first, second)) if people else (None, None)
        own = [image for image, person in self.owners.items() if person == one]
        if kind in ("add", "overwrite"):
            save(file if kind == "overwrite" and file else self.new_path(first), crop(second % 3, next(self.shots)))
        elif kind == "rename":
            file.rename(self.new_path(second))
        elif kind in ("run", "kill") or not people:
            self.run(2 * second if kind == "kill" else None)
        elif kind == "name":
            self.names[one] = self.gallery.name(one, f"name {next(self.shots)}")["name"]
        elif kind == "merge" and one != other:
            self.gallery.merge(other, one)
            self.owners |= dict.fromkeys(own, other)
            self.names[other] = self.names.get(other) or self.names.get(one)
        elif kind == "split" and len(own) > 1:
            sighting = self.gallery.store.value("SELECT id FROM crops WHERE image = ?", own[0])
            self.owners[own[0]] = self.gallery.split(one, [sighting])["person_id"]
            assert self.owners[own[0]] not in people
        elif kind == "forget":
            self.gallery.forget(one)
            self.forgotten.update(own)
            self.owners = {image: person for image, person in self.owners.items() if person != one}

    def check(self):
        assert {image: row["person"] and f"P{row['person']}" for image, row in self.stored().items()} == self.owners
        assert self.forgotten.isdisjoint(self.owners)
        assert all(each["name"] == self.names.get(each["person_id"]) for each in self.gallery.people())


@settings(max_examples=25)
@given(st.lists(OPERATIONS, min_size=6, max_size=14))
@example([("name", 0, 0), ("rename", 0, 1), ("add", 0, 0), ("kill", 0, 20), ("overwrite", 0, 1), ("forget", 1, 0)])
def test_any_order_of_operations_keeps_what_was_seen_and_said(engine, operations):
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "g"), engine) as gallery:
        site = Site(Path(folder, "in").resolve(), gallery)
        for operation in [("add", 0, 0), ("add", 1, 0), ("add", 0, 1), ("run", 0, 0), *operations, ("run", 0, 0)]:
            site.do(*operation)
            site.check()


@pytest.fixture(scope="module")
def read_in_segments(engine, detector):
    frames = [*walk(0, 26), *pause(14), *walk(1, 26), *pause(4)]

    @cache
    def read(cuts):
        with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "g"), engine) as gallery:
            for start, end in pairwise([0, *cuts, 7]):
                save_clip(Path(folder, f"door/20250602_08000{start}.avi"), frames[10 * start : 10 * end])
            gallery.run(Path(folder, "door"), detector=detector)
            return visits(gallery), gallery.store.size_of("tracklets")

    return read


@settings(max_examples=5)
@given(st.sets(st.integers(1, 6), min_size=1))
@example({1, 2, 3, 4, 5, 6})
def test_a_clip_cut_into_segments_gives_the_same_visits(read_in_segments, cuts):
    whole = read_in_segments(())
    assert read_in_segments(tuple(sorted(cuts))) == whole and len(whole[0]) == 2
