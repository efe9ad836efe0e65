"""The few sightings that stand for a person."""

from collections.abc import Sequence

EXEMPLARS = 8


def choose_exemplars(sightings: Sequence[int]) -> list[int]:
    """A few, spread evenly from the first to the latest."""
    if len(sightings) <= EXEMPLARS:
        return list(sightings)
    return [sightings[step * (len(sightings) - 1) // (EXEMPLARS - 1)] for step in range(EXEMPLARS)]
