"""The tracker, on rendered people whose boxes are known."""

import pickle
from collections import defaultdict
from copy import replace
from functools import cache
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qareid.runtime import Signatures
from qareid.runtime.sources.clock import Moment
from qareid.runtime.sources.frames import Frame, StillPicture
from qareid.runtime.synthetic import render_person
from qareid.runtime.tracking.families import Levels
from qareid.runtime.tracking.tracker import Tracker
from qareid.runtime.tracking.zones import Zones

from helpers import BACKDROP

WIDTH, TOP, START = 400, 10, 1_750_000_000
SURE, CERTAIN = 0.5, 0.9
figure = cache(lambda person: render_person(person, 0, 0))


class Stage:
    """Draws frames, and is both the detector that knows their boxes and an encoder of stripes' colours."""

    levels = Levels(0.2, 0.45, 0.65)

    def __init__(self, rate=5, squeeze=0.0, encoder=None, **options):
        self.rate, self.squeeze, self.count = rate, squeeze, 0
        self.detections = self.embedded = self.encoded = 0
        self.tracker, self.pieces, self.out_at = Tracker(self, encoder or self, **options), [], []
        self.truth = {}

    def __call__(self, image, regions=None):
        self.detections += 1
        return np.array(self.boxes, float).reshape(-1, 5)

    def embed(self, crops):
        self.embedded += len(crops)
        return self.stripes(crops)

    def encode(self, crops):
        self.encoded += len(crops)
        return Signatures(np.array([(each,) for each in self.stripes(crops)], [("vector", "f4", 25)]), "stripes")

    def stripes(self, crops):
        """`squeeze` moves all cosines towards 1, as another model might."""
        stripes = [cv2.resize(crop, (3, 8), interpolation=cv2.INTER_AREA)[:, 1].ravel() - 114.0 for crop in crops]
        vectors = [np.append(each / np.linalg.norm(each), self.squeeze) for each in stripes]
        return np.array([each / np.linalg.norm(each) for each in vectors])

    def show(self, *placed, score=CERTAIN, hidden=(), signs=(), alter=lambda image: image, **fields):
        """Each (person, left edge), from the back to the front. The detector misses those who are `hidden`."""
        image, self.boxes = np.full((150, WIDTH + 128, 3), BACKDROP, np.uint8), []
        self.count += 1
        for person, left in (*signs, *placed):
            pixels, parts = figure(person)
            left = round(left)
            image[TOP : TOP + 128, left + 64 : left + 128][parts > 0] = pixels[parts > 0]
            box = (max(0, left + 8), TOP, min(WIDTH, left + 56), TOP + 128)
            if person not in hidden and box[2] - box[0] > 10:
                self.boxes.append((*box, SURE if (person, left) in signs else score))
                self.truth[self.count, box] = person
        clock = self.count / self.rate
        picture = StillPicture(np.ascontiguousarray(alter(image[:, 64:-64])))
        frame = Frame("door", Moment(START + clock, 0, "name"), "clip", picture, clock, self.count, clock)
        pieces = self.tracker.add(replace(frame, **fields))
        self.pieces += pieces
        self.out_at += [clock] * len(pieces)
        return pieces

    def walk(self, person, start, end, seconds, **options):
        for left in np.linspace(start, end, max(1, round(seconds * self.rate))):
            self.show((person, left), **options)

    def wait(self, seconds, **options):
        for _ in range(round(seconds * self.rate)):
            self.show(**options)

    def tracklets(self):
        self.pieces += self.tracker.flush()
        tracklets = defaultdict(list)
        for piece in self.pieces:
            tracklets[piece.key].append(piece)
        return [tracklets[key] for key in sorted(tracklets)]

    def people(self):
        """For each tracklet, who is in its boxes."""
        trails = ([place for piece in pieces for place in piece.trail] for pieces in self.tracklets())
        return [sorted({self.truth.get((place.number, place.box), -1) for place in trail} - {-1}) for trail in trails]


def crops_of(pieces):
    return [crop for piece in pieces for crop in piece.crops]


@pytest.mark.parametrize("rate", [30, 5, 2, 1, 1 / 3])
def test_a_walker_is_one_tracklet_that_comes_promptly_in_pieces(rate):
    stage = Stage(rate)
    stage.wait(3)
    stage.walk(0, 10, 320, 12)
    stage.wait(9)
    assert stage.pieces[-1].ended
    [pieces] = stage.tracklets()
    assert [piece.number for piece in pieces] == list(range(len(pieces)))
    assert [piece.ended for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    trail = [place for piece in pieces for place in piece.trail]
    assert [place.number for place in trail] == [number for number, _ in stage.truth]
    assert pieces[0].key == ("door", round(trail[0].time.seconds, 3), trail[0].box)
    assert pieces[0].crops and stage.out_at[0] - trail[0].clock < 1
    assert all(later - earlier < 7 for earlier, later in pairwise(stage.out_at))
    assert all(crop.place in piece.trail for piece in pieces for crop in piece.crops)
    assert pickle.loads(pickle.dumps(pieces[0])).trail == pieces[0].trail


def test_a_crops_signature_is_that_of_its_stored_bytes(engine):
    stage = Stage(encoder=engine)
    stage.walk(0, 10, 100, 1)
    crop = stage.pieces[0].crops[0]
    np.testing.assert_allclose(crop.signature.vectors, engine.encode([crop.pixels]).vectors, atol=1e-4)


def test_embeddings_are_asked_for_sparingly():
    stage = Stage(30)
    stage.walk(0, 10, 320, 4)
    assert 3 <= stage.embedded <= 5
    assert stage.encoded == sum(len(piece.crops) for piece in stage.pieces) < stage.embedded


def test_someone_who_sits_costs_little_and_is_held_back_for_seconds():
    stage = Stage(2)
    stage.walk(0, 10, 200, 3)
    for _ in range(1200):
        stage.show((0, 200))
        assert stage.count / stage.rate - stage.tracker.settled < 5
    [pieces] = stage.tracklets()
    assert pieces[-1].trail[-1].number == stage.count
    assert len(crops_of(pieces)) <= 11
    assert stage.detections < 150


def test_an_empty_scene_is_detected_once():
    stage = Stage()
    stage.wait(20)
    assert (stage.detections, stage.tracklets()) == (1, [])


@settings(max_examples=8)
@given(st.sets(st.integers(1, 29), max_size=5))
def test_segments_give_the_tracklets_of_the_whole(cuts):
    def played(cuts):
        stage = Stage()
        for step in range(30):
            stage.show((0, 10 * step), (1, 330 - 10 * step), source=str(sum(cut <= step for cut in cuts)))
        return stage

    def outline(stage):
        return [
            (piece.key, [each.box for each in piece.trail], [each.image for each in piece.crops])
            for piece in stage.pieces
        ]

    whole, cut = played(set()), played(cuts)
    assert whole.people() == cut.people() == [[0], [1]]
    assert outline(whole) == outline(cut)
    spans = [span for piece in cut.tracklets()[0] for span in piece.spans()]
    assert {span.first.source for span in spans} == set(map(str, range(len(cuts) + 1)))
    assert all(span.first.source == span.last.source and span.region[0] == span.first.box[0] for span in spans)


def test_someone_is_carried_behind_a_pillar():
    stage = Stage()
    for left in range(10, 330, 10):
        stage.show((0, left), hidden=[0] * (120 < left < 230))
    assert stage.people() == [[0]]


def test_weak_boxes_continue_a_track_and_start_none():
    stage = Stage()
    stage.walk(0, 10, 100, 2)
    stage.walk(0, 105, 300, 6, score=0.3)
    stage.wait(5)
    stage.walk(1, 10, 300, 4, score=0.3)
    [pieces] = stage.tracklets()
    assert sum(len(piece.trail) for piece in pieces) == 40
    assert {crop.place.score for crop in crops_of(pieces)} == {CERTAIN}


@pytest.mark.parametrize("squeeze", [0, 2])
@pytest.mark.parametrize("turn_back", [False, True])
def test_people_who_meet_keep_their_tracklets_and_are_strangers(turn_back, squeeze):
    stage = Stage(squeeze=squeeze)
    for step in range(-15, 16):
        away = -10 * abs(step) if turn_back else 10 * step
        stage.show((0, 170 + away), (1, 170 - away), hidden=[0] * (abs(step) < 2))
    assert stage.people() == [[0], [1]]
    first, second = stage.tracklets()
    assert first[-1].strangers == {second[0].key} and second[0].strangers == {first[0].key}
    assert not first[0].strangers  # the other was not out yet
    assert all(abs(crop.place.number - 16) > 1 for crop in crops_of(first + second))


@pytest.mark.parametrize("squeeze", [0, 2])
@pytest.mark.parametrize(
    ("rate", "seconds", "pause"), [(5, 2, 0), (5, 2, 1), (1, 1, 0), (1 / 3, 6, 0), (1 / 10, 10, 0)]
)
def test_the_next_person_in_the_same_place_is_another(rate, seconds, pause, squeeze):
    stage = Stage(rate, squeeze)
    for person in range(6):
        stage.walk(person, 150, 150, seconds)
        stage.wait(pause)
    assert stage.people() == [[person] for person in range(6)]


def test_someone_who_vanished_casts_no_doubt_on_whoever_comes_after():
    stage = Stage()
    stage.walk(0, 150, 150, 2)
    stage.embedded = 0
    stage.walk(1, 150, 180, 3)
    assert stage.embedded <= 4


def test_colours_alone_do_not_recognise_someone_who_was_away():
    def unsure(crops):
        """The two lie about as far apart as the boundary between one person and strangers."""
        vector = [0.52, 0.854] if stage.count > 10 else [1, 0]
        return np.array([vector] * len(crops))

    stage = Stage()
    stage.embed = unsure
    stage.walk(0, 150, 150, 2)
    stage.wait(2)
    stage.walk(0, 150, 150, 2)
    assert len(stage.tracklets()) == 2


def test_whoever_enters_after_someone_walked_out_is_another_even_if_alike():
    stage = Stage()
    stage.walk(0, 200, 375, 2)
    stage.wait(1)
    stage.walk(0, 375, 200, 2)
    assert len(stage.tracklets()) == 2


def test_the_embedding_notices_a_change_that_colours_miss(monkeypatch):
    monkeypatch.setattr("qareid.runtime.tracking.views.colours", lambda thumbnails: np.ones((len(thumbnails), 1)))
    stage = Stage()
    stage.walk(0, 10, 150, 3)
    stage.walk(1, 160, 300, 3)
    shown = [{stage.truth[crop.place.number, crop.place.box] for crop in crops_of(each)} for each in stage.tracklets()]
    assert shown == [{0}, {1}]


def test_a_sign_is_nobody_though_people_pass_and_the_light_changes():
    stage, signs = Stage(), [(5, 170)]
    stage.wait(3, signs=signs)
    stage.walk(0, 10, 330, 5, signs=signs)
    stage.wait(3, signs=signs)
    stage.wait(8, signs=signs, alter=lambda image: image // 2)
    assert stage.people() == [[0]]


def test_a_weak_box_counts_if_it_arrives_or_stirs_and_a_certain_one_always():
    arrives, stirs, certain = Stage(), Stage(), Stage()
    arrives.wait(2)
    arrives.walk(0, 100, 100, 3, score=SURE)
    stirs.walk(0, 100, 100, 10, score=SURE)
    assert not stirs.pieces
    stirs.walk(0, 106, 106, 2, score=SURE)
    certain.walk(0, 100, 100, 3)
    assert arrives.people() == stirs.people() == certain.people() == [[0]]


def test_a_box_that_lasts_one_frame_is_nobody():
    stage = Stage()
    stage.wait(2)
    stage.show((0, 100))
    stage.wait(2)
    assert stage.tracklets() == []


@pytest.mark.parametrize(("bottom", "tracklets"), [(150, 0), (140, 1)])
def test_a_weak_squat_box_is_nobody_if_it_reaches_in_from_the_edge(bottom, tracklets):
    class Squat(Stage):
        def __call__(self, image, regions=None):
            return super().__call__(image) * [1, 0, 1, 0, 1] + [0, bottom - 40, 0, bottom, 0]

    stage = Squat()
    stage.walk(0, 100, 200, 3, score=SURE)
    assert len(stage.tracklets()) == tracklets


def test_everyone_in_a_loose_still_counts():
    stage = Stage()
    pieces = stage.show((0, 20), (1, 200), score=SURE, clock=None)
    assert [(piece.number, piece.ended, len(piece.crops)) for piece in pieces] == [(0, True, 1)] * 2
    assert pieces[1].strangers == {pieces[0].key}
    assert not stage.show((0, 20), clock=None)[0].strangers


@pytest.mark.parametrize("change", [{"alter": lambda image: image[:, :300]}, {"clock": 0.0}, {"clock": 100.0}])
def test_a_new_size_or_a_jump_in_time_ends_every_tracklet(change):
    stage = Stage()
    stage.walk(0, 10, 100, 2)
    assert [piece.ended for piece in stage.show((0, 110), **change)] == [True]


def test_sharp_views_are_kept_rather_than_blurred_ones():
    stage = Stage()
    for step in range(30):
        stage.show((0, 10 * step), alter=lambda image, step=step: cv2.blur(image, (1 if step % 4 == 2 else 9, 1)))
    assert {crop.place.number % 4 for crop in crops_of(stage.tracklets()[0])} == {3}


@pytest.mark.parametrize(
    ("zones", "people"),
    [
        (Zones(watch=(((0, 0), (0.5, 0), (0.5, 1), (0, 1)),)), [[0]]),
        (Zones(ignore=(((0, 0.8), (0.5, 0.8), (0.5, 1), (0, 1)),)), [[1]]),
        (Zones(ignore=(((0, 0), (1, 0), (1, 0.8), (0, 0.8)),)), [[0], [1]]),  # their feet are below it
        (Zones(least_height=0.9), []),
    ],
)
def test_zones_choose_who_counts(zones, people):
    stage = Stage(zones=zones)
    for step in range(8):
        stage.show((0, 10 * step), (1, 330 - 10 * step))
    assert stage.people() == people
