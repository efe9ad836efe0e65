"""Follows the people on one camera: frames in, pieces of tracklets out."""

from collections import deque
from collections.abc import Iterable
from functools import partial
from math import inf
from statistics import median_low

import numpy as np

from qareid.runtime.sources.frames import Frame
from qareid.runtime.support.latency import Latency
from qareid.runtime.tracking.appearance import OTHER_COLOURS, Looks, Strangers
from qareid.runtime.tracking.boxes import overlaps, overlaps_any
from qareid.runtime.tracking.detector import Finder
from qareid.runtime.tracking.lookout import Lookout, Sight
from qareid.runtime.tracking.matching import Match, match_sure, match_weak, shared
from qareid.runtime.tracking.motion import Backdrop, Glimpse
from qareid.runtime.tracking.samples import Encoder, Sample, as_crops
from qareid.runtime.tracking.stills import crop_of
from qareid.runtime.tracking.track import Track
from qareid.runtime.tracking.tracklets import Piece
from qareid.runtime.tracking.views import View
from qareid.runtime.tracking.zones import EVERYWHERE, Zones

# Seconds
LOST_AFTER = 4.05  # unseen. More carries people through longer occlusions, and delays the last piece.
BRIEFLY = 0.45  # the same for a track that has just begun, or that walked out of the frame
FADES_AFTER = 60.5  # with no sure box and no movement
MOST_STILLS = 3  # so few frames cannot show what moves, so every sure box in them counts


class Tracker:
    """For one thread at a time. It keeps no frame, and can be used again after `flush`."""

    def __init__(
        self, detector: Finder, encoder: Encoder, zones: Zones = EVERYWHERE, latency: Latency | None = None
    ) -> None:
        self.detector, self.encoder, self.latency = detector, encoder, latency or Latency()
        self.lookout = Lookout(detector, zones, self.latency)
        self.strangers = Strangers()
        self.latest: Looks | None = None  # of the last tracklet to end
        self.tracks: list[Track] = []
        self.intervals: deque[float] = deque(maxlen=5)
        self.detected: Backdrop | None = None  # the last frame that the detector saw
        self.camera, self.clock, self.frames = "", 0.0, 0

    @property
    def settled(self) -> float:
        """Everything in frames whose clock is before this has come out in pieces."""
        return min((track.trail[0].clock for track in self.tracks if track.trail), default=inf)

    def add(self, frame: Frame) -> list[Piece]:
        return self.take(self.lookout.see(frame))

    def take(self, sight: Sight) -> list[Piece]:
        """For a caller that runs the lookout itself, in another thread."""
        frame, clock = sight.frame, sight.frame.clock or 0.0
        pieces = [] if sight.change else self.end_scene()
        in_view = [track for track in self.tracks if track.seen == self.clock]
        if self.frames:
            self.intervals.append(clock - self.clock)
        self.camera, self.clock, self.frames = frame.camera, clock, self.frames + 1
        pieces += self.end([track for track in self.tracks if self.is_lost(track)])
        for track in self.tracks:
            track.kalman.predict(self.intervals[-1])
        self.look(sight, [track for track in in_view if track in self.tracks])
        self.introduce()
        pieces += [self.piece_of(track) for track in self.tracks if track.has_piece(clock)]
        return pieces + self.flush() if frame.clock is None else pieces

    def flush(self) -> list[Piece]:
        """Ends every tracklet."""
        self.lookout.forget()
        return self.end_scene()

    def end_scene(self) -> list[Piece]:
        if self.frames <= MOST_STILLS:
            for track in self.tracks:
                if not track.key and track.album.waiting:
                    track.confirm(self.camera)
            self.introduce()
        self.detected, self.frames = None, 0
        self.intervals.clear()
        return self.end(self.tracks)

    @property
    def interval(self) -> float:
        """The usual time between frames."""
        return median_low(self.intervals or [0.0])

    def is_lost(self, track: Track) -> bool:
        if self.frames <= MOST_STILLS and not track.key:
            return False
        patience = max(1.5 * self.interval, BRIEFLY if track.is_young() or track.is_leaving() else LOST_AFTER)
        return self.clock - track.seen > patience or self.clock - track.lively > FADES_AFTER

    def end(self, tracks: list[Track]) -> list[Piece]:
        self.tracks = [track for track in self.tracks if track not in tracks]
        people = [track for track in tracks if track.key]
        self.latest = people[-1].looks if people else self.latest
        return [self.piece_of(track, ended=True) for track in people]

    def piece_of(self, track: Track, ended: bool = False) -> Piece:
        samples = track.album.take()
        with self.latency.measure("encode", len(samples)):
            crops = as_crops(samples, self.encoder)
        return track.piece(self.clock, crops, ended)

    def look(self, sight: Sight, in_view: list[Track]) -> None:
        """Those who were in view are still there if nothing has changed, whether the detector finds them or not."""
        frame, glimpse, change, views = sight
        calm = [track for track in in_view if not track.is_young()]
        if views is not None:
            calm = [track for track in calm if change and change.is_calm(track.view.box)]
            self.follow(frame, views, calm)
            self.confirm_people(glimpse)
        taken = [track.view.box for track in self.tracks if track.seen == self.clock]
        for track in calm:
            if track.seen < self.clock and not overlaps_any(track.view.box, taken):
                track.rest(frame, self.clock)
        for track in self.tracks:
            if not track.key and self.detected and self.frames > MOST_STILLS:
                track.forget_the_past(self.clock, self.detected)

    def follow(self, frame: Frame, views: list[View], calm: list[Track]) -> None:
        embed = partial(self.embed, frame)
        sure, weak = [view for view in views if view.is_sure], [view for view in views if not view.is_sure]
        matches = match_sure(self.tracks, sure, self.strangers, embed)
        matched = {match.track for match in matches}
        newcomers = [view for view in sure if all(view is not match.view for match in matches)]
        embed(newcomers)
        waiting = [track for track in self.tracks if track not in matched and not track.is_young()]
        matches += match_weak(waiting, weak, self.strangers)
        self.measure_strangers(matches, newcomers)
        for (track, view, is_contested), is_shared in zip(matches, shared(matches, self.tracks), strict=True):
            track.follow(view, self.strangers, is_contested, is_shared)
            if track not in calm:
                track.lively = self.clock
        for view in newcomers:
            self.tracks.append(track := Track(view, self.detected))
            track.follow(view, self.strangers)

    def embed(self, frame: Frame, views: Iterable[View]) -> None:
        fresh = [view for view in views if not view.sample]
        crops = [crop_of(frame.picture.rgb(), view.place.box) for view in fresh]
        with self.latency.measure("embed", len(crops)):
            vectors = self.encoder.embed(crops)
        for view, crop, vector in zip(fresh, crops, vectors, strict=True):
            view.sample = Sample(view.place, crop, view.quality, vector)

    def measure_strangers(self, matches: list[Match], newcomers: list[View]) -> None:
        """People in one frame are strangers. Where they come one at a time, so are those in quite other colours."""
        people = [match for match in matches if match.track.key and match.view.is_clear]
        pairs = [(one.track.looks, other.view) for one in people for other in people if one is not other]
        earlier = [track.looks for track in self.tracks if track.key] or ([self.latest] if self.latest else [])
        pairs += [
            (looks, view)
            for looks in earlier
            for view in newcomers
            if view.is_clear and looks.colour_distance(view) > OTHER_COLOURS
        ]
        self.strangers.add([distance for looks, view in pairs if (distance := looks.distance(view)) is not None])

    def people_in_view(self) -> list[Track]:
        return [track for track in self.tracks if track.key and track.seen == self.clock]

    def confirm_people(self, glimpse: Glimpse) -> None:
        others = [track.view.box for track in self.people_in_view()]
        interval = max(self.interval, self.intervals[-1]) if self.intervals else 0.0
        for track in self.tracks:
            if track.key or not (track.trail and track.album.waiting and track.has_lasted(interval)):
                continue
            is_certain = track.score >= self.detector.levels.certain
            if is_certain or (track.seen == self.clock and track.has_moved(glimpse, others)):
                track.confirm(self.camera)
        self.detected = Backdrop(glimpse, [track.view.box for track in self.people_in_view()])

    def introduce(self) -> None:
        """Notes who shares this frame. Boxes that overlap much may be two of one person."""
        people = self.people_in_view()
        if len(people) > 1:
            boxes = np.array([track.view.box for track in people])
            covered = overlaps(boxes, boxes)[1]
            for one, other in np.argwhere(np.maximum(covered, covered.T) < 0.5):
                people[one].met.add(people[other])
