"""The scores above which two sightings count as the same person."""

import math
from dataclasses import dataclass

SIGHTINGS_PER_PERSON = 16  # about as many as calibration sees
# Strangers score higher at a site unlike the training data. Thresholds that were not fitted there allow for that
# by treating every gallery as at least this large.
UNKNOWN_SITE_PEOPLE = 200


@dataclass(frozen=True)
class Thresholds:
    """Every person in a gallery is one more chance of a false match, so both thresholds rise with their number."""

    false_match_rate: float | None  # the share of strangers who are taken for somebody; None if never measured
    naming: float  # for a gallery of one person
    grouping: float  # likewise
    growth: float  # per e-fold of people
    fewest_people: int = 1  # a smaller gallery counts as this many

    @classmethod
    def uncalibrated(cls, vector_weight: float) -> "Thresholds":
        """Cautious ones. Were the logits true log-odds, they would name under 3% of strangers."""
        return cls(None, 3.5 + vector_weight, 3.5 + vector_weight, 1.0, UNKNOWN_SITE_PEOPLE)

    def to_name(self, people: float) -> float:
        return self.naming + self.growth * math.log(max(people, self.fewest_people))

    def to_group(self, people: float) -> float:
        return self.grouping + self.growth * math.log(max(people, self.fewest_people))


def effective_people(people: int, sightings: int) -> float:
    """People with few sightings each give a stranger fewer chances than calibration did."""
    return min(people, sightings / SIGHTINGS_PER_PERSON)
