from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from patterns import THRESHOLDS, direction, embedding

from qareid.runtime.evaluation.metrics import pairwise_figures
from qareid.runtime.identity.exemplars import choose_exemplars
from qareid.runtime.identity.linkage import Cluster, Party, agglomerate
from qareid.runtime.identity.site import Site, View, unit
from qareid.runtime.inference.images import decode_image, encode_image
from qareid.runtime.inference.infrared import is_infrared
from qareid.runtime.inference.thresholds import CROWD, Thresholds

from helpers import crop


def crowd(people, shots=3, cameras=3, bias=0.3):
    labels = np.array(list(np.ndindex(people, shots, cameras)))
    vectors = np.float32([embedding(*label, bias=bias) for label in labels.tolist()])
    return vectors, [View(str(camera), False) for camera in labels[:, 2]], labels


def clustered(vectors, views, parties=None, thresholds=THRESHOLDS, **options):
    evidence = Site.of(thresholds, vectors, views).evidence(vectors, views, [1] * len(views))
    parties = parties or [Party(tracklets={row}) for row in range(len(views))]
    clusters = [Cluster(each, parties[row], [row]) for row, each in enumerate(evidence)]
    found = np.empty(len(views), int)
    for cluster in agglomerate(clusters, thresholds, len(clusters), **options):
        found[cluster.numbers] = min(cluster.numbers)
    return found


@pytest.mark.parametrize(("people", "shots", "cameras"), [(1, 30, 3), (1, 40, 1), (2, 20, 3), (5, 8, 1), (40, 2, 3)])
def test_galleries_of_any_size_come_out_right(people, shots, cameras):
    vectors, views, labels = crowd(people, shots, cameras)
    assert set(pairwise_figures(clustered(vectors, views), labels[:, 0], labels[:, 2]).values()) == {1.0}


def test_a_lone_resident_is_not_split_by_a_bar_that_was_fitted_in_a_crowd():
    front, back = direction(0, 0), 0.16 * direction(0, 0) + direction(0, 1)
    vectors = unit(np.float32([side + 0.1 * direction(0, shot, 0) for side in (front, back) for shot in range(8)]))
    views = [View(side, False) for side in ("front", "back") for _ in range(8)]
    fitted = replace(THRESHOLDS, false_match_rate=0.03, cluster_shift=1.4)
    assert len(set(clustered(vectors, views, thresholds=fitted))) == 1


@given(st.floats(-1, 8), st.integers(1, 100))
def test_the_bar_for_clusters_rises_with_its_shift_and_with_the_people(shift, people):
    lower, thresholds = (replace(THRESHOLDS, cluster_shift=each) for each in (shift - 0.1, shift))
    assert lower.bar_to_cluster(people) < thresholds.bar_to_cluster(people) < thresholds.bar_to_cluster(people + 1)
    assert thresholds.bar_to_cluster(CROWD + people) == pytest.approx(thresholds.chance_bar(CROWD + people) + shift)


def test_a_cameras_bias_is_learned_from_its_traffic():
    vectors, views, labels = crowd(40, bias=0.6)
    cosines, same = vectors @ vectors.T, labels[:, None] == labels
    assert cosines[~same[..., 0] & same[..., 2]].mean() > 3 * THRESHOLDS.spread
    evidence = Site.of(THRESHOLDS, vectors, views).evidence(vectors, views, [1] * len(views))
    products = np.stack([each.point for each in evidence]) @ np.stack([each.point for each in evidence]).T
    for pairs in (same[..., 2], ~same[..., 2]):
        strangers = products[pairs & ~same[..., 0]]
        assert abs(strangers.mean()) < 0.5 and 0.8 < strangers.std() < 1.2


def test_trust_in_a_cameras_mean_grows_with_its_people_and_not_with_their_visits():
    def doubt(people, shots):
        vectors, views, _ = crowd(people, shots, cameras=1)
        return Site.of(THRESHOLDS, vectors, views).of_view(views[0])[0].doubt

    doubts = [doubt(people, 4) for people in range(1, 20)]
    assert doubts == sorted(doubts, reverse=True) and doubts[-1] < 0.2
    assert doubt(1, 200) == pytest.approx(1, abs=0.01)


def test_a_picture_between_two_people_does_not_chain_them():
    vectors, views, _ = crowd(2, shots=6, cameras=1)
    found = clustered(np.vstack([vectors, vectors.mean(0) / np.linalg.norm(vectors.mean(0))]), [*views, views[0]])
    assert found[0] != found[6] and len(set(found)) == 2


def test_those_in_one_frame_and_those_kept_apart_never_join():
    vectors, views, _ = crowd(1, shots=4, cameras=1)
    in_one_frame = [Party(tracklets={0}, rival_tracklets={3}), *(Party(tracklets={row}) for row in (1, 2, 3))]
    known = [Party({1}), Party(), Party(), Party({2})]
    for found in (
        clustered(vectors, views, in_one_frame),
        clustered(vectors, views, known, kept_apart=lambda *_: True),
    ):
        assert found[0] != found[3] and len(set(found)) == 2


@given(st.sets(st.integers(1, 10**9)), st.sets(st.integers(1, 10**9)))
def test_exemplars_do_not_depend_on_the_order_of_arrival(first, second):
    assert choose_exemplars([*choose_exemplars(first, 3), *second], 3) == choose_exemplars(first | second, 3)


def test_infrared_is_monochrome_with_any_tint():
    grey = crop(0).mean(2, keepdims=True)
    for tint in ((1, 1, 1), (0.9, 0.7, 1)):
        assert is_infrared(decode_image(encode_image((grey * tint).astype(np.uint8)), "night"))
    assert not any(is_infrared(crop(person)) for person in range(20))


def test_the_threshold_means_its_rate_on_both_scales():
    thresholds = replace(THRESHOLDS, false_match_rate=0.02, shift=2)
    for people in (1, 50, 10_000):
        assert thresholds.false_match(thresholds.bar(people), people) == pytest.approx(0.02, abs=0.001)
        assert thresholds.as_score(thresholds.bar(people), people) == pytest.approx(thresholds.to_name(people))
    assert replace(thresholds, shift=thresholds.shift_for(7, 6)).bar(6) == pytest.approx(7)
    assert (thresholds.false_match(-1e6, 5), thresholds.false_match(1e6, 5)) == (1, 0)


def test_thresholds_of_format_1_keep_their_rate_and_their_raw_threshold():
    stored = {"false_match_rate": 0.01, "naming": 1.0, "grouping": 0.0, "growth": 2.0, "fewest_people": 200}
    old = Thresholds.read(stored | {"usual_score": -11.6, "grouping_share": 0.75})
    assert (old.to_name(5), old.to_name(1000)) == pytest.approx((11.60, 14.82), abs=0.01)
    assert old.bar_to_cluster(5) > replace(old, false_match_rate=0.03).bar_to_cluster(5)
