"""The seam between the store and `identity`: loads arrays, has them decided on, and stores the decisions."""

from collections.abc import Collection

from qareid.runtime.gallery.site import measure_site, site_has_changed, site_thresholds
from qareid.runtime.identity.linkage import Group, agglomerate
from qareid.runtime.inference.engine import Engine
from qareid.runtime.store import people
from qareid.runtime.store.sightings import StoredSignatures
from qareid.runtime.store.store import Store


def decide(store: Store, engine: Engine, tracklets: Collection[int]) -> set[int]:
    """Gives people to tracklets that are new or have new crops. Returns the visits that changed.

    One that became a person of its own at first sight may still turn out to be someone known. The caller holds the
    transaction.
    """
    lone = people.lone_tracklets(store, tracklets)
    undecided = [tracklet for tracklet, person in people.owners(store, tracklets).items() if person is None]
    if not (lone or undecided):
        return set()
    read, sightings = StoredSignatures(store, engine), store.size_of("sightings")
    if site_has_changed(store, sightings):
        measure_site(store, engine, read)
    groups = starting_groups(store, [*lone, *undecided], set(lone.values()))
    groups = agglomerate(engine, read, groups, site_thresholds(store, engine), sightings)
    owners, merged = dict[int, int](), dict[int, int]()
    for group in sorted((group for group in groups if group.visits), key=lambda group: min(group.visits)):
        founded = [lone[tracklet] for tracklet in group.visits if tracklet in lone]
        person = group.person or min(founded, default=0) or people.add_person(store)
        owners |= dict.fromkeys(group.visits, person)
        merged |= {alias: person for alias in founded if alias != person}
    return people.assign(store, owners, merged)


def starting_groups(store: Store, tracklets: list[int], provisional: set[int]) -> list[Group]:
    """One for each known person, and one for each of the tracklets."""
    known = {
        person: Group(exemplars, len(exemplars) * vector, person=person, named=bool(name))
        for person, name, exemplars, vector in people.all_people(store)
        if person not in provisional
    }
    new = {
        tracklet: Group(exemplars, vector, [tracklet])
        for tracklet, _, exemplars, vector in people.tracklet_clusters(store, tracklets)
    }
    for tracklet, stranger, person in people.strangers_to(store, tracklets):
        if group := known.get(person) or new.get(stranger):
            group.rivals.add(tracklet)
    return [*known.values(), *new.values()]
