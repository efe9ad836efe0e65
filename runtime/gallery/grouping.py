"""The seam between the store and `identity`: loads evidence, has it clustered, and stores the decisions."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache, partial

from qareid.runtime.gallery.knowledge import Knowledge, knowledge_of
from qareid.runtime.identity.evidence import Evidence
from qareid.runtime.identity.linkage import Cluster, Party, agglomerate
from qareid.runtime.inference.engine import Engine
from qareid.runtime.store import corrections, people
from qareid.runtime.store.clusters import StoredCluster, clusters_of, evidence_for_name, read_clusters, save_cluster
from qareid.runtime.store.embeddings import exemplars_of
from qareid.runtime.store.store import Store


def decide(store: Store, engine: Engine, tracklets: Collection[int]) -> set[int]:
    """Gives people to new tracklets, and looks again at the clusters of those with new crops.

    Returns the visits that changed. The caller holds the transaction.
    """
    if not (placed := clusters_of(store, tracklets)):
        return set()
    knowledge, new = knowledge_of(store, engine), placed.pop(None, [])
    for cluster in (grown := read_clusters(store, filter(None, placed))):
        save_cluster(store, cluster.person, [cluster.number], placed[cluster.number])
    visits, refused = Decision(knowledge, new, [each.number for each in grown], with_names=True).store_it()
    if refused:  # they looked like a named person's other sightings, but not like the name's own evidence
        visits |= Decision(knowledge, refused, [], with_names=False).store_it()[0]
    return visits


def matching(knowledge: Knowledge, tracklets: Iterable[int], anchors: Sequence[Evidence]) -> set[int]:
    """The tracklets that match some of a name's own evidence by themselves."""
    exemplars = exemplars_of(knowledge.store, tracklets)
    bar = knowledge.thresholds.bar_for_own_evidence(knowledge.store.size_of("people"))
    pairs = zip(exemplars, knowledge.evidence(exemplars.values()), strict=True)
    return {tracklet for tracklet, own in pairs if any(own.link(anchor) > bar for anchor in anchors)}


def followers(store: Store, person: int, matches: set[int]) -> tuple[list[int], bool]:
    """Which of an unnamed person's tracklets take a name, and whether that is all. What a user merged stays whole."""
    own = people.tracklets_of(store, person)
    taken = [tracklet for tracklet in own if tracklet in matches]
    return (own, True) if taken == own or (taken and corrections.was_merged(store, person)) else (taken, False)


class Decision:
    """Clusters some new tracklets and some stored clusters, with the stored clusters that are nearest to them."""

    def __init__(self, knowledge: Knowledge, new: list[int], grown: list[int], with_names: bool) -> None:
        self.knowledge, self.store = knowledge, knowledge.store
        self.stored: dict[int, StoredCluster] = {}
        self.parties: dict[int, Party] = {}  # by person
        clusters = self.new_clusters(new) + self.stored_clusters(read_clusters(self.store, grown))
        nearest = read_clusters(self.store, knowledge.nearest_clusters(each.evidence for each in clusters) - set(grown))
        clusters += self.stored_clusters([each for each in nearest if with_names or not each.named])
        kept_apart = cache(partial(corrections.kept_apart, self.store))
        everyone = self.store.size_of("clusters") + len(new)  # a person in two outfits is two chances
        self.clusters = agglomerate(clusters, knowledge.thresholds, everyone, kept_apart)

    def new_clusters(self, tracklets: list[int]) -> list[Cluster]:
        exemplars = exemplars_of(self.store, tracklets)
        parties = {tracklet: Party(tracklets={tracklet}) for tracklet in exemplars}
        for tracklet, stranger, person in people.strangers_to(self.store, tracklets):
            parties[tracklet].rival_tracklets.add(stranger)
            parties[tracklet].rival_people.add(person)
        pairs = zip(exemplars, self.knowledge.evidence(exemplars.values()), strict=True)
        return [Cluster(evidence, parties[tracklet], [], [tracklet]) for tracklet, evidence in pairs]

    def stored_clusters(self, stored: list[StoredCluster]) -> list[Cluster]:
        self.stored |= {each.number: each for each in stored}
        pairs = zip(stored, self.knowledge.evidence(each.exemplars for each in stored), strict=True)
        return [
            Cluster(evidence, self.parties.setdefault(each.person, Party({each.person})), [each.number])
            for each, evidence in pairs
        ]

    def store_it(self) -> tuple[set[int], list[int]]:
        """Returns the visits that changed, and the new tracklets that were refused a name and are still to place."""
        by_party: dict[Party, list[Cluster]] = {}
        for cluster in sorted(self.clusters, key=lambda cluster: min(cluster.tracklets, default=0)):
            if cluster.tracklets or len(cluster.numbers) > 1:
                by_party.setdefault(cluster.party.root, []).append(cluster)
        owners: dict[int, int] = {}
        merged: dict[int, int] = {}
        saved: list[tuple[int, list[int], list[int]]] = []
        visits, refused = set[int](), list[int]()
        for party, clusters in by_party.items():
            if person := next((each for each in party.people if people.name_of(self.store, each)), 0):
                admitted, joining = self.admit(party, person, visits)
            else:
                person = min(party.people, default=0) or people.add_person(self.store)
                admitted, joining = party.tracklets, party.people
            owners |= dict.fromkeys(admitted, person)
            merged |= dict.fromkeys(joining - {person}, person)
            refused += party.tracklets - admitted
            for cluster in clusters:
                numbers = [number for number in cluster.numbers if self.stored[number].person in joining]
                saved.append((person, numbers, [each for each in cluster.tracklets if each in admitted]))
        visits |= people.assign(self.store, owners, merged)
        for person, numbers, tracklets in saved:
            if tracklets or len(numbers) > 1:
                save_cluster(self.store, person, numbers, tracklets)
        return visits, refused

    def admit(self, party: Party, person: int, visits: set[int]) -> tuple[set[int], set[int]]:
        """The new tracklets and the people that take a name. Of other people, the tracklets that match are moved."""
        others = party.people - {person}
        theirs = (tracklet for other in others for tracklet in people.tracklets_of(self.store, other))
        anchors = self.knowledge.evidence(evidence_for_name(self.store, person))
        matches, joining = matching(self.knowledge, [*party.tracklets, *theirs], anchors), {person}
        for other in others:
            taken, is_all = followers(self.store, other, matches)
            if is_all:
                joining.add(other)
            elif taken:
                visits |= people.move(self.store, taken, person)
        return party.tracklets & matches, joining
