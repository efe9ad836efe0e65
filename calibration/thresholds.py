"""Fits the thresholds for "same person" on labelled people whom the model was not trained on."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.evaluation.datasets import Sample, albums_of
from qareid.runtime.evaluation.metrics import pairwise_figures
from qareid.runtime.evaluation.scoring import encode_samples
from qareid.runtime.identity.linkage import Group, agglomerate
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.inference.thresholds import (
    SIGHTINGS_PER_PERSON,
    UNKNOWN_SITE_PEOPLE,
    Thresholds,
    effective_people,
    usual_score,
)
from qareid.runtime.support.progress import log

FALSE_MATCH_RATE = 0.03
GROUPING_PRECISION = 0.95
GROUPING_SHARE = 0.75  # groups join on mean scores, which rise more slowly with a gallery's size than its best one
FEWEST_PEOPLE = 5
MOST_CROPS = 3000
GROUPING_TRIALS = 7


class TooFewPeopleError(QaReidError):
    pass


@dataclass(frozen=True)
class Calibration:
    thresholds: Thresholds
    people: int
    stranger_scores: np.ndarray  # each crop's best score against everyone else
    own_scores: np.ndarray  # and against its own person on other cameras, where it beats that; else -inf
    groups: dict[str, float]
    naming_threshold: float  # for a gallery of these people

    def summary(self) -> dict[str, Any]:
        return {
            "thresholds": asdict(self.thresholds),
            "measured": {
                "people": self.people,
                "strangers_named": round(100 * float(np.mean(self.stranger_scores > self.naming_threshold)), 2),
                "known_people_named": round(100 * float(np.mean(self.own_scores > self.naming_threshold)), 2),
                **self.groups,
            },
        }


def calibrate(engine: Engine, samples: list[Sample], false_match_rate: float = FALSE_MATCH_RATE) -> Calibration:
    if not 0 < false_match_rate < 1:
        raise QaReidError("the false-match rate is a share between 0 and 1, such as 0.01")
    samples = whole_people(samples)
    people = np.unique([sample.person for sample in samples], return_inverse=True)[1]
    cameras = np.unique([sample.camera for sample in samples], return_inverse=True)[1]
    counts = np.bincount(people)
    if np.count_nonzero(counts > 1) < FEWEST_PEOPLE or len(samples) * false_match_rate < 1:
        raise TooFewPeopleError(
            f"calibrating to a rate of {false_match_rate} takes {np.ceil(1 / false_match_rate):.0f} crops, and "
            f"{FEWEST_PEOPLE} people with two or more; there are {len(samples)} crops of {len(counts)} people"
        )
    signatures = encode_samples(engine, samples)
    scores, same = engine.match(signatures, signatures), people[:, None] == people
    best_by_person = np.column_stack(
        [np.where(same, -np.inf, scores)[:, people == each].max(1) for each in range(len(counts))]
    )
    stranger_scores, size = best_by_person.max(1), max(1, effective_people(len(counts), len(samples)))
    growth = growth_with_size(best_by_person, false_match_rate)
    naming = float(np.quantile(stranger_scores, 1 - false_match_rate, method="higher"))
    thresholds = Thresholds(
        false_match_rate, naming - growth * float(np.log(size)), 0.0, growth, 1, usual_score(scores), GROUPING_SHARE
    )

    elsewhere = same & (cameras[:, None] != cameras)
    own_scores = np.where(elsewhere, scores, -np.inf).max(1)
    own_scores = np.where(own_scores > stranger_scores, own_scores, -np.inf)[elsewhere.any(1)]
    low, high = (float(bar - thresholds.to_group(size)) for bar in (np.median(scores[~same]), stranger_scores.max()))
    thresholds, groups = fit_grouping(engine, signatures, people, thresholds, low, high)
    return Calibration(thresholds, len(counts), stranger_scores, own_scores, groups, naming)


def add_thresholds(notes: dict[str, Any], engine: Engine, validation: list[Sample]) -> dict[str, Any]:
    """Puts thresholds into a checkpoint's notes, for its bundles to inherit, if there are people enough to fit them."""
    try:
        calibration = calibrate(engine, validation)
    except TooFewPeopleError as error:
        log(f"The checkpoint gets no thresholds ({error}). Fit them on its bundle with qareid calibrate")
        return {}
    thresholds = replace(calibration.thresholds, fewest_people=UNKNOWN_SITE_PEOPLE)
    notes["thresholds"] = asdict(thresholds)
    return replace(calibration, thresholds=thresholds).summary()


def whole_people(samples: list[Sample]) -> list[Sample]:
    """At most MOST_CROPS, spread over each person's pictures."""
    most = 2 * SIGHTINGS_PER_PERSON
    return [sample for album in albums_of(samples).values() for sample in album[:: -(-len(album) // most)]][:MOST_CROPS]


def growth_with_size(best_by_person: np.ndarray, rate: float) -> float:
    """How fast the threshold must rise with the log of the gallery's people, from galleries of up to all of these."""
    rng, people = np.random.default_rng(0), best_by_person.shape[1]
    sizes = np.unique(np.geomspace(max(2, people / 8), people, 4).round().astype(int))
    bars = [
        np.quantile(
            [best_by_person[:, rng.permutation(people)[:size]].max(1) for _ in range(50)], 1 - rate, method="higher"
        )
        for size in sizes
    ]
    return max(0.0, float(np.polyfit(np.log(sizes), bars, 1)[0]))


def fit_grouping(
    engine: Engine, signatures: Signatures, people: np.ndarray, thresholds: Thresholds, low: float, high: float
) -> tuple[Thresholds, dict[str, float]]:
    """The lowest bar, by bisection, at which grouping these crops keeps GROUPING_PRECISION."""

    def read(keys: Iterable[int]) -> Signatures:
        return signatures[list(keys)]

    def trial(bar: float) -> dict[str, float]:
        groups = [
            Group([index], signatures.vectors[index], [index])
            for index in np.random.default_rng(0).permutation(len(people))
        ]
        found, tried = np.empty(len(people), int), replace(thresholds, grouping=bar)
        for number, group in enumerate(agglomerate(engine, read, groups, tried, len(people))):
            found[group.visits] = number
        return pairwise_figures(found, people)

    for _ in range(GROUPING_TRIALS):
        middle = (low + high) / 2
        low, high = (low, middle) if trial(middle)["pairwise_precision"] >= GROUPING_PRECISION else (middle, high)
    return replace(thresholds, grouping=high), trial(high)
