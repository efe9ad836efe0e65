"""Learns each camera's bias from its own unlabelled traffic, and takes it off the embeddings."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qareid.runtime.identity.evidence import Evidence
from qareid.runtime.inference.signatures import Clothes, Signatures
from qareid.runtime.inference.thresholds import Thresholds

SAMPLE, WHOLE_SAMPLE = 256, 768  # sightings that a camera's bias is learned from, and the whole site's
# With so many people beyond the first, what was seen counts for half, and the prior for half:
PRIOR_PEOPLE = 4  # of a camera's mean
WHOLE_PRIOR_PEOPLE = 16  # of the whole site's, where one person may have a vote on each camera
SPREAD_PRIOR_PEOPLE = 10
WHITENING_PRIOR_PEOPLE = 50
SOFTENING = 2.0  # mean variances, added to each before whitening, so that noise is not blown up
# Deviations, above which two sightings may be of one person, and so share a vote: on one camera, and on any.
ALIKE, WHOLE_ALIKE = 2.4, 2.0
ROUNDS = 4  # each sees strangers whom the bias made alike in the one before
SKEW = 2.4  # strangers' whole variance, over the part below their mean


class View(NamedTuple):
    """A camera by day, or by night. With no camera it is the whole site, which also stands for an unknown camera."""

    camera: str | None
    infrared: bool


class Bias(NamedTuple):
    mean: np.ndarray | float
    doubt: float  # the share of the bias that may be left when `mean` is taken off
    centred: np.ndarray = np.zeros((0, 0))  # the sample, as unit vectors about the mean
    votes: np.ndarray = np.zeros(0)  # each one's: a person has one in all


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-6)


def joined(vectors: np.ndarray, body: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """Both embeddings as one, as the `any` score counts the body beside the outfit."""
    return unit(np.hstack([vectors, thresholds.body_weight**0.5 * body])) if thresholds.body_weight else vectors


def embeddings_of(signatures: Signatures, clothes: Clothes, thresholds: Thresholds) -> np.ndarray:
    return joined(signatures.vectors_for(clothes), signatures.vectors_for("changed"), thresholds)


def trust_in(votes: np.ndarray, prior_people: float) -> float:
    """The first few earn next to none: their looks are no camera's bias."""
    others = max(float(votes.sum()) - 1, 0)
    return others**2 / (others**2 + prior_people**2)


def learn_bias(vectors: np.ndarray, prior: Bias, prior_people: float, likeness: float, thresholds: Thresholds) -> Bias:
    """Each person has one vote, however often they pass."""
    if not len(vectors):
        return Bias(prior.mean, prior.doubt)
    mean, doubt = prior.mean, prior.doubt
    for _ in range(ROUNDS):
        centred = unit(vectors - mean)
        alike = centred @ centred.T > thresholds.usual_cosine * doubt**2 + likeness * thresholds.spread
        votes = 1 / alike.sum(1, dtype=np.float32).clip(min=1)
        trust = trust_in(votes, prior_people)
        mean, doubt = trust * (votes @ vectors / votes.sum()) + (1 - trust) * prior.mean, (1 - trust) * prior.doubt
    return Bias(mean, doubt, unit(vectors - mean), votes)


def learn_whitening(biases: list[Bias]) -> np.ndarray:
    """Shrinks the directions in which the site's people vary most, where look-alikes agree by chance."""
    centred, votes = np.vstack([each.centred for each in biases]), np.hstack([each.votes for each in biases])
    variances, directions = np.linalg.eigh((centred.T * votes) @ centred / votes.sum())
    trust = trust_in(votes, WHITENING_PRIOR_PEOPLE)
    return directions / np.sqrt(trust * variances * len(variances) + 1 - trust + SOFTENING)


def learn_spread(whitened: np.ndarray, votes: np.ndarray, prior: float) -> float:
    """Of strangers' cosines. It is measured below their mean, where one person's pairs do not reach."""
    cosines, weights = whitened @ whitened.T, np.outer(votes, votes)
    below = np.minimum(cosines - np.average(cosines, weights=weights * (cosines < 3 * prior) + 1e-12), 0)
    variance = SKEW * float(np.average(below**2, weights=weights))
    trust = trust_in(votes, SPREAD_PRIOR_PEOPLE)
    return (trust * variance + (1 - trust) * prior**2) ** 0.5


class Site:
    """The model's prior gives way to the whole site's figures, and those to each camera's, as people pass."""

    def __init__(self, thresholds: Thresholds, sample: Callable[[View, int], np.ndarray]) -> None:
        """`sample` gives up to so many unit embeddings of a view, taken without regard to who is in them."""
        self.thresholds, self.sample = thresholds, sample
        self.views: dict[View, tuple[Bias, float]] = {}  # each one's bias and spread
        self.unsettled: set[View] = set()
        wholes = {
            view: learn_bias(sample(view, WHOLE_SAMPLE), Bias(0.0, 1.0), WHOLE_PRIOR_PEOPLE, WHOLE_ALIKE, thresholds)
            for view in (View(None, False), View(None, True))
        }
        seen = [bias for bias in wholes.values() if len(bias.votes)]
        self.whitening = learn_whitening(seen) if seen else None
        for view, bias in wholes.items():
            self.keep(view, bias, thresholds.spread)

    @classmethod
    def of(cls, thresholds: Thresholds, vectors: np.ndarray, views: Sequence[View]) -> Site:
        """From embeddings that are all in memory."""
        order = np.random.default_rng(0).permutation(len(views)).tolist()

        def sample(view: View, count: int) -> np.ndarray:
            return vectors[[row for row in order if view in (views[row], (None, views[row].infrared))][:count]]

        return cls(thresholds, sample)

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors if self.whitening is None else vectors @ self.whitening)

    def probe(self, points: np.ndarray, dims: int) -> np.ndarray:
        """What to multiply raw embeddings by, to shortlist those that are nearest to some points of evidence."""
        return (points if self.whitening is None else points @ self.whitening.T)[..., :dims]

    def keep(self, view: View, bias: Bias, prior_spread: float) -> None:
        spread = learn_spread(self.whiten(bias.centred), bias.votes, prior_spread) if len(bias.votes) else prior_spread
        self.views[view] = Bias(bias.mean, bias.doubt), spread

    def of_view(self, view: View) -> tuple[Bias, float]:
        if view not in self.views:
            (prior, spread), vectors = self.views[View(None, view.infrared)], self.sample(view, SAMPLE)
            self.keep(view, learn_bias(vectors, prior, PRIOR_PEOPLE, ALIKE, self.thresholds), spread)
            self.unsettled |= {view} if len(vectors) < SAMPLE else set()
        return self.views[view]

    def notice_traffic(self) -> None:
        """Cameras that had seen little are learned again when they are next needed."""
        while self.unsettled:
            del self.views[self.unsettled.pop()]

    def evidence(self, vectors: np.ndarray, views: Sequence[View], sizes: Sequence[int]) -> list[Evidence]:
        """Of each run of sightings, given one after another. Each run has one or more."""
        if not sizes:
            return []
        biases, spreads = zip(*map(self.of_view, views), strict=True)
        centred = self.whiten(np.stack([vector - bias.mean for vector, bias in zip(vectors, biases, strict=True)]))
        lengths = np.array(spreads, np.float32) ** -0.5
        doubts = lengths * [bias.doubt for bias in biases] * self.thresholds.usual_cosine**0.5
        starts = np.cumsum([0, *sizes[:-1]])
        totals = np.add.reduceat(centred * lengths[:, None], starts)
        sums = (np.add.reduceat(values, starts).tolist() for values in (lengths, doubts))
        counts = (Counter(views[start : start + size]) for start, size in zip(starts.tolist(), sizes, strict=True))
        return list(map(Evidence, totals, *sums, sizes, counts, strict=True))
