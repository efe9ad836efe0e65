from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.sources.address import parse_source


@given(
    st.text("ab1@/#:?&= é\\'", min_size=1, max_size=12), st.sampled_from(["cam.invalid:554", "127.0.0.1", "[::1]:8554"])
)
def test_any_password_reaches_the_camera_and_nothing_else(password, host):
    source = parse_source(f"door=rtsp://admin:{password}@{host}/live")
    url = urlsplit(source.url)
    assert (unquote(url.password), url.username, url.path) == (password, "admin", "/live")
    assert (source.uri, source.name, source.is_live) == (f"rtsp://{host}/live", "door", True)
    assert "admin" not in repr(source)


@pytest.mark.parametrize(
    ("rest", "public"),
    [
        ("a:hunter2@cam/cam/realmonitor?channel=1&subtype=0", "cam/cam/realmonitor?channel=1&subtype=0"),
        ("cam/live?user=a@b.c&password=hun@ter2&channel=2", "cam/live?channel=2"),
        ("cam:554/live?pwd=x@hunter2", "cam:554/live"),
        ("cam/live?t=hunter2", "cam/live"),
        ("cam/user=a&password=hunter2&channel=1&stream=0.sdp", "cam?channel=1&stream=0.sdp"),
        ("cam/user=a_password=hunter2_channel=1_stream=0.sdp", "cam?channel=1&stream=0.sdp"),
        ("me@home.org:hunter2@cam/live", "cam/live"),
        ("127.0.0.1:554/a@b", "127.0.0.1:554/a@b"),
    ],
)
def test_an_unnamed_camera_is_named_by_its_address_less_secrets(rest, public):
    source = parse_source(f"rtsp://{rest}")
    assert (source.uri, source.name) == (f"rtsp://{public}", public)
    assert unquote(source.url) == f"rtsp://{rest}"


def test_passwords_come_from_the_environment_or_a_file(monkeypatch, tmp_path):
    address = "rtsp://admin:${DOOR}@cam/live"
    with pytest.raises(QaReidError, match="neither DOOR nor DOOR_FILE"):
        parse_source(address)
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfa%41@\r\n")
    monkeypatch.setenv("DOOR_FILE", str(tmp_path / "secret"))
    assert parse_source(address).url == "rtsp://admin:a%2541%40@cam/live"
    monkeypatch.setenv("DOOR", "b")
    assert parse_source(address).url == parse_source("rtsp://admin:%62@cam/live").url == "rtsp://admin:b@cam/live"


@pytest.mark.parametrize(
    "text", ["http://a:hunter2@cam/x", "a:hunter2@cam/x", "rtsp//a:hunter2@cam", "rtsp://a:hunter2"]
)
def test_a_mistyped_address_is_refused_without_its_password(text):
    with pytest.raises(QaReidError, match="rtsp://") as refusal:
        parse_source(text)
    assert "hunter2" not in repr(refusal.value)


def test_paths_may_hold_an_equals_sign(tmp_path):
    (folder := tmp_path / "site=a").mkdir()
    assert (parse_source(folder).name, parse_source(folder).path) == (None, folder)
    assert (parse_source(f"door={folder}").name, parse_source(f"door={folder}").path) == ("door", folder)
    with pytest.raises(FileError, match="site=b: no such folder"):
        parse_source(tmp_path / "site=b")


def test_errors_spell_out_terminal_codes():
    assert str(FileError("a\x1b[2J\udcff\né.jpg", "empty")) == r"a\x1b[2J\udcff\né.jpg: empty"
