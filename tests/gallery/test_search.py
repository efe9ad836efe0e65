from datetime import datetime

import numpy as np
import pytest

from qareid.runtime import Engine, Gallery, QaReidError
from qareid.runtime.gallery import models
from qareid.runtime.inference.signatures import Shapes
from qareid.runtime.inference.thresholds import Thresholds
from qareid.runtime.store import vectors

from galleries import copy_of_the_model, people_by_file
from helpers import call, crop, qareid, refusal, save


def test_search_ranks_filters_and_knows_a_stranger(gallery, cameras, tmp_path):
    gallery.run(cameras)
    known, stranger = save(tmp_path / "known.png", crop(1, shot=40)), save(tmp_path / "stranger.png", crop(6))
    search = ["search", known, stranger, "--gallery", gallery.store.folder]
    found, unknown = qareid(*search, "--top", 4)["results"]
    assert found["person"] == people_by_file(gallery)["20250602_084700.jpg"] and found["query"] == str(known)
    scores = [match["score"] for match in unknown["matches"]]
    assert unknown["person"] is None and scores == sorted(scores, reverse=True) and len(scores) == 4
    assert "stranger.png: no match" in call(*search)[1]
    matches = qareid(*search, "--top", 500, "--camera", "lobby", "--until", "2025-06-02")["results"][0]["matches"]
    assert [(match["camera"], match["time"][:10]) for match in matches] == [("lobby", "2025-06-02")] * 6
    assert gallery.search(known, since=datetime(2030, 1, 1))[0]["matches"] == []
    assert len(qareid(*search, "--clothes", "changed", "--since", "0001-01-01T00:00+14:00")["results"]) == 2
    assert "the gallery has car-park, entrance, lobby" in refusal(*search, "--camera", "roof")
    assert "no gallery here" in refusal("search", known, "--gallery", tmp_path / "typo")
    assert "gone.jpg: no such file" in refusal("search", tmp_path / "gone.jpg", *search[-2:])


def test_the_shortlist_holds_the_nearest_vectors_of_every_block(gallery, cameras, engine, monkeypatch):
    monkeypatch.setattr(vectors, "BLOCK", 7), monkeypatch.setattr(vectors, "ROWS_AT_ONCE", 3)
    gallery.run(cameras)
    (index := vectors.VectorIndex(gallery.store)).catch_up()
    query = engine.encode([crop(1, shot=40)]).vectors[0]
    rows = gallery.store.rows("SELECT id, camera, vector FROM sightings")
    rows.sort(key=lambda row: -vectors.from_bytes([row["vector"]])[0].astype(float) @ query)
    assert index.nearest(query, 5) == [row["id"] for row in rows[:5]] and len(index.blocks) == 6
    assert index.nearest(query, 99, cameras=["lobby"]) == [row[0] for row in rows if row[1] == "lobby"]


class HeadAndClothes:
    """A model with two scores, for 2 x 4 images: the top row is the head, and the bottom row the clothes."""

    name = "test"

    def encode(self, images):
        rows = images[..., 0] - 128.0
        rows /= np.linalg.norm(rows, axis=2, keepdims=True)
        rest = {
            f"{half}{name}": np.ones((len(images), 1, 1)[:size])
            for half in ("", "changed_")
            for name, size in (("cells", 3), ("centre", 2))
        }
        return rest | {"vector": rows[:, 1], "changed_vector": rows[:, 0]}

    def match(self, queries, gallery, output):
        field = output.replace("scores", "vector")
        return 10 * queries.records[field] @ gallery.records[field].T


def test_each_score_has_a_shortlist_of_its_own(tmp_path):
    def picture(head, clothes):
        return np.repeat(np.where(np.arange(4) == [[head], [clothes]], 255, 128).astype(np.uint8)[..., None], 3, 2)

    engine = Engine(HeadAndClothes(), Shapes(2, 4, 1, 1, 4, 4), "fp32", "test", Thresholds(None, 8, 1))
    with Gallery(tmp_path, engine) as gallery:
        for second in range(200):  # more in the query's clothes than a shortlist holds
            gallery.add(picture(1, 0), "door", time=second, track=1)
        [own] = gallery.add(picture(0, 2), "yard", time=0)
        assert gallery.search(picture(0, 0), clothes="changed")[0]["matches"][0]["sighting"] == own["sighting"]
        assert [searcher.index.kinds for searcher in gallery.searchers.made.values()] == [["changed"]]
        assert gallery.search(picture(0, 0))[0]["matches"][0]["camera"] == "door"
        with pytest.raises(QaReidError, match="any or changed"):
            gallery.search(picture(0, 0), clothes="same")


def test_an_enrolled_person_is_found_while_a_run_has_not_placed_their_sightings(gallery, tmp_path, monkeypatch):
    gallery.enroll("Ada", crop(0, 1))
    monkeypatch.setattr("qareid.runtime.gallery.search.SHORTLIST", 2)
    monkeypatch.setattr("qareid.runtime.gallery.run.Run.decide_on_files", lambda run: None)
    gallery.run([save(tmp_path / f"in/{name}.png", crop(0)) for name in "abc"])
    [result] = gallery.search(crop(0), top=1)
    assert (result["person"], result["matches"][0]["person"]) == ("Ada", None)


def test_a_gallery_remembers_its_bundle_and_no_reader_changes_it(tmp_path):
    bundle = copy_of_the_model(tmp_path / "bundle", "mine", naming=1000.0)
    photo, folder = save(tmp_path / "in/a.jpg", crop(0)), ["--gallery", tmp_path / "g"]
    qareid("run", photo, *folder, "--bundle", bundle)
    before = (tmp_path / "g/gallery.sqlite").read_bytes()
    assert qareid("search", photo, *folder)["results"][0]["threshold"] >= 1000
    assert qareid("search", photo, *folder, "--bundle", "embedded")["results"][0]["person"] == "P1"
    assert (tmp_path / "g/gallery.sqlite").read_bytes() == before
    assert "encoding" not in call("run", photo, *folder)[2]
    bundle.rename(tmp_path / "moved")
    assert "which is gone; pass it with --bundle" in refusal("search", photo, *folder)
    assert "encoding its 1 crops again" in call("run", photo, *folder, "--bundle", "embedded")[2]
    assert qareid("search", photo, *folder)["results"][0]["person"] == "P1"


def test_another_model_encodes_the_crops_again_and_resumes(gallery, cameras, tmp_path, monkeypatch):
    gallery.run(cameras), gallery.name("P1", "Ada")
    before, other = gallery.sightings(), Engine.load(copy_of_the_model(tmp_path / "bundle", "other"))
    counts, encode = [], other.encode

    def failing_once(crops):
        counts.append(len(crops))
        if len(counts) == 3:
            raise QaReidError("power cut")
        return encode(crops)

    monkeypatch.setattr(models, "BLOCK", 10), monkeypatch.setattr(other, "encode", failing_once)
    with Gallery(gallery.store.folder, other) as moved:
        with pytest.raises(QaReidError, match="power cut"):
            moved.run(cameras)
        [result] = moved.search(before[0]["source"])
        assert counts == [10, 10, 10, 10, 6, 1] and moved.sightings() == before
    assert result["matches"][0]["sighting"] == before[0]["sighting"]
