from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qareid.runtime.evaluation.datasets import Protocol, Sample, load_dataset
from qareid.runtime.evaluation.metrics import Metrics, pairwise_figures

from helpers import call, crop, qareid, refusal, save


def samples(*labels):
    """From strings of person, camera and outfit."""
    return [Sample(Path(), *label) for label in labels]


def measure(queries, gallery, scores, outfits="any"):
    metrics = Metrics(Protocol(queries, gallery, outfits))
    for row, each in enumerate(np.array(scores, float)):
        metrics.add(row, each[None])
    return metrics.result()


@pytest.mark.parametrize(
    ("outfits", "top1", "precision"),
    [("any", 100, (1 + 2 / 3 + 3 / 5) / 3), ("changed", 0, (1 / 2 + 2 / 4) / 2), ("same", 100, 1)],
)
def test_a_ranking_worked_by_hand(outfits, top1, precision):
    gallery = samples("a1x", "a2x", "b2x", "a2y", "b1x", "a3y")  # best first; the first is junk
    result = measure(samples("a1x", "c1x"), gallery, [[6, 5, 4, 3, 2, 1]] * 2, outfits)
    assert result == {"top1": top1, "mAP": round(100 * precision, 2), "queries": 1}


def test_ties_go_to_the_stranger_and_no_valid_query_gives_no_figure():
    assert measure(samples("a1x"), samples("a2x", "b2x"), [[1, 1]]) == {"top1": 0, "mAP": 50, "queries": 1}
    assert measure(samples("a1x"), samples("a1x"), [[1]]) == {"top1": None, "mAP": None, "queries": 0}


@given(st.integers(0, 10**6), st.sampled_from(["any", "changed", "same"]))
def test_metrics_equal_a_walk_down_each_ranking(seed, outfits):
    rng = np.random.default_rng(seed)
    queries, gallery = (samples(*rng.integers(3, size=(count, 3)).astype(str)) for count in (6, 40))
    scores, firsts, precisions = rng.normal(size=(6, 40)), [], []
    for query, row in zip(queries, scores, strict=True):
        hits = []
        for other in (gallery[index] for index in np.argsort(-row)):
            wrong_outfit = {"any": False, "changed": other.outfit == query.outfit, "same": other.outfit != query.outfit}
            if other.person != query.person or not (other.camera == query.camera or wrong_outfit[outfits]):
                hits.append(other.person == query.person)
        if any(hits):
            firsts.append(hits[0])
            precisions.append(np.mean([sum(hits[: rank + 1]) / (rank + 1) for rank, hit in enumerate(hits) if hit]))
    expected = {"top1": 100 * np.mean(firsts), "mAP": 100 * np.mean(precisions), "queries": len(firsts)}
    assert measure(queries, gallery, scores, outfits) == pytest.approx(expected, abs=0.006)


def test_pairwise_figures_worked_by_hand():
    for cameras, recall in (("abcde", 1 / 2), ("aaaaa", 1 / 2), ("aaabb", 0)):
        figures = pairwise_figures([0, 0, 0, 1, 1], [7, 7, 8, 8, 9], list(cameras))
        assert figures == {"pairwise_precision": 1 / 4, "pairwise_recall": recall}


# For each set: a person's files, and the valid queries per person under each protocol.
TREES = {
    "PRCC": (
        "rgb/train/9{p}/A_cropped_rgb1.jpg rgb/train/9{p}/C_cropped_rgb1.jpg rgb/val/9{p}/B_cropped_rgb1.jpg "
        "rgb/test/A/0{p}/cropped_rgb1.jpg rgb/test/B/0{p}/cropped_rgb1.jpg rgb/test/C/0{p}/cropped_rgb1.jpg "
        "rgb/test/C/0{p}/cropped_rgb2.jpg sketch/test/C/0{p}/cropped_rgb1.jpg",
        {"cc": 2, "sc": 1},
    ),
    "LTCC": (
        "train/9{p}_1_c1_01.png train/9{p}_2_c2_01.png query/0{p}_1_c11_01.png query/0{p}_2_c11_02.png "
        "query/0{p}_3_c11_03.png query/0{p}_3_c1_04.png test/0{p}_1_c1_05.png test/0{p}_1_c1_06.png",
        {"general": 3, "cc": 2, "sc": 1},
    ),
    "VC-Clothes": (
        "train/9{p}-01-01-01.jpg train/9{p}-02-02-01.jpg query/0{p}-01-01-01.jpg query/0{p}-02-02-01.jpg "
        "query/0{p}-03-02-01.jpg query/0{p}-04-03-01.jpg gallery/0{p}-03-02-02.jpg gallery/0{p}-02-02-02.jpg",
        {"general": 4, "cc": 1, "sc": 2},
    ),
    "Market-1501": (
        "bounding_box_train/9{p}_c1s1_01_00.jpg bounding_box_train/9{p}_c2s1_01_00.jpg query/0{p}_c1s1_01_00.jpg.jpg "
        "query/0{p}_c2s1_01_00.jpg bounding_box_test/0{p}_c2s1_02_00.jpg bounding_box_test/-1_c1s1_{p}_00.jpg "
        "bounding_box_test/0000_c1s1_{p}_00.jpg",
        {"general": 1},
    ),
    "a folder per person": ("train/9{p}/a.jpg train/9{p}/b.jpg test/{p}/a.jpg test/{p}/more/b.jpg", {"general": 2}),
}


def plant(root, name):
    for person in (1, 2, 3):
        for shot, path in enumerate(TREES[name][0].split()):
            save(root / "unpacked" / path.format(p=person), crop(person, shot))
    return root


@pytest.mark.parametrize("name", TREES)
def test_each_layout_gets_its_protocols(tmp_path, name):
    result = qareid("evaluate", plant(tmp_path, name))
    assert result["dataset"] == name
    assert {key: each["queries"] / 3 for key, each in result["protocols"].items()} == TREES[name][1]
    assert [sample.person for sample in load_dataset(tmp_path).training] == ["91", "91", "92", "92", "93", "93"]


def test_sites_keep_their_validation_and_test_people_apart(tmp_path):
    for person in range(1, 7):
        for camera in "ab":
            save(tmp_path / f"VIPeR/cam_{camera}/{person:03}_{ord(camera)}.bmp", crop(person))
        for camera, shot in np.ndindex(3, 6):
            save(tmp_path / f"WARD/{person:04}{camera + 1:04}{shot + 1:04}.png", crop(person, shot))
    for name, crops in (("VIPeR", 1), ("WARD", 6)):
        dataset = load_dataset(tmp_path / name)
        test, validation = dataset.protocols["general"].gallery, dataset.for_validation().gallery
        assert (dataset.name, dataset.training, len(test)) == (name, [], 3 * crops)
        assert [int(each[0].path.name[:4].strip("_")) for each in (validation, test)] == [1, 2]
        assert not {sample.person for sample in test} & {sample.person for sample in validation}


@pytest.mark.parametrize(
    ("name", "files"), [("CUHK01", "0007002.png 0007003.png"), ("CUHK03", "0007_04.jpg 0007_05.jpg")]
)
def test_cuhk_names_give_the_person_and_the_camera(tmp_path, name, files):
    for file in files.split():
        save(tmp_path / file, crop(0))
    dataset = load_dataset(tmp_path)
    assert dataset.name == name
    assert [(sample.person, sample.camera) for sample in dataset.training] == [("0007", "A"), ("0007", "B")]


@pytest.mark.parametrize("name", ["PRCC", "LTCC", "VC-Clothes"])
def test_clothes_changing_protocols_use_the_changed_score_and_say_so(tmp_path, name):
    def scores_used(*options):
        return {key: each["clothes"] for key, each in qareid("evaluate", root, *options)["protocols"].items()}

    root = plant(tmp_path, name)
    assert scores_used() == dict.fromkeys(TREES[name][1], "any") | {"cc": "changed"}
    assert scores_used("--clothes", "any") == dict.fromkeys(TREES[name][1], "any")


def test_market_drops_junk_and_keeps_distractors(tmp_path):
    gallery = load_dataset(plant(tmp_path, "Market-1501")).protocols["general"].gallery
    assert sorted(sample.person for sample in gallery) == ["0000"] * 3 + ["01", "02", "03"]


def test_the_papers_figures_stand_beside_ours(tmp_path):
    out = call("evaluate", plant(tmp_path, "PRCC"))[1]
    assert "the paper's" in out and "64.1 / 61.2" in next(line for line in out.splitlines() if "changing" in line)


def test_shortlists_and_the_simulated_change(people_folder):
    def general(*options):
        return qareid("evaluate", people_folder, *options)["protocols"]["general"]

    assert general() == general("--shortlist", 1000) != general("--shortlist", 0)
    swapped = [qareid("evaluate", people_folder, "--protocol", "swapped")["protocols"] for _ in range(2)]
    assert swapped[0] == swapped[1] and swapped[0]["swapped"]["mAP"] < general()["mAP"]
    assert "it has general, swapped" in refusal("evaluate", people_folder, "--protocol", "cc")


def test_a_misnamed_or_stray_file_is_named(tmp_path):
    save(plant(tmp_path / "a", "LTCC") / "unpacked/query/holiday.png", crop(0))
    assert "holiday.png: this data set's images are named like" in refusal("evaluate", tmp_path / "a")
    assert "loose.png: lies outside" in refusal("evaluate", save(tmp_path / "b/loose.png", crop(0)).parent)


MSMT = "{p:04}/{p:04}_{n:03}_{c:02}_0303morning_{n:04}_0.jpg"


def lay_out(root, *patterns):
    """Three people, each twice on two cameras. Only the names are read, so the files are empty."""
    for pattern in patterns:
        for person, shot in np.ndindex(3, 4):
            path = root / pattern.format(p=person, n=shot, c=1 + shot % 2, who="xyz"[person], where="ab"[shot % 2])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return root


@pytest.mark.parametrize(
    ("patterns", "cameras"),
    [
        (["{who}/{n}.jpg"], 12),
        (["unpacked/{who}/{n}.jpg"], 12),
        (["train/9{p}/{n}.jpg", "Val/{p}/{n}.jpg"], 12),
        ([f"train/{MSMT}", f"test/{MSMT}"], 2),
        ([f"mask_train_v2/{MSMT}", f"mask_test_v2/{MSMT}"], 2),
        (["cam{c}/{who}/{n}.jpg"], 2),
        (["cam_{where}/{who}/{n}.jpg"], 2),
        (["{who}/Camera {c}/{n}.jpg"], 2),
        (["{where}/person{p}/{n}.jpg"], 2),
        (["{who}/cam{c}-{n}.jpg"], 2),
        (["{who}/{n}{p}_c{c}_0.jpg"], 2),
        (["cam{c}/000{p}_c{c}s1_{n}_00.jpg"], 2),
        (["000{p}_c{c}s1_{n}_00.jpg"], 2),
        ([part + "/000{p}_c{c}_{n}.png" for part in ("bounding_box_train", "bounding_box_test", "query")], 2),
        ([part + "/{p}/000{p}_c{c}s1_{n}_00.jpg" for part in ("train", "query", "gallery")], 2),
    ],
)
def test_people_and_cameras_are_found_in_the_layouts_that_users_bring(tmp_path, patterns, cameras):
    gallery = load_dataset(lay_out(tmp_path, *patterns)).protocols["general"].gallery
    assert sorted(Counter(each.person for each in gallery).values()) == [4, 4, 4]
    assert len({each.camera for each in gallery}) == cameras


def test_msmt_lists_name_the_queries(tmp_path):
    lay_out(tmp_path, f"train/{MSMT}", f"test/{MSMT}")
    (tmp_path / "list_query.txt").write_text(MSMT.format(p=1, n=0, c=1) + " 1\n")
    protocol = load_dataset(tmp_path).protocols["general"]
    assert ([each.person for each in protocol.queries], len(protocol.gallery)) == (["0001"], 11)


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        (["cam{c}/{p}{n}.jpg"], "named like a camera"),
        (["front door/{p}{n}.jpg", "lobby/{p}{n}.jpg"], "named like a camera"),
        (["{where}/{who}/{n}.jpg"], "whether this is a person or a camera"),
        (["train_a/{who}/{n}.jpg", "test_a/{who}/{n}.jpg"], "a part of a data set"),
        (["cam1/{who}/{n}.jpg"], "no query has a true match"),
        (["ada/{p}{n}.jpg"], "two people or more"),
    ],
)
def test_a_layout_that_would_give_a_false_figure_is_refused(tmp_path, patterns, cause):
    assert cause in refusal("evaluate", lay_out(tmp_path, *patterns))
