"""Average linkage on a sparse graph. Groups join on the mean score of their exemplars, so no lone edge chains them."""

from dataclasses import dataclass, field
from itertools import accumulate
from math import isnan, nan

import numpy as np

from qareid.runtime.identity.exemplars import EXEMPLARS, choose_exemplars
from qareid.runtime.inference.engine import Engine, top_indices
from qareid.runtime.inference.signatures import SignatureReader
from qareid.runtime.inference.thresholds import Thresholds, effective_people
from qareid.runtime.support.cores import blocks, on_all_cores

NEIGHBOURS = 8  # the groups, nearest by global vector, that the matcher looks at
BEST_EXEMPLARS = 4  # of the larger group: those in other clothes should not drag the mean down
GROUPS_AT_ONCE = 32  # that look for their nearest: fewer would spend their time reading the vectors
# Look-alikes score as high as one person's other side does. So two groups of some size must also beat their crowds.
SIZEABLE = 4  # exemplars: more than one visit has
CROWD_RANK, CROWD_MARGIN = 4, 4.0  # a link must beat a group's fourth best by so much
# The most that this raises the bar, by the gallery's people. Among few, a crowd is one person who is seen very often.
LARGEST_RISE = {100: 0.0, 400: 4.5}


@dataclass(eq=False)
class Group:
    exemplars: list[int]
    vector: np.ndarray  # the sum of its members' unit vectors
    visits: list[int] = field(default_factory=list)  # the new ones
    rivals: set[int] = field(default_factory=set)  # new visits that shared a frame with one of its own
    person: int | None = None  # if it is in the gallery already
    named: bool = False
    links: dict[Group, float] = field(default_factory=dict)

    def may_join(self, other: Group) -> bool:
        """Two known people never merge by themselves: identifiers and corrections last."""
        known = self.person is not None and other.person is not None
        return not (known or self.met(other) or other.met(self))

    def met(self, other: Group) -> bool:
        # Most groups have no rivals, and `isdisjoint` would still walk the other's visits.
        return bool(self.rivals) and not self.rivals.isdisjoint(other.visits)

    def crowd(self) -> float:
        scores = sorted(self.links.values(), reverse=True)
        return scores[CROWD_RANK - 1] if len(scores) >= CROWD_RANK else -np.inf

    def absorb(self, other: Group) -> None:
        self.exemplars = choose_exemplars(self.exemplars + other.exemplars)
        self.vector = self.vector + other.vector
        self.visits += other.visits
        self.rivals |= other.rivals


def linkage(scores: np.ndarray) -> float:
    """From the scores between two groups' exemplars."""
    if max(scores.shape) <= BEST_EXEMPLARS:
        return float(scores.sum()) / scores.size
    by_smaller = scores if scores.shape[0] <= scores.shape[1] else scores.T
    best = np.sort(by_smaller)[:, -BEST_EXEMPLARS:]
    return float(best.sum()) / best.size


def agglomerate(
    engine: Engine, read: SignatureReader, groups: list[Group], thresholds: Thresholds, sightings: int
) -> list[Group]:
    """Merges in rounds, surest links first. `sightings` counts the whole gallery's."""
    changed = [group for group in groups if group.visits]
    while changed:
        score_links(engine, read, changed, groups)
        changed, absorbed = merge_round(groups, thresholds, effective_people(len(groups), sightings))
        groups = [group for group in groups if group not in absorbed]
    return groups


def nearest_groups(changed: list[Group], groups: list[Group]) -> np.ndarray:
    """For each changed group, the places of those whose global vectors are closest. It is among them itself."""
    vectors = np.stack([group.vector for group in groups])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)

    def nearest(block: slice) -> np.ndarray:
        return top_indices(np.stack([group.vector for group in changed[block]]) @ vectors.T, NEIGHBOURS + 1).copy()

    return np.concatenate(on_all_cores(nearest, blocks(len(changed), GROUPS_AT_ONCE)))


def score_links(engine: Engine, read: SignatureReader, changed: list[Group], groups: list[Group]) -> None:
    """Scores each changed group against its nearest, and against those whose links to it are out of date."""
    for group, indices in zip(changed, nearest_groups(changed, groups), strict=True):
        candidates = dict.fromkeys([*(groups[index] for index in indices.tolist()), *group.links])
        others = [
            each
            for each in candidates
            if each is not group and isnan(group.links.get(each, nan)) and group.may_join(each)
        ]
        scores = engine.match(read(group.exemplars), read(key for other in others for key in other.exemplars))
        for other, end in zip(others, accumulate(len(other.exemplars) for other in others), strict=True):
            group.links[other] = other.links[group] = linkage(scores[:, end - len(other.exemplars) : end])


def merge_round(groups: list[Group], thresholds: Thresholds, people: float) -> tuple[list[Group], set[Group]]:
    """Joins groups to their best links. Returns those that grew, and those that they absorbed."""
    bar, naming_bar = thresholds.to_group(people), thresholds.to_name(people)
    highest = bar + float(np.interp(people, list(LARGEST_RISE), list(LARGEST_RISE.values())))
    sizeable = (group for group in groups if len(group.exemplars) >= SIZEABLE)
    raised = {group: min(max(bar, group.crowd() + CROWD_MARGIN), highest) for group in sizeable}

    def bar_between(first: Group, second: Group) -> float:
        needed = (raised[first] + raised[second]) / 2 if first in raised and second in raised else bar
        return max(needed, naming_bar) if first.named or second.named else needed

    offers = []
    for group in groups:
        passing = [
            (score, other)
            for other, score in group.links.items()
            if score > bar and score > bar_between(group, other) and group.may_join(other)
        ]
        if passing:
            offers.append((*max(passing, key=lambda link: link[0]), group))
    grown: dict[Group, None] = {}
    absorbed: dict[Group, Group] = {}
    for _, first, second in sorted(offers, key=lambda offer: -offer[0]):
        host, guest = sorted((first, second), key=lambda group: (group.person is None, -len(group.visits)))
        # Growing outdates a group's scores, unless it is so large that its exemplars hardly change.
        outdated = guest in grown or (host in grown and (len(host.exemplars) < EXEMPLARS or guest is first))
        if not outdated and host not in absorbed and guest not in absorbed and host.may_join(guest):
            host.absorb(guest)
            grown[host], absorbed[guest] = None, host
    for group in (*grown, *absorbed):
        unlink(group, absorbed, bar)
    return list(grown), set(absorbed)


def unlink(group: Group, absorbed: dict[Group, Group], bar: float) -> None:
    """Drops a changed group's links. Those that passed the bar stay with its host, as NaN, to be scored again."""
    links, group.links, host = group.links, {}, absorbed.get(group, group)
    for other, score in links.items():
        other.links.pop(group, None)
        if not score <= bar and (partner := absorbed.get(other, other)) is not host:
            host.links[partner] = partner.links[host] = nan
