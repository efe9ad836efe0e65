"""What an offline page holds of a gallery, or of one person in it. pages/static/snapshot.js reads it."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from qareid.runtime.pages.page import picture
from qareid.runtime.sources.clock import clock_time
from qareid.runtime.store import browsing
from qareid.runtime.store.people import all_people, name_of
from qareid.runtime.store.sightings import crop_pixels
from qareid.runtime.store.store import Store

MOST_PICTURES = 4000  # about 12 MB
FEW_PICTURES = 1000  # which can be larger
MOST_DETAILED = 10_000  # visits whose sightings are listed


def in_turn(owned: Iterable[tuple[int, int]]) -> list[int]:
    """Each owner's first item, then each one's second, and so on."""
    counts = Counter[int]()

    def ranked() -> Iterator[tuple[int, int, int]]:
        for place, (item, owner) in enumerate(owned):
            counts[owner] += 1
            yield counts[owner], place, item

    return [item for *_, item in sorted(ranked())]


def snapshot(store: Store, person: int | None = None) -> dict[str, Any]:
    """Every visit. Where the rest must be rationed, each person gets a share. The caller holds the transaction."""
    names, visits = (
        {person: name_of(store, person)} if person else all_people(store),
        browsing.all_visits(store, person),
    )
    counts = Counter(visit["person"] for visit in visits)
    foremost = sorted(names, key=lambda number: (not names[number], -counts[number]))[:MOST_PICTURES]
    portraits = {number: browsing.portrait_of(store, number) or 0 for number in foremost}
    photos = browsing.enrolled_photos(store, person)
    detailed = in_turn((visit["id"], visit["person"]) for visit in visits)[:MOST_DETAILED]
    places = {visit: place for place, visit in enumerate(detailed)}
    rows = sorted(browsing.sightings_in(store, detailed), key=lambda row: places[row["visit"]])
    wanted = chain(portraits.values(), photos, in_turn((row["id"], row["visit"]) for row in rows))
    pictured = [*dict.fromkeys(wanted)][:MOST_PICTURES]
    size = 128 if len(pictured) > FEW_PICTURES else 256
    rows += browsing.sightings_numbered(store, {*pictured, *photos} - {row["id"] for row in rows})
    cameras: dict[str, int] = {}
    sources: dict[str, int] = {}
    return {
        "written": clock_time(time.time()),
        "people": [[number, name, portraits.get(number)] for number, name in names.items()],
        "visits": [
            [number, owner, cameras.setdefault(camera, len(cameras)), int(start), round(length)]
            for number, owner, camera, start, length in visits
        ],
        "sightings": [
            [
                *(row["id"], row["person"], None if row["enrolled"] else row["visit"], int(row["local_time"])),
                *(row["origin"], sources.setdefault(os.fsdecode(row["source"]), len(sources))),
                *(row["offset"], json.loads(row["box"])),
            ]
            for row in rows
        ],
        "cameras": [*cameras],
        "sources": [*sources],
        "pictures": {key: picture(crop, size) for key in pictured if (crop := crop_pixels(store, key)) is not None},
    }
