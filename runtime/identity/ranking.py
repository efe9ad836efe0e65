"""Ranks a shortlist in deviations above strangers, from its embeddings, the matcher, and its own neighbourhoods."""

from collections.abc import Sequence

import numpy as np

from qareid.runtime.identity.evidence import Evidence
from qareid.runtime.inference.engine import Engine, top_indices
from qareid.runtime.inference.signatures import Clothes, Signatures

MATCHER_SHARE = 0.5  # of what the matcher sees beyond the embeddings
LEAST_SCALE = 0.5  # logits a deviation: a fit on a few people can give next to none
NEIGHBOURS = 16
ONE_PERSON = 4.0  # deviations, that neighbours must be linked by; lower, and strangers lend each other their scores
OWN_SHARE = 0.5  # of a re-ranked score


def judge(
    engine: Engine,
    clothes: Clothes,
    photos: Signatures,
    asked: Evidence,
    shortlist: Signatures,
    found: Sequence[Evidence],
) -> np.ndarray:
    """Each sighting's link to the photos, which show one person, and what the matcher sees beyond the embeddings."""
    thresholds = engine.thresholds_for(clothes)
    logits = engine.match(photos, shortlist, clothes).mean(0)
    cosines = shortlist.vectors_for(clothes) @ photos.vectors_for(clothes).mean(0)
    # A camera's bias raises logits and cosines alike, so their difference is nearly free of it.
    beyond = logits / max(thresholds.logits_per_deviation, LEAST_SCALE) - cosines / thresholds.spread
    return np.array([asked.link(each) for each in found]) + MATCHER_SHARE * (beyond - np.median(beyond))


def rerank(deviations: np.ndarray, found: Sequence[Evidence]) -> np.ndarray:
    """Blends each sighting's score with those of its k-reciprocal neighbours in the shortlist who look like it."""
    points = np.stack([each.point for each in found])
    links = points @ points.T
    near = np.zeros(links.shape, bool)
    np.put_along_axis(near, top_indices(links, NEIGHBOURS + 1), True, 1)
    mutual = (near & near.T & (links > ONE_PERSON)) | np.eye(len(found), dtype=bool)
    return OWN_SHARE * deviations + (1 - OWN_SHARE) * (mutual @ deviations) / mutual.sum(1)
