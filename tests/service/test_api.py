import json
import os
from itertools import islice

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from qareid.runtime.inference.images import decode_image

from galleries import stored_bytes
from helpers import crop, frame, pause, python, qareid, save, save_clip, walk
from services import ok, photo, send


def test_people_and_search_answer_as_the_commands_do(shared, site, tmp_path, detector):
    assert ok(shared.get("/api/people")) == qareid("people", "--gallery", site)
    for image in (crop(1, 30), frame((0, 40), (2, 300))):
        path = save(tmp_path / "photo.png", image)
        expected = qareid("search", path, "--gallery", site, "--detector", detector)
        for result in expected["results"]:
            result["query"] = path.name
        assert ok(shared.post("/api/search", files={"photo": photo(image)})) == expected
    assert len(ok(shared.post("/api/detect", files={"photo": photo(image)}))["people"]) == 2


@pytest.mark.parametrize("way", ["data", "params"])
def test_a_search_takes_its_options_either_way(shared, way):
    options = {"top": 50, "camera": "lobby", "since": "2025-06-03", "until": "2025-06-03", "clothes": "changed"}
    [result] = ok(shared.post("/api/search", files={"photo": photo(crop(1))}, **{way: options}))["results"]
    assert [(each["camera"], each["time"][:10]) for each in result["matches"]] == [("lobby", "2025-06-03")] * 6


def test_a_sighting_is_searched_for_and_explained(shared):
    [result] = ok(shared.post("/api/search", data={"sighting": 5}))["results"]
    assert 5 in [each["sighting"] for each in result["matches"]]
    assert len(ok(shared.post("/api/explain", data={"sighting": 5, "match": 5}))["links"]) > 2


@pytest.mark.parametrize("kind", ["people", "visits", "sightings"])
def test_lists_come_in_pages(shared, kind):
    whole = ok(shared.get(f"/api/{kind}"))[kind]
    pages = [shared.get(f"/api/{kind}", params={"limit": 2, "offset": start}) for start in range(0, len(whole), 2)]
    assert [each for page in pages for each in ok(page)[kind]] == whole and len(pages) > 1
    assert {page.headers["x-total-count"] for page in pages} == {str(len(whole))}


def test_lists_are_filtered_by_camera_and_period(shared):
    filters = {"camera": "entrance", "since": "2025-06-02T08:30", "until": "2025-06-02"}
    visits = ok(shared.get("/api/visits", params=filters))["visits"]
    assert {each["start"][11:16] for each in visits} == {"08:47", "09:34"} and visits[0]["start"] > visits[-1]["start"]
    people = ok(shared.get("/api/people", params=filters))["people"]
    assert {each["person_id"] for each in people} == {each["person_id"] for each in visits}
    assert len(ok(shared.get("/api/sightings", params=filters))["sightings"]) == 4


@pytest.mark.parametrize(
    ("path", "options", "status", "cause"),
    [
        ("search", {"files": {"photo": ("a.jpg", b"text")}}, 400, "a.jpg: not an image"),
        ("search", {"files": {"photo": ("a.jpg", b"")}}, 400, "empty"),
        ("search", {"files": {"photo": photo(frame())}}, 400, "nobody"),
        ("search", {}, 422, "photo"),
        ("search", {"data": {"sighting": 10**30}}, 422, "sighting"),
        ("search", {"data": {"sighting": 999}}, 404, "no such"),
        ("search", {"data": {"sighting": 1, "since": "soon"}}, 422, "since"),
        ("search", {"data": {"sighting": 1, "camera": "roof"}}, 400, "roof"),
        ("sightings", {"files": {"crop": photo(crop(0))}, "data": {"camera": "a", "time": "nan"}}, 400, "time"),
        ("people/P999/name", {"json": {"name": "Ada"}}, 404, "P999"),
        ("people/P1/name", {"json": {"name": "P7"}}, 400, "cannot be a name"),
    ],
)
def test_bad_requests_name_their_cause(shared, path, options, status, cause):
    response = shared.post(f"/api/{path}", **options)
    assert response.status_code == status and cause in response.json()["detail"]


def test_metrics_are_prefixed_and_name_nobody(shared):
    ok(shared.get("/api/people/P1"))
    text = shared.get("/metrics").text
    families = {each.name: each for each in text_string_to_metric_families(text)}
    assert all(name.startswith("qareid_") for name in families) and "P1" not in text
    assert families["qareid_sightings"].samples[0].value == 36
    assert "person" in {each.labels["route"] for each in families["qareid_request_seconds"].samples}


def test_corrections_are_audited_until_the_person_is_erased(client, gallery):
    first, again, second = send(client, 0, track=1), send(client, 0, shot=1, track=1), send(client, 1, track=2)
    one, other = first["person_id"], second["person_id"]
    assert again["person_id"] == one != other
    ok(client.post(f"/api/people/{one}/name", json={"name": "Rumpelstiltskin"}))
    assert ok(client.post("/api/people/Rumpelstiltskin/merge", json={"others": [other]}))["sightings"] == 3
    assert ok(client.get(f"/api/people/{other}"))["person_id"] == one
    assert ok(client.post("/api/undo"))["undone"] == "merge"
    ok(client.post(f"/api/people/{one}/reject", json={"other": other}))
    assert ok(client.get("/api/suggestions")) == {"suggestions": []}
    cut = ok(client.post(f"/api/people/{one}/split", json={"sightings": [again["sighting"]], "cut": True}))
    named = {"files": {"photo": photo(crop(0, 2), "Rumpelstiltskin.png")}, "data": {"name": "Rumpelstiltskin"}}
    assert (cut["sightings"], ok(client.post("/api/enroll", **named))["person_id"]) == (1, one)
    ok(client.post("/api/search", files=named["files"]))
    assert client.get(f"/api/people/{one}/evidence").content.startswith(b"PK")
    entries = ok(client.get("/api/audit"))["audit"][::-1]
    done = ["name", "merge", "undo", "reject", "split", "enroll", "search", "export"]
    assert [each["action"] for each in entries] == done and entries[0]["person"] == "Rumpelstiltskin"
    assert ok(client.get(f"/api/people/{one}/forget"))["person"]["sightings"] == 2
    assert ok(client.delete(f"/api/people/{one}"))["erased"] == 2
    audit = client.get("/api/audit")
    assert len(ok(audit)["audit"]) == len(done) + 1 and f'"{one}"' not in audit.text
    assert b"Rumpelstiltskin" not in stored_bytes(gallery.store.folder)
    assert client.get(f"/api/sightings/{first['sighting']}/crop").status_code == 404
    assert ok(client.delete("/api/sightings?older_than_days=0"))["sightings"] == 0


def test_events_stream_and_can_be_resumed(client, gallery):
    def read(count, **options):
        with client.stream("GET", "/api/events", **options) as stream:
            if not options:
                gallery.name(send(client, 0)["person_id"], "Ada")
                send(client, 1, "yard")
            return [
                json.loads(line[5:]) for line in islice((x for x in stream.iter_lines() if x[:5] == "data:"), count)
            ]

    heard = read(2)
    assert heard[0].keys() == {"type", "person", "person_id", "visit", "camera", "time"}
    assert (heard[0]["type"], heard[0]["camera"]) == ("appeared", "door")
    assert read(1, headers={"Last-Event-ID": "1"}) == heard[1:]
    door = ok(client.get("/api/status"))["cameras"][0]
    assert [each["person"] for each in door["present"]] == ["Ada"]


def test_a_sighting_leads_to_its_frame_while_the_file_is_unchanged(client, gallery, tmp_path, detector):
    frames = [*pause(25), *walk(0)]
    clip = save_clip(tmp_path / os.fsdecode(b"in/caf\xc3\xa9/a.mp4"), frames)
    clip = clip.rename(clip.with_name(os.fsdecode(b"\xff.mp4")))  # a name that is no text
    gallery.run(tmp_path / "in", detector=detector)
    for sighting in ok(client.get("/api/sightings"))["sightings"]:
        path = f"/api/sightings/{sighting['sighting']}"
        assert ok(client.get(path))["source"] == str(clip)
        shown = decode_image(client.get(f"{path}/frame").content, "frame").astype(int)
        assert np.argmin([np.abs(shown - each).mean() for each in frames]) == round(10 * sighting["offset"])
    save_clip(tmp_path / "other.mp4", walk(1)).replace(clip)
    assert "changed" in client.get(f"{path}/frame").json()["detail"]


def test_erasing_leaves_the_service_its_hold_on_the_database(client, gallery):
    """A program that believes itself the last to close a database deletes its log, with what is written to it later."""
    ok(client.delete(f"/api/people/{send(client, 0)['person_id']}"))
    count = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); print(*c.execute('SELECT count(*) FROM people'))"
    count += "; c.close()"
    assert python(count, gallery.store.path).strip() == "(0,)"
    send(client, 1)
    assert python(count, gallery.store.path).strip() == "(1,)"
