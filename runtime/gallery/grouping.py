"""Gives every new visit a person."""

from itertools import groupby

import numpy as np

from qareid.runtime.gallery.people import exemplars_in, refresh_people
from qareid.runtime.gallery.site import measure_site, site_has_changed, site_thresholds
from qareid.runtime.identity.linkage import Group, agglomerate
from qareid.runtime.inference.engine import Engine
from qareid.runtime.store.signatures import signature_reader
from qareid.runtime.store.store import IN_LIST, Store, listed
from qareid.runtime.store.vectors import from_bytes, mean_direction
from qareid.runtime.support.latency import Latency

VISITS_AT_ONCE = 16_384

RIVALS = f"""
SELECT new.id, other.id, other.person FROM visits AS new JOIN visits AS other ON other.scene = new.scene
WHERE new.id {IN_LIST} AND new.start >= 0 AND other.id != new.id AND other.start <= new.end AND new.start <= other.end
"""


def group_new_visits(store: Store, engine: Engine, latency: Latency) -> None:
    while visits := store.column("SELECT id FROM visits WHERE person IS NULL ORDER BY id LIMIT ?", VISITS_AT_ONCE):
        with latency.measure("group", len(visits)), store.transaction():
            read, sightings = signature_reader(store, engine), store.value("SELECT count(*) FROM sightings")
            if site_has_changed(store, sightings):
                measure_site(store, engine, read)
            thresholds = site_thresholds(store, engine)
            groups = agglomerate(engine, read, starting_groups(store, visits), thresholds, sightings)
            touched = []
            for group in sorted((group for group in groups if group.visits), key=lambda group: min(group.visits)):
                touched.append(group.person or store.insert("people", name=None))
                store.execute(f"UPDATE visits SET person = ? WHERE id {IN_LIST}", (touched[-1], listed(group.visits)))
            refresh_people(store, touched)


def starting_groups(store: Store, visits: list[int]) -> list[Group]:
    """One for each known person, and one for each new visit."""
    known = {}
    for person, name, blob, vector in store.execute("SELECT id, name, exemplars, vector FROM people"):
        exemplars = exemplars_in(blob)
        known[person] = Group(
            exemplars, len(exemplars) * np.frombuffer(vector, np.float32), person=person, named=bool(name)
        )
    new = {}
    rows = store.execute(
        f"SELECT visit, id, vector FROM sightings WHERE visit {IN_LIST} ORDER BY visit, id", (listed(visits),)
    )
    for visit, members in groupby(rows, lambda row: row[0]):
        _, sightings, vectors = map(list, zip(*members, strict=True))
        new[visit] = Group(sightings, mean_direction(from_bytes(vectors)), [visit])
    for visit, rival, person in store.execute(RIVALS, (listed(visits),)):
        if group := known.get(person) or new.get(rival):
            group.rivals.add(visit)
    return [*known.values(), *new.values()]
