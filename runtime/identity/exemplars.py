"""The few sightings that stand for many."""

from collections.abc import Iterable

EXEMPLARS = 16
SCATTER, MODULUS = 2654435761, 2**32  # Knuth's multiplicative hash, which schema.sql has too


def choose_exemplars(sightings: Iterable[int], count: int = EXEMPLARS) -> list[int]:
    """A fair sample, whatever the order of arrival. That of a union can be chosen from those of its parts."""
    return sorted(set(sightings), key=lambda sighting: sighting * SCATTER % MODULUS)[:count]
