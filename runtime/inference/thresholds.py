"""The scores above which two sightings count as the same person."""

import math
from dataclasses import dataclass, replace

import numpy as np

SIGHTINGS_PER_PERSON = 16  # about as many as calibration sees
# Strangers score higher at a site unlike the calibration data. Thresholds that were not fitted there treat every
# gallery as at least this large, and follow a share of the rise that the gallery shows, up to a limit.
UNKNOWN_SITE_PEOPLE = 200
SHIFT_SHARE, LARGEST_SHIFT = 0.75, 9.0


@dataclass(frozen=True)
class Thresholds:
    """Every person in a gallery is one more chance of a false match, so both thresholds rise with their number."""

    false_match_rate: float | None  # the share of strangers who are taken for somebody; None if never measured
    naming: float  # for a gallery of one person
    grouping: float  # likewise
    growth: float  # per e-fold of people
    fewest_people: int = 1  # a smaller gallery counts as this many
    usual_score: float | None = None  # of the calibration crops
    grouping_share: float = 1.0  # of the growth, that the grouping threshold follows

    @classmethod
    def uncalibrated(cls, vector_weight: float) -> Thresholds:
        """Cautious ones. Were the logits true log-odds, they would name under 3% of strangers."""
        return cls(None, 3.5 + vector_weight, 3.5 + vector_weight, 1.0, UNKNOWN_SITE_PEOPLE)

    def at_site(self, usual_score: float | None) -> Thresholds:
        """A gallery in which most pairs pass shows one person, and says nothing about strangers."""
        if usual_score is None or self.usual_score is None or usual_score > self.to_group(1):
            return self
        shift = min(max(0.0, SHIFT_SHARE * (usual_score - self.usual_score)), LARGEST_SHIFT)
        return replace(self, naming=self.naming + shift, grouping=self.grouping + shift)

    def to_name(self, people: float) -> float:
        return self.naming + self.growth * math.log(max(people, self.fewest_people))

    def to_group(self, people: float) -> float:
        return self.grouping + self.grouping_share * self.growth * math.log(max(people, self.fewest_people))


def usual_score(scores: np.ndarray) -> float:
    """The lower quartile of the scores among some crops. With two people or more in them, it is a stranger's."""
    return float(np.quantile(scores[~np.eye(len(scores), dtype=bool)], 0.25))


def effective_people(people: int, sightings: int) -> float:
    """People with few sightings each give a stranger fewer chances than calibration did."""
    return min(people, sightings / SIGHTINGS_PER_PERSON)
