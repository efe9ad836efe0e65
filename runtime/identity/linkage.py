"""Agglomerative clustering on a sparse graph: the surest link first, and on whole clusters, so that no edge chains."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from qareid.runtime.identity.evidence import Evidence
from qareid.runtime.inference.engine import top_indices
from qareid.runtime.inference.thresholds import Thresholds
from qareid.runtime.support.cores import blocks, on_all_cores

NEIGHBOURS = 8
STRAY_BONUS = 0.9  # deviations: a few poor views are more often of someone seen much than of someone new
CAUTION = 4.0  # deviations for each unit of cosine that an unknown bias may add: a merge is not taken back
MOST_PER_PERSON = 32  # tracklets, that a rehearsal allows for
NEAR_ENOUGH = 0.8  # a count within this ratio hardly moves the bar
CLUSTERS_AT_ONCE = 64  # that look for their nearest: fewer would spend their time reading the points


@dataclass(eq=False)
class Party:
    """One person to be: known people and new tracklets. It has several clusters if a user has joined them."""

    people: set[int] = field(default_factory=set)
    tracklets: set[int] = field(default_factory=set)
    rival_people: set[int] = field(default_factory=set)  # who shared a frame with one of those tracklets
    rival_tracklets: set[int] = field(default_factory=set)
    joined: Party | None = None

    @property
    def root(self) -> Party:
        return self.joined.root if self.joined else self

    def met(self, other: Party) -> bool:
        return not (self.rival_people.isdisjoint(other.people) and self.rival_tracklets.isdisjoint(other.tracklets))

    def absorb(self, other: Party) -> None:
        self.people |= other.people
        self.tracklets |= other.tracklets
        self.rival_people |= other.rival_people
        self.rival_tracklets |= other.rival_tracklets
        other.joined = self


@dataclass(eq=False)
class Cluster:
    evidence: Evidence
    party: Party
    numbers: list[int] = field(default_factory=list)  # of the stored clusters in it
    tracklets: list[int] = field(default_factory=list)  # the new ones
    joined: Cluster | None = None

    @property
    def root(self) -> Cluster:
        return self.joined.root if self.joined else self

    def absorb(self, other: Cluster) -> None:
        self.evidence += other.evidence
        self.numbers += other.numbers
        self.tracklets += other.tracklets
        other.joined = self


def agglomerate(
    clusters: list[Cluster],
    thresholds: Thresholds,
    people: int,
    kept_apart: Callable[[int, int], bool] = lambda first, second: False,
) -> list[Cluster]:
    """Returns the clusters that are left. `people` counts the whole gallery's clusters, these among them."""

    def may_join(first: Party, second: Party) -> bool:
        apart = (kept_apart(one, other) for one in first.people for other in second.people)
        return first is second or not (first.met(second) or second.met(first) or any(apart))

    bar = thresholds.bar_to_cluster(true_count(clusters, thresholds, people) - 1)
    left = people - sum(1 for _ in merges(clusters, bar, may_join))
    clusters = [cluster for cluster in clusters if not cluster.joined]
    # A few residents may have more tracklets each than one rehearsal allows for.
    return agglomerate(clusters, thresholds, left, kept_apart) if left < people / MOST_PER_PERSON**0.5 else clusters


def true_count(clusters: list[Cluster], thresholds: Thresholds, people: int) -> int:
    """The bar depends on how many people there are, and that on the bar. A rehearsal finds the fewest that agree."""
    fewest = max(people - len(clusters), people // MOST_PER_PERSON)
    if fewest > NEAR_ENOUGH * people:
        return people
    rehearsal = merges([Cluster(each.evidence, Party()) for each in clusters], thresholds.bar_to_cluster(fewest))
    counts = zip(count(people, -1), rehearsal, strict=False)
    return min((left for left, link in counts if link > thresholds.bar_to_cluster(left - 1)), default=people)


def merges(
    clusters: list[Cluster], bar: float, may_join: Callable[[Party, Party], bool] = lambda first, second: True
) -> Iterator[float]:
    """Joins clusters whose links pass the bar, and yields each link."""
    changed, order = clusters, count()
    while changed:
        queue = [(most, next(order), *pair) for most, pair in nearest_pairs(changed, clusters, bar)]
        heapq.heapify_max(queue)
        grown: dict[Cluster, None] = {}
        while queue:
            promised, _, first, second = heapq.heappop_max(queue)
            host, guest = first.root, second.root
            if host is guest or (link := strength(host.evidence, guest.evidence)) <= bar:
                continue
            if queue and link < min(promised, queue[0][0]):  # it waits its turn again
                heapq.heappush_max(queue, (link, next(order), host, guest))
            elif may_join(host.party.root, guest.party.root):
                grown[join(host, guest)] = None
                yield link
        clusters = [cluster for cluster in clusters if not cluster.joined]
        changed = [cluster for cluster in grown if not cluster.joined]


def strength(first: Evidence, second: Evidence) -> float:
    return first.link(second, CAUTION) + STRAY_BONUS * abs(first.count**-0.5 - second.count**-0.5)


def join(first: Cluster, second: Cluster) -> Cluster:
    """The larger takes in the smaller, which keeps the chains to the roots short."""
    host, guest = (first, second) if first.evidence.count >= second.evidence.count else (second, first)
    if host.party.root is not guest.party.root:
        host.party.root.absorb(guest.party.root)
    host.absorb(guest)
    return host


def nearest_pairs(
    changed: list[Cluster], clusters: list[Cluster], lowest: float
) -> Iterator[tuple[float, tuple[Cluster, Cluster]]]:
    """Each changed cluster with its nearest, and the most that their link can be."""
    points = np.stack([cluster.evidence.point for cluster in clusters])

    def nearest(block: slice) -> tuple[np.ndarray, np.ndarray]:
        products = np.stack([cluster.evidence.point for cluster in changed[block]]) @ points.T
        places = top_indices(products, NEIGHBOURS + 1).copy()
        return places, np.take_along_axis(products, places, 1)

    found = on_all_cores(nearest, blocks(len(changed), CLUSTERS_AT_ONCE))
    places, products = map(np.concatenate, zip(*found, strict=True))
    ours, theirs = (np.array([each.evidence.count for each in side]) ** -0.5 for side in (changed, clusters))
    products = products + STRAY_BONUS * np.abs(ours[:, None] - theirs[places])
    for row, column in np.argwhere(products > lowest).tolist():
        if changed[row] is not (other := clusters[places[row, column]]):
            yield float(products[row, column]), (changed[row], other)
