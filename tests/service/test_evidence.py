import csv
import zipfile
from hashlib import sha256
from pathlib import Path

from helpers import crop, qareid, refusal, save


def test_evidence_has_hashes_and_tells_confirmed_from_inferred(gallery, tmp_path):
    folder, out, name = gallery.store.folder, tmp_path / "case.zip", "=cmd|' /C calc'!A0"
    save(tmp_path / "in/door/20250602_080000.jpg", crop(0)), save(tmp_path / "in/door/20250602_090000.jpg", crop(1))
    gallery.run(tmp_path / "in")
    gallery.name(gallery.sightings()[0]["person_id"], name)
    save(tmp_path / "in/yard/20250602_100000.jpg", crop(0, 1))
    gallery.run(tmp_path / "in")
    result = qareid("evidence", name, "--gallery", folder, "--out", out)
    assert (result["confirmed"], result["inferred"], out.stat().st_mode & 0o777) == (1, 1, 0o600)
    with zipfile.ZipFile(out) as archive:
        files = {each: archive.read(each) for each in archive.namelist()}
    sums = files.pop("SHA256SUMS").decode().splitlines()
    assert sums == [f"{sha256(data).hexdigest()}  {each}" for each, data in files.items()]
    rows, sources = ([*csv.DictReader(files[f"{each}.csv"].decode().splitlines())] for each in ("sightings", "sources"))
    assert [(row["camera"], row["link"], row["basis"]) for row in rows] == [
        ("door", "confirmed", "name"),
        ("yard", "inferred", "model"),
    ]
    for row, source in zip(rows, sources, strict=True):
        data = Path(row["source"]).read_bytes()
        assert row["source_sha256"] == source["sha256"] == sha256(data).hexdigest() and files[row["crop"]] == data
    assert rows[0]["person"] == f"'{name}" and not any(b"20250602_090000" in data for data in files.values())
    assert gallery.store.column("SELECT action FROM audit") == ["export"]
    gallery.undo()
    assert qareid("evidence", result["person_id"], "--gallery", folder, "--out", out)["confirmed"] == 0


def test_evidence_replaces_no_other_file(gallery, tmp_path):
    gallery.enroll("Ada", crop(0))
    options = ["--gallery", gallery.store.folder, "--out"]
    assert "choose another name" in refusal("evidence", "Ada", *options, gallery.store.path)
    assert "nobody" in refusal("evidence", "Bo", *options, tmp_path / "a.zip") and not (tmp_path / "a.zip").exists()
    assert "no such file" in refusal("evidence", "Ada", *options, tmp_path / "missing/a.zip")
