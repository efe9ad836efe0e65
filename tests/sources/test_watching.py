import os
import shutil

import pytest

from qareid.runtime.sources import archive as archives
from qareid.runtime.sources import tree

from footage import archive_of


def write(path, data=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def given(archive, looks=3):
    return sorted(os.path.basename(path) for _ in range(looks) for path in archive.changes())  # noqa: PTH119


def test_nothing_that_may_be_footage_is_passed_over_without_a_word(tmp_path):
    folder = tmp_path / "in"
    for name in ("good.JPG", "raw.CR2", "export.zip", "a.mp4.part", "notes.txt", ".hidden.jpg", "../far/b.jpg"):
        write(folder / name)
    links = {
        "gone.jpg": "../no",
        "nas": "../nas",
        "loop": ".",
        "twin.jpg": "good.JPG",
        "far": "../far",
        "far2": "../far",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.jpg")
    archive = archive_of(folder)
    assert given(archive) == ["b.jpg", "good.JPG"]
    skipped = {each.path.name for each in archive.skipped}
    assert skipped == {"raw.CR2", "export.zip", "gone.jpg", "nas", "loop", "far2", "pipe.jpg"}
    assert [each.path.name for each in archive.notices] == ["a.mp4.part"]
    write(tmp_path / "nas/c.jpg")
    assert given(archive) == ["c.jpg"]


def test_a_link_to_the_folder_above_doubles_nothing(tmp_path):
    write(tmp_path / "in/a.jpg").with_name("up").symlink_to(tmp_path)
    assert given(archive_of(tmp_path / "in")) == ["a.jpg"]


def test_each_change_is_given_once_it_has_settled(tmp_path):
    old = write(tmp_path / "a/old.jpg")
    archive = archive_of(tmp_path)
    assert (given(archive, 1), given(archive)) == (["old.jpg"], [])
    for size in (1, 2, 3):
        write(tmp_path / "b/c/new.jpg", b"x" * size)
        assert given(archive, 1) == []
    assert given(archive) == ["new.jpg"]
    os.utime(write(old, b"y"), (5, 5))
    assert given(archive) == ["old.jpg"]
    shutil.rmtree(tmp_path / "b")
    assert (given(archive), list(archive.stamps)) == ([], [str(old)])


def test_a_clip_that_never_settles_is_given_as_it_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "GROWING_INTERVAL", 0)
    archive, seen = archive_of(tmp_path), []
    for size in range(1, 5):
        write(tmp_path / "a.ts", b"x" * size)
        seen += given(archive, 1)
    assert seen == ["a.ts"] * 2


@pytest.mark.parametrize("source", ["in", "in/a.jpg"])
def test_a_source_may_be_away(tmp_path, caplog, source):
    write(tmp_path / "in/a.jpg")
    archive = archive_of(tmp_path / source)
    given(archive), (tmp_path / "in").rename(tmp_path / "out")
    assert given(archive) == [] and len(caplog.messages) == 1 and "away" in caplog.text
    (tmp_path / "out").rename(tmp_path / "in")
    assert (given(archive), archive.skipped) == (["a.jpg"], []) and "back" in caplog.text


def test_a_file_is_given_again_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "RETRY_AFTER", 0)
    archive = archive_of(write(tmp_path / "a.jpg").parent)
    given(archive), archive.retry(str(tmp_path / "a.jpg"))
    assert given(archive) == ["a.jpg"]


def test_an_idle_look_checks_few_files_and_in_time_all(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "RECENT", 5), monkeypatch.setattr(tree, "SWEEP_SHARE", 0)
    paths = [write(tmp_path / f"{number % 20}/{number}.jpg") for number in range(200)]
    os.utime(paths[77], (5, 5))
    archive, calls, stat = archive_of(tmp_path), [], os.stat
    assert len(given(archive)) == 200
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path: calls.append(path) or stat(path))
        archive.changes()
    assert len(calls) <= 21
    write(paths[77], b"overwritten")
    assert given(archive, 90) == ["77.jpg"]
