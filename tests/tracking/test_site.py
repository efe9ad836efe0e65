import pytest

from qareid.runtime import FileError
from qareid.runtime.tracking.site import load_site
from qareid.runtime.tracking.zones import Zones

SITE = """
sources = ["archive"]

[cameras."Tür 1"]
source = "rtsp://viewer:secret@door/main"
watch = [[0, 0], [1, 0], [1, 1]]
least_height = 0.1

[cameras.yard]
ignore = [[[0, 0], [1, 0], [1, 1]], [[0, 0], [0.5, 0], [0, 1]]]
"""
TRIANGLE = ((0, 0), (1, 0), (1, 1))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_site_file_gives_sources_and_zones(tmp_path, encoding, newline):
    (path := tmp_path / "site.toml").write_text(SITE, encoding, newline=newline)
    site = load_site(path)
    assert site.sources == [str(tmp_path / "archive"), "Tür 1=rtsp://viewer:secret@door/main"]
    assert site.zones_of("Tür 1") == Zones(watch=(TRIANGLE,), least_height=0.1)
    assert site.zones_of("yard") == Zones(ignore=(TRIANGLE, ((0, 0), (0.5, 0), (0, 1))))
    assert site.zones_of("lobby") == Zones()
    assert "secret" not in repr(site)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[cameras.a]\nignored = []", "cameras.a has the unknown key 'ignored'"),
        ("[camera.a]", "unknown key 'camera'"),
        ("[[cameras]]", "headed"),
        ("[cameras]\na = 'rtsp://viewer:secret@door'", "cameras.a must be a table"),
        ("sources = 'archive'", "must be a list"),
        ("[cameras.a]\nsource = 3", "in quotes"),
        ("[cameras.a]\nwatch = [[0, 0], [640, 0], [640, 480]]", "not pixels"),
        ("[cameras.a]\nwatch = [[0, 0], [1, 1]]", "three points"),
        ("[cameras.a]\nwatch = [0, 0, 1, 0, 1, 1]", r"list of \[x, y\]"),
        ("[cameras.a]\nleast_height = 50", "from 0 to 1"),
        ('sources = ["C:\\Users"]', "single quotes"),
        ("sources = [rtsp://viewer:secret@door]", "not TOML.*line 1"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(tmp_path, text, cause):
    (path := tmp_path / "site.toml").write_text(text)
    with pytest.raises(FileError, match=cause) as refused:
        load_site(path)
    assert "secret" not in refused.value.reason
