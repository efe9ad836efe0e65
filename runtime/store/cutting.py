"""Cutting a tracklet that followed two people. Callers hold the transaction."""

from collections.abc import Collection

import numpy as np

from qareid.runtime.store import trails
from qareid.runtime.store.store import IN_LIST, Store, listed
from qareid.runtime.store.tracklets import add_piece
from qareid.runtime.store.visits import arrange_visits

PIECES = """
SELECT p.id, recording, first, trail, iif(kind = 'stream', 0, start) FROM pieces AS p
JOIN recordings ON recordings.id = recording WHERE tracklet = ?
"""
COPIES = (
    "INSERT INTO members SELECT ?2, person, visit, cluster FROM members WHERE tracklet = ?1",
    "INSERT INTO corrected SELECT ?2, correction, was, became FROM corrected WHERE tracklet = ?1",
    "INSERT INTO strangers SELECT ?2, other FROM strangers WHERE tracklet = ?1 "
    "UNION SELECT other, ?2 FROM strangers WHERE tracklet = ?1",
)
OTHER_RECORDING = 1e-3  # seconds: of two sightings that are equally near, that in the same file decides


def cut_tracklet(store: Store, tracklet: int, chosen: Collection[int]) -> int:
    """Returns the part that has the chosen sightings. Each stretch of the trail goes with its nearest sighting.

    The part with the last sighting keeps the number, since a camera may still be adding to it.
    """
    rows = store.rows("SELECT id, time, recording FROM sightings WHERE tracklet = ? ORDER BY time, id", tracklet)
    sightings, times, recordings = map(np.array, zip(*rows, strict=True))
    is_chosen = np.isin(sightings, list(chosen))
    leaves = is_chosen != is_chosen[-1]
    columns = "camera, start, end, utc_offset, timed, enrolled"
    copy = f"INSERT INTO tracklets ({columns}) SELECT {columns} FROM tracklets WHERE id = ? RETURNING id"
    other = store.value(copy, tracklet)
    for statement in COPIES:
        store.execute(statement, (tracklet, other))
    store.execute(f"UPDATE sightings SET tracklet = ? WHERE id {IN_LIST}", (other, listed(sightings[leaves])))
    spans = {tracklet: times[~leaves].tolist(), other: times[leaves].tolist()}
    for piece, recording, first, data, start in store.rows(PIECES, tracklet):
        trail = trails.unpack(first, data)
        distances = np.abs(start + trail[:, :1] - times) + OTHER_RECORDING * (recordings != recording)
        owners = np.where(leaves[distances.argmin(1)], other, tracklet)
        store.execute("DELETE FROM pieces WHERE id = ?", (piece,))
        for stretch in np.split(np.arange(len(trail)), np.flatnonzero(np.diff(owners)) + 1):
            add_piece(store, owner := int(owners[stretch[0]]), recording, trail[stretch])
            spans[owner] += (start + trail[stretch[[0, -1]], 0]).tolist()
    for part, span in spans.items():
        store.update("tracklets", part, start=min(span), end=max(span))
    arrange_visits(store, spans)
    return tracklet if is_chosen[-1] else other
