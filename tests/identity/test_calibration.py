import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from patterns import DIMS, direction, drawn, embedding, pattern_engine, picture

from qareid.calibration.thresholds import add_thresholds, calibrate
from qareid.calibration.trained import mark_files, were_trained_on
from qareid.runtime import Engine, QaReidError
from qareid.runtime.evaluation.datasets import Protocol, person_samples
from qareid.runtime.evaluation.scoring import evaluate
from qareid.runtime.inference.thresholds import Thresholds

from galleries import copy_of_the_model
from helpers import qareid, refusal, save


def labelled(folder, draw):
    for person, shot, camera in np.ndindex(10, 2, 2):
        save(folder / f"cam{camera}/person{person}/{shot}.png", draw(person, shot, camera))
    return person_samples(folder)


def test_only_matches_across_cameras_count(tmp_path):
    another_on_each_camera = labelled(tmp_path, lambda person, shot, camera: picture(person + 10 * camera, shot))
    measured = calibrate(pattern_engine(), another_on_each_camera).measured()
    assert measured["known_people_named"] < 10 and measured["pairwise_recall"] < 0.2


def test_cameras_are_not_taken_for_people_whatever_their_folders_are_called(tmp_path):
    for person, camera in np.ndindex(8, 6):
        save(tmp_path / f"{'uvwxyz'[camera]}/{person}.png", picture(person, camera=camera))
    with pytest.raises(QaReidError, match="are the folders cameras"):
        calibrate(pattern_engine(), person_samples(tmp_path))


def test_a_checkpoint_gets_both_scores_thresholds_from_several_sites(tmp_path):
    sites = {name: labelled(tmp_path / name, picture) for name in "ab"} | {"tiny": person_samples(tmp_path / "a")[:4]}
    measured = add_thresholds(notes := {}, pattern_engine(), sites)["measured"]
    assert list(measured) == ["a", "b"] and measured["a"]["known_people_named"] == 100
    assert measured["a"]["strangers_named"] <= 3
    fitted = Thresholds.read(json.loads(json.dumps(notes["thresholds"])))
    assert fitted.changed.naming != fitted.naming and fitted.spread == pytest.approx(DIMS**-0.5, rel=0.3)


def test_reranking_takes_off_a_bias_that_misleads_raw_scores(tmp_path):
    samples = labelled(tmp_path, lambda *label: drawn(embedding(*label, bias=1.1), direction(0)))
    engine = pattern_engine()
    engine.thresholds = replace(engine.thresholds, usual_cosine=0.45)
    raw, reranked = (evaluate(engine, {"": Protocol(samples, samples)}, rerank=each)[""] for each in (0, 1))
    assert raw["mAP"] + 20 < reranked["mAP"]


def test_calibrate_keeps_to_the_rate_and_the_signatures(people_folder, tmp_path, engine):
    strict, loose = (
        qareid("calibrate", people_folder, "--out", tmp_path, "--false-match-rate", rate) for rate in (0.01, 0.3)
    )
    assert strict["measured"]["strangers_named"] <= 1 < 20 < loose["measured"]["strangers_named"] <= 30
    assert strict["measured"]["known_people_named"] <= loose["measured"]["known_people_named"]
    assert loose["measured"]["pairwise_precision"] >= 0.95 and "<polyline" in Path(loose["plot"]).read_text()
    refitted = Engine.load(tmp_path)
    assert refitted.fingerprint == engine.fingerprint and refitted.thresholds.false_match_rate == 0.3
    assert refitted.thresholds.to_name(1000) > refitted.thresholds.to_name(10)
    assert "takes 1000 crops" in refusal("calibrate", people_folder, "--out", tmp_path, "--false-match-rate", 0.001)


def test_the_training_crops_are_refused(people_folder, tmp_path):
    paths = sorted(people_folder.glob("*/*.png"))
    marks = mark_files(paths[:72])
    assert not were_trained_on(paths[72:], marks)
    manifest = copy_of_the_model(tmp_path / "bundle") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"trained_on": marks}))
    assert "was trained on these crops" in refusal("calibrate", people_folder, "--bundle", manifest.parent)
