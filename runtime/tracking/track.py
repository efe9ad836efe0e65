"""One person being followed, from a first doubtful box to the last piece of their tracklet."""

from itertools import compress

import numpy as np

from qareid.runtime.sources.frames import Frame
from qareid.runtime.tracking.album import Album
from qareid.runtime.tracking.appearance import Looks, Strangers
from qareid.runtime.tracking.boxes import centres, sizes
from qareid.runtime.tracking.kalman import Kalman
from qareid.runtime.tracking.motion import Backdrop, Change, Glimpse
from qareid.runtime.tracking.tracklets import Crop, Key, Piece, Place
from qareid.runtime.tracking.views import View

# Seconds. None is a whole number of frames at a usual rate, so rounding in a clock decides nothing.
CHECK_EVERY = 1.95  # how long a change of person can pass unnoticed, if the colours are alike
GAP = 0.55  # unseen for longer, a person must be recognised
WAIT_FOR_GOOD_VIEW = 0.95
PIECE_EVERY = 3.95
MEMORY = 1.95  # of a track that is not confirmed
FEWEST_HITS = 3  # a box that lasts less is the detector's slip, unless frames are far apart
LASTS = 0.95  # seconds that fewer hits must stand for; twice that for a glimpse of someone half in view
UPRIGHT = 1.8  # height over width
LEAVING_SPEED = 0.1  # heights a second
ROUGH = 2.0  # times the usual noise, in a weak or overlapped box


class Track:
    def __init__(self, view: View, backdrop: Backdrop | None) -> None:
        self.view, self.first_box, self.backdrop = view, view.box, backdrop
        self.kalman, self.looks, self.album = Kalman(view.box), Looks(view), Album()
        self.key: Key | None = None  # until it is confirmed as a person
        self.trail: list[Place] = []
        self.met: set[Track] = set()
        self.hits = self.pieces = self.views = 0
        self.score = 0.0  # the mean of its boxes'
        self.born = self.seen = self.piece_due = self.renewed = view.place.clock
        self.checked = self.born  # by an embedding
        self.lively = self.born  # in a sure box, or moving
        self.in_doubt = self.had_good_view = False

    def is_doubted(self, clock: float) -> bool:
        """Whether the next clear view must show that this is still the same person."""
        return self.in_doubt or clock - self.seen > GAP

    def needs_sample(self, view: View) -> bool:
        clock = view.place.clock
        if not view.is_sure:
            return False
        if not view.is_clear:
            return not self.looks.is_whole and self.album.wants(view.quality, clock)
        if self.is_doubted(clock) or self.looks.colours_jump(view) or self.album.wants(view.quality, clock):
            return True
        return bool(self.key) and clock - self.checked > CHECK_EVERY

    def follow(self, view: View, strangers: Strangers, is_contested: bool = False, is_shared: bool = False) -> None:
        """A box is shared if another track is expected in it: it may show either person, so nothing is learnt."""
        clock = view.place.clock
        is_own = view.is_clear and not is_shared
        if view is not self.view:
            self.kalman.update(view.box, 1.0 if view.is_sure and is_own else ROUGH)
        if view.sample and is_own:
            self.in_doubt, self.checked = False, clock
            self.had_good_view |= not view.is_cut
        else:
            self.in_doubt = self.is_doubted(clock) or is_contested or not is_own
        if view.is_sure:
            if is_own or not self.looks.is_whole:
                self.looks.add(view)
                if view.sample:
                    self.album.offer(view.sample, strangers.level)
            self.hits += not view.is_scrap
            self.lively = clock
        self.view, self.seen, self.views = view, clock, self.views + 1
        self.score += (view.place.score - self.score) / self.views
        self.trail.append(view.place)

    def rest(self, frame: Frame, clock: float) -> None:
        """Nothing has changed where the person was, so they are still there."""
        self.kalman.update(self.view.box)
        self.trail.append(Place.of(frame, self.view.place.box, self.view.place.score))
        self.seen = clock

    @property
    def haunt(self) -> np.ndarray:
        """The box around where they were last seen, and where their course leads: they may have stopped."""
        last, expected = self.view.box, self.kalman.box
        return np.concatenate([np.minimum(last[:2], expected[:2]), np.maximum(last[2:4], expected[2:])])

    def is_leaving(self) -> bool:
        """Whether they were last seen walking out of the frame. Whoever comes in there next is taken for another."""
        across, down = self.kalman.velocity
        return any(outward > LEAVING_SPEED for outward in compress((-across, -down, across, down), self.view.edges))

    def is_young(self) -> bool:
        return not self.key and self.hits < FEWEST_HITS

    def has_lasted(self, interval: float) -> bool:
        if self.hits >= FEWEST_HITS:
            return self.seen - self.born > 0.15
        width, height = sizes(self.view.box)
        return self.hits * interval > (LASTS if height > UPRIGHT * width else 2 * LASTS)

    def has_moved(self, glimpse: Glimpse, others: list[np.ndarray]) -> bool:
        """Or was seen to arrive: a sign or a chair does neither."""
        box = self.view.box
        if np.linalg.norm(centres(box) - centres(self.first_box)) > sizes(box)[1] / 2:
            return True
        if not self.backdrop:
            return False
        return Change(self.backdrop.glimpse, glimpse).stirred(box, self.backdrop.people + others)

    def forget_the_past(self, clock: float, latest: Backdrop) -> None:
        """Whatever takes over a sign's track must inherit neither its time nor its picture."""
        if not self.backdrop or clock - self.renewed > MEMORY:
            self.backdrop, self.renewed = latest, clock
        self.trail = [place for place in self.trail if clock - place.clock <= MEMORY]
        if any(clock - sample.place.clock > MEMORY for sample in self.album.waiting):
            self.album = Album()

    def confirm(self, camera: str) -> None:
        self.key, self.backdrop = Key.of(camera, self.trail[0]), None
        self.piece_due = self.seen + WAIT_FOR_GOOD_VIEW

    def has_piece(self, clock: float) -> bool:
        is_due = clock >= self.piece_due or (not self.pieces and self.had_good_view)
        return bool(self.key and self.trail and is_due)

    def piece(self, clock: float, crops: tuple[Crop, ...], ended: bool) -> Piece:
        assert self.key
        strangers = frozenset(other.key for other in self.met if other.key and other.pieces)
        piece = Piece(self.key, self.pieces, crops, tuple(self.trail), strangers, ended)
        self.trail, self.met, self.pieces, self.piece_due = [], set(), self.pieces + 1, clock + PIECE_EVERY
        return piece
