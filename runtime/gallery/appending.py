"""The one way into a gallery. Appending the same pieces twice changes nothing. Callers hold the transaction."""

import json
from collections.abc import Iterable
from itertools import groupby

import numpy as np

from qareid.runtime.gallery.history import Twin
from qareid.runtime.gallery.ledger import Ledger, Opened
from qareid.runtime.gallery.readings import Reading
from qareid.runtime.sources.clock import Moment, to_iso
from qareid.runtime.store import erasure, tracklets
from qareid.runtime.store.sightings import add_sighting
from qareid.runtime.store.store import Store, as_text
from qareid.runtime.store.visits import arrange_visits
from qareid.runtime.tracking.tracklets import Crop, Key, Piece, Place

REMEMBERED_KEYS = 4096
FORGOTTEN = 0  # in place of a tracklet's number
ORIGINS = {"name": "its name", "container": "its container", "exif": "its EXIF", "file": "the file's own time"}

type Part = tuple[Opened, list[Place]]  # a piece's trail in one recording


class Appender:
    def __init__(self, store: Store) -> None:
        self.store, self.ledger = store, Ledger(store)
        self.oldest = -np.inf  # what the retention period keeps
        self.numbers: dict[Key, int] = {}  # of recent tracklets, the latest last
        self.unmatched: set[Key] = set()  # those of them that no earlier reading had found
        self.shares = {0: (self.numbers, self.unmatched)}  # each has its own, so that a slow one's are not crowded out
        self.extended: set[int] = set()
        self.enriched: set[int] = set()  # with new crops

    def append(self, readings: Iterable[Reading]) -> tuple[set[int], set[int]]:
        """Returns as `settle`."""
        self.extended, self.enriched = set(), set()
        for reading in readings:
            self.numbers, self.unmatched = self.shares.setdefault(reading.share, ({}, set()))
            if reading.ends_share:
                del self.shares[reading.share]
            for known in reading.known:
                self.extended.update(self.ledger.recognise(known))
            for file in reading.files:
                self.ledger.open(file)
            added = [(self.add(piece), piece) for piece in reading.pieces]
            for number, piece in added:
                if number and piece.strangers:
                    tracklets.add_strangers(self.store, number, self.numbers_of(piece.strangers))
            for file in reading.files:
                self.ledger.record(file)
        return self.settle()

    def settle(self) -> tuple[set[int], set[int]]:
        """Brings people and visits up to date. Returns the tracklets with new crops, and the visits that changed."""
        return self.enriched, arrange_visits(self.store, self.extended) if self.extended else set()

    def numbers_of(self, keys: Iterable[Key]) -> set[int]:
        return {number for key in keys if (number := self.numbers.get(key))}

    def add(self, piece: Piece, key: str | None = None) -> int | None:
        """Returns its tracklet, if it was stored. `key` takes the place of the piece's own, on a stream."""
        if not (places := piece.trail or tuple(crop.place for crop in piece.crops)):
            return None
        sources = groupby(places, lambda place: place.source)
        parts = [(self.ledger.source(uri, piece.key.camera), list(own)) for uri, own in sources]
        opened, first = parts[0][0], places[0]
        key = None if opened.start else key or json.dumps(piece.key)
        number = self.identify(piece, parts, key)
        if number == FORGOTTEN:
            self.block(parts, key)
        elif (start := opened.time(first)).seconds < self.oldest:
            self.pass_over(parts)
        elif (crops := self.new_crops(piece, number)) or number:
            if is_new := number is None:
                timed = start.origin != "file" or first.offset is not None or bool(first.clock)
                number = tracklets.add_tracklet(self.store, opened.camera, start, timed, key)
                self.unmatched.add(piece.key)
            else:
                self.extended.add(number)
            self.store_piece(number or 0, parts, crops, piece.key.camera, is_new)
        if number is not None:
            self.remember(piece.key, number)
        return number

    def identify(self, piece: Piece, parts: list[Part], key: str | None) -> int | None:
        """The tracklet that a piece belongs to: FORGOTTEN, or None for a new one."""
        if key:
            number = tracklets.tracklet_with_key(self.store, key)
        elif piece.number:
            number = self.numbers.get(piece.key)
        else:  # other contents can give the same key
            number = None
            self.numbers.pop(piece.key, None)
            self.unmatched.discard(piece.key)
        if number != FORGOTTEN and (twin := self.best_twin(piece, parts)):
            if (
                twin.tracklet is None
                and number
                and piece.key in self.unmatched
                and tracklets.exists(self.store, number)
            ):
                erasure.erase_tracklets(self.store, [number], "forget")  # a better detector saw them sooner
            number = twin.tracklet or FORGOTTEN
            self.unmatched.discard(piece.key)
        if not number or tracklets.exists(self.store, number):
            return number
        return FORGOTTEN if tracklets.was_forgotten(self.store, number) else None

    def best_twin(self, piece: Piece, parts: list[Part]) -> Twin | None:
        twins = [twin for source, own in parts if source.history for twin in source.history.twins(source.trail(own))]
        strangers = self.numbers_of(piece.strangers)
        possible = (twin for twin in twins if twin.tracklet not in strangers)
        return max(possible, key=lambda twin: twin.overlap, default=None)

    def new_crops(self, piece: Piece, number: int | None) -> list[Crop]:
        def is_new(crop: Crop) -> bool:
            opened = self.ledger.source(crop.place.source, piece.key.camera)
            if opened.history:
                spot = opened.trail([crop.place])
                others = {twin.tracklet for twin in opened.history.twins(spot)} - self.numbers_of(piece.strangers)
                if others or opened.history.covers(number, spot[:, 0])[0]:
                    return False
            return not (number and tracklets.find_crop(self.store, number, opened.time(crop.place).seconds, crop.image))

        return list(filter(is_new, piece.crops))

    def store_piece(self, number: int, parts: list[Part], crops: list[Crop], camera: str, is_new: bool) -> None:
        for opened, places in parts:
            trail = opened.trail(places)
            if opened.history:
                trail = trail[~opened.history.covers(number, trail[:, 0])]
            if len(trail) and (is_new or not tracklets.has_piece(self.store, number, opened.recording, trail[-1, 0])):
                tracklets.add_piece(self.store, number, opened.recording, trail)
                if len(places) > 1 or len(parts) > 1 or not is_new:
                    span = opened.time(places[0]).seconds, opened.time(places[-1]).seconds
                    tracklets.extend_tracklet(self.store, number, *span)
        for crop in crops:
            opened, place = self.ledger.source(crop.place.source, camera), crop.place
            where = (opened.recording, as_text(opened.camera), opened.time(place), place.offset, place.box)
            add_sighting(self.store, number, *where, crop.image, crop.signature, crop.infrared)
            self.enriched.add(number)

    def block(self, parts: list[Part], key: str | None) -> None:
        """A forgotten person's further way is blocked too, for any later reading."""
        for opened, places in parts:
            trail = opened.trail(places)
            if key:
                tracklets.block_stream(self.store, key, trail[-1, 0])
            elif not (opened.history and any(twin.tracklet is None for twin in opened.history.twins(trail[-1:]))):
                tracklets.block_trail(self.store, opened.recording, trail)

    def pass_over(self, parts: list[Part]) -> None:
        for opened, places in parts:
            time = opened.time(places[-1])
            erasure.note_expired(self.store, opened.recording, time.seconds)
            opened.problem = too_old(time)

    def remember(self, key: Key, number: int) -> None:
        self.numbers.pop(key, None)
        self.numbers[key] = number
        if len(self.numbers) > REMEMBERED_KEYS:
            self.unmatched.discard(oldest := next(iter(self.numbers)))
            del self.numbers[oldest]


def too_old(time: Moment) -> str:
    origin = ORIGINS.get(time.origin, "an earlier run")
    return f"older than the retention period: its time is {to_iso(round(time.local))}, from {origin}"
