"""The one threshold for "the same person": a false-match rate, and what it means on each scale of scores.

Decisions are made in deviations: how far a score lies above those of strangers on the same cameras. Results show them
on the model's own scale of logits. docs/identity.md says how the constants were chosen.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

FALSE_MATCH_RATE = 0.03
SUGGESTION_RATE = 0.25  # a match that chance would give more often is not worth a question
TAIL = 0.4  # deviations, over which strangers grow e times rarer
OWN_SLACK = 0.4  # below the cluster's bar: what each tracklet must reach, alone, against a name's own evidence
SAME_CAMERA = 1.0  # deviations that a shared camera takes off: light and pose flatter look-alikes there
LONE_SHIFT = 0.8  # deviations: a search meets each of a person's sightings, and a cluster only their mean
CROWD = 30  # people, among whom look-alikes are to be expected
PLAIN_SHIFT = 0.3  # deviations: the least that the bar for clusters needs, where nobody looks alike
LOOKALIKE_SHIFT = 0.7  # the most that a crowd adds. The rest is for the site, and holds for two people as well.
LEAST_GROWTH = 0.01


def crowding(people: float) -> float:
    return min(math.log(people) / math.log(CROWD), 1)


@dataclass(frozen=True)
class Thresholds:
    """Every person in a gallery is one more chance of a false match, so the threshold rises with their number."""

    false_match_rate: float | None  # the share of strangers who are taken for somebody; None if never measured
    naming: float  # the logit to pass in a gallery of one person
    growth: float  # per e-fold of people
    fewest_people: int = 1  # a smaller gallery counts as this many, where the figures below were not fitted
    shift: float = LONE_SHIFT  # of a search's bar, in deviations
    cluster_shift: float = PLAIN_SHIFT  # of the bar for clusters
    usual_cosine: float = 0.2  # between strangers at a site of which nothing is known
    spread: float = 0.125  # their deviation, once a camera's mean is taken off
    body_weight: float = 0.0  # of the `changed` embedding, beside this score's own
    changed: Thresholds | None = None  # for the `changed` score

    @classmethod
    def read(cls, entries: dict[str, Any]) -> Thresholds:
        """From a manifest or a checkpoint. Format 1 lacks the later fields, and has some that mean nothing now."""
        known = {each.name: entries[each.name] for each in fields(cls) if each.name in entries}
        known["changed"] = cls.read(known["changed"]) if known.get("changed") else None
        return cls(**known)

    @classmethod
    def uncalibrated(cls, vector_weight: float) -> Thresholds:
        """Cautious ones. Were the logits true log-odds, they would name under 3% of strangers."""
        return cls(None, 3.5 + vector_weight, 1.0, fewest_people=200)

    @property
    def logits_per_deviation(self) -> float:
        return max(self.growth, LEAST_GROWTH) / TAIL

    def to_name(self, people: float) -> float:
        """For the engine's raw scores."""
        return self.naming + self.growth * math.log(max(people, self.fewest_people))

    def chance_bar(self, people: float, rate: float | None = None) -> float:
        """The deviations that chance passes at that rate, against the best of so many people."""
        return TAIL * math.log(max(people, self.fewest_people) / (rate or self.false_match_rate or FALSE_MATCH_RATE))

    def bar(self, people: float, rate: float | None = None) -> float:
        """For a search. The fitted shift is mostly for look-alikes, whom a gallery of few seldom holds."""
        share = crowding(max(people, self.fewest_people))
        return self.chance_bar(people, rate) + share * self.shift + (1 - share) * LONE_SHIFT

    def shift_for(self, bar: float, people: float) -> float:
        """The shift that would put a search's bar there."""
        return self.shift + (bar - self.bar(people)) / crowding(people)

    def bar_to_cluster(self, people: float, rate: float | None = None) -> float:
        """A small gallery is spared what the shift holds for look-alikes, which would only split its people."""
        for_lookalikes = min(max(self.cluster_shift - PLAIN_SHIFT, 0), LOOKALIKE_SHIFT)
        spared = max(1 - max(people, self.fewest_people) / CROWD, 0)
        return self.chance_bar(people, rate) + self.cluster_shift - spared * for_lookalikes

    def bar_for_own_evidence(self, people: float) -> float:
        return self.bar_to_cluster(people) - OWN_SLACK

    def as_score(self, deviations: float, people: float) -> float:
        """The logit at which `to_name` stands where `bar` does."""
        return self.to_name(people) + self.logits_per_deviation * (deviations - self.bar(people))

    def false_match(self, deviations: float, people: float) -> float:
        """The probability that a stranger would match one of so many people this well."""
        return chance_of(deviations - self.bar(people, 1))

    def false_merge(self, deviations: float, people: float) -> float:
        """The same for a stranger's cluster, and its link."""
        return chance_of(deviations - self.bar_to_cluster(people, 1))


def chance_of(excess: float) -> float:
    """That anyone passes so many deviations above where one is expected."""
    return -math.expm1(-math.exp(min(-excess / TAIL, 10)))
