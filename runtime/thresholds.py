"""The scores above which two sightings count as the same person."""

import math
from dataclasses import dataclass

SIGHTINGS_PER_PERSON = 16  # about as many as calibration sees


@dataclass(frozen=True)
class Thresholds:
    """Every person in a gallery is one more chance of a false match, so both thresholds rise with their number."""

    false_match_rate: float | None  # the share of strangers who are taken for somebody; None if never measured
    naming: float  # for a gallery of one person
    grouping: float  # likewise
    growth: float  # per e-fold of people

    @classmethod
    def uncalibrated(cls, vector_weight: float) -> "Thresholds":
        """Cautious ones. Were the logits true log-odds, they would name under 3% of strangers."""
        return cls(None, 3.5 + vector_weight, 3.5 + vector_weight, 1.0)

    def to_name(self, people: float) -> float:
        return self.naming + self.growth * math.log(max(people, 1))

    def to_group(self, people: float) -> float:
        return self.grouping + self.growth * math.log(max(people, 1))


def effective_people(people: int, sightings: int) -> float:
    """People with few sightings each give a stranger fewer chances than calibration did."""
    return min(people, sightings / SIGHTINGS_PER_PERSON)
