"""People who may be one: near misses, those whom only a user may merge, and matches across a change of clothes."""

from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np

from qareid.runtime.gallery.knowledge import Knowledge, knowledge_of
from qareid.runtime.inference.engine import Engine, top_indices
from qareid.runtime.inference.signatures import CLOTHES, Clothes
from qareid.runtime.inference.thresholds import SUGGESTION_RATE
from qareid.runtime.results import Suggestion
from qareid.runtime.store.clusters import StoredCluster, read_clusters
from qareid.runtime.store.corrections import known_apart
from qareid.runtime.store.embeddings import days_of
from qareid.runtime.store.people import all_people
from qareid.runtime.store.sightings import label
from qareid.runtime.store.store import Store

LATEST = 1024  # clusters that are asked about, besides the named, when no person is given
NEIGHBOURS = 8
CLUSTERS_AT_ONCE = 4096
SHOWN = 4  # sightings of each side


class Lead(NamedTuple):
    deviations: float
    clothes: Clothes
    ours: StoredCluster
    theirs: StoredCluster


def suggest(store: Store, engine: Engine, person: int | None, top: int) -> list[Suggestion]:
    """The surest first. The caller holds the transaction."""
    clusters, names = read_clusters(store), all_people(store)
    latest = sorted(clusters, key=lambda each: (not each.named, -each.number))[:LATEST]
    asked = [each for each in clusters if each.person == person] if person else latest
    leads = [lead for clothes in CLOTHES for lead in leads_of(knowledge_of(store, engine, clothes), asked, clusters)]
    chances = [engine.thresholds_for(lead.clothes).false_merge(lead.deviations, len(names) - 1) for lead in leads]
    found: dict[frozenset[int], Suggestion] = {}
    for place in np.argsort(chances, kind="stable"):
        lead = leads[place]
        if chances[place] > SUGGESTION_RATE or len(found) == top:
            break
        if (pair := frozenset((lead.ours.person, lead.theirs.person))) not in found and is_open(store, lead):
            found[pair] = describe(lead, chances[place], names, ours_first=bool(person))
    return list(found.values())


def leads_of(knowledge: Knowledge, asked: list[StoredCluster], clusters: list[StoredCluster]) -> Iterator[Lead]:
    if not asked:
        return
    evidence = knowledge.evidence(each.exemplars for each in asked)
    points = np.stack([each.point for each in evidence])
    lowest = knowledge.thresholds.bar_to_cluster(1, SUGGESTION_RATE)
    for some in batched(clusters, CLUSTERS_AT_ONCE, strict=False):
        theirs = knowledge.evidence(each.exemplars for each in some)
        products = points @ np.stack([each.point for each in theirs]).T
        products[np.equal.outer([each.person for each in asked], [each.person for each in some])] = -np.inf
        for row, columns in enumerate(top_indices(products, NEIGHBOURS)):
            for column in columns[products[row, columns] > lowest]:
                yield Lead(evidence[row].link(theirs[column]), knowledge.clothes, asked[row], some[column])


def is_open(store: Store, lead: Lead) -> bool:
    """People seldom change within a day, so the weaker `changed` score is asked only across days."""
    if lead.clothes == "changed" and len(days_of(store, [*lead.ours.exemplars, *lead.theirs.exemplars])) < 2:
        return False
    return not known_apart(store, lead.ours.person, lead.theirs.person)


def describe(lead: Lead, chance: float, names: dict[int, str | None], ours_first: bool) -> Suggestion:
    """Unless one was asked about, the first is the named or else the older, so that `merge` keeps the right one."""
    sides = [lead.ours, lead.theirs]
    first, second = sides if ours_first else sorted(sides, key=lambda each: (not each.named, each.person))
    return {
        "person": str(label(first.person, names[first.person])),
        "person_id": f"P{first.person}",
        "other": str(label(second.person, names[second.person])),
        "other_id": f"P{second.person}",
        "clothes": lead.clothes,
        "false_match": round(chance, 6),
        "sightings": first.exemplars[:SHOWN],
        "other_sightings": second.exemplars[:SHOWN],
    }
