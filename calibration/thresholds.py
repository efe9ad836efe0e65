"""Fits the thresholds for "the same person" on labelled people whom the model was not trained on."""

from collections.abc import Mapping
from copy import copy
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.evaluation.datasets import Sample, albums_of
from qareid.runtime.evaluation.metrics import pairwise_figures
from qareid.runtime.evaluation.scoring import encode_samples
from qareid.runtime.evaluation.searching import Scene, views_of
from qareid.runtime.identity.site import unit
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.inference.thresholds import FALSE_MATCH_RATE, LEAST_GROWTH, TAIL, Thresholds
from qareid.runtime.support.progress import log

CLUSTER_PRECISION = 0.95
CLUSTER_SHIFTS = (0.4, 0.2, 0.6, 0.0, 0.8, -0.2, 1.0, 1.2, 1.4, 1.6)  # the best is chosen, and of equals the first
HIGHER_SHIFTS = np.arange(0, 8, 0.1)  # through which a site's is raised
BODY_WEIGHTS = (0.0, 0.15, 0.5)
RECALL_WEIGHT = 1 / 3  # beside precision's 2 / 3: a split is more easily mended than a mix
FEWEST_PEOPLE = 5
MOST_CROPS, MOST_OF_A_PERSON = 3000, 32
LEAST_SPREAD = 0.02


class TooFewPeopleError(QaReidError):
    pass


@dataclass(frozen=True)
class Trial:
    """What searches for each of a site's crops found, in deviations."""

    people: int
    stranger_scores: np.ndarray  # the best, with the crop's person left out of the gallery
    own_scores: np.ndarray  # the best with their crops from other cameras in it, if that is theirs; else -inf

    def shares(self, bar: float) -> dict[str, float | None]:
        scores = {"strangers_named": self.stranger_scores, "known_people_named": self.own_scores}
        return {
            name: round(100 * float(np.mean(each > bar)), 2) if len(each) else None for name, each in scores.items()
        }


class LabelledSite:
    def __init__(self, engine: Engine, samples: list[Sample], rate: float) -> None:
        samples = whole_people(samples)
        self.people = np.unique([sample.person for sample in samples], return_inverse=True)[1]
        self.cameras = np.unique([sample.camera for sample in samples], return_inverse=True)[1]
        counts = np.bincount(self.people)
        if np.count_nonzero(counts > 1) < FEWEST_PEOPLE or len(samples) * rate < 1:
            raise TooFewPeopleError(
                f"calibrating to a rate of {rate} takes {np.ceil(1 / rate):.0f} crops, and "
                f"{FEWEST_PEOPLE} people with two or more; there are {len(samples)} crops of {len(counts)} people"
            )
        self.count, self.strangers = len(counts), self.people[:, None] != self.people
        self.signatures, self.views = encode_samples(engine, samples), views_of(samples)

    def raw_figures(self, engine: Engine, clothes: Clothes, rate: float) -> tuple[float, float, float, float]:
        """Strangers' mean cosine, their spread with no camera's mean, the logits' growth, and the logit to pass."""
        vectors = self.signatures.vectors_for(clothes)
        cosines, logits = vectors @ vectors.T, engine.match(self.signatures, self.signatures, clothes)
        centred, views = vectors.copy(), np.unique(list(map(str, self.views)), return_inverse=True)[1]
        for view in np.unique(views):
            centred[views == view] -= vectors[views == view].mean(0)
        spread = max(float((unit(centred) @ unit(centred).T)[self.strangers].std()), LEAST_SPREAD)
        slope = float(np.cov(cosines[self.strangers], logits[self.strangers])[0, 1])
        growth = max(TAIL * spread * slope / max(float(cosines[self.strangers].var()), 1e-12), LEAST_GROWTH)
        passed = np.quantile(np.where(self.strangers, logits, -np.inf).max(1), 1 - rate, method="higher")
        return float(cosines[self.strangers].mean()), spread, growth, float(passed - growth * np.log(self.count))

    def check_labels(self) -> None:
        """Folders of cameras, or of days, can have any names. What gives them away is what is in them."""
        cosines = self.signatures.vectors @ self.signatures.vectors.T
        own, strangers = cosines[~self.strangers & ~np.eye(len(cosines), dtype=bool)], cosines[self.strangers]
        if own.mean() < strangers.mean() + strangers.std():
            raise QaReidError("each person's crops are hardly more alike than strangers'; are the folders cameras?")

    def search_for_all(self, scene: Scene) -> Trial:
        stranger_scores, own_scores = [], []
        for row, strangers in enumerate(self.strangers):
            photo = (self.signatures[row], self.views[row].infrared)
            stranger_scores.append(scene.search(*photo, np.flatnonzero(strangers))[1].max())
            if (elsewhere := ~strangers & (self.cameras != self.cameras[row])).any():
                places, deviations = scene.search(*photo, np.flatnonzero(strangers | elsewhere))
                own_scores.append(deviations.max() if elsewhere[places[deviations.argmax()]] else -np.inf)
        return Trial(self.count, np.array(stranger_scores), np.array(own_scores))

    def cluster_figures(self, scene: Scene, thresholds: Thresholds) -> dict[str, float]:
        return pairwise_figures(scene.cluster(thresholds), self.people, self.cameras)


@dataclass(frozen=True)
class Calibration:
    thresholds: Thresholds
    trial: Trial
    clusters: dict[str, float]

    @property
    def bar(self) -> float:
        return self.thresholds.bar(self.trial.people)

    def measured(self) -> dict[str, Any]:
        return {"people": self.trial.people, **self.trial.shares(self.bar), **self.clusters}


def with_thresholds(engine: Engine, thresholds: Thresholds) -> Engine:
    (other := copy(engine)).thresholds = thresholds
    return other


def fit_clusters(engine: Engine, sites: list[LabelledSite], thresholds: Thresholds) -> Thresholds:
    """The body's weight and the bar's shift that give the best mean F-score at the default rate."""
    merits: dict[Thresholds, float] = {}
    for weight in BODY_WEIGHTS if engine.shapes.changed_dims else [0.0]:
        weighted = replace(thresholds, body_weight=weight, false_match_rate=FALSE_MATCH_RATE)
        scenes = [Scene(with_thresholds(engine, weighted), "any", site.signatures, site.views) for site in sites]
        for tried in (replace(weighted, cluster_shift=shift) for shift in CLUSTER_SHIFTS):
            figures = [
                [*site.cluster_figures(scene, tried).values()] for site, scene in zip(sites, scenes, strict=True)
            ]
            merits[tried] = float(np.mean(1 / (1 / np.maximum(figures, 1e-6) @ (1 - RECALL_WEIGHT, RECALL_WEIGHT))))
    return replace(max(merits, key=merits.__getitem__), false_match_rate=thresholds.false_match_rate)


def fit(engine: Engine, sites: list[LabelledSite], clothes: Clothes, rate: float) -> tuple[Thresholds, list[Trial]]:
    """Takes the median site's figures, so that one pair of look-alikes does not decide for all."""
    figures = np.array([site.raw_figures(engine, clothes, rate) for site in sites])
    usual_cosine, (spread, growth, naming) = float(figures[:, 0].mean()), np.median(figures[:, 1:], 0).tolist()
    thresholds = Thresholds(rate, naming, growth, shift=0, usual_cosine=max(usual_cosine, 0), spread=spread)
    thresholds = fit_clusters(engine, sites, thresholds) if clothes == "any" else thresholds
    engine = with_thresholds(engine, thresholds)
    trials = [site.search_for_all(Scene(engine, clothes, site.signatures, site.views)) for site in sites]
    shifts = [
        thresholds.shift_for(float(np.quantile(each.stranger_scores, 1 - rate, method="higher")), each.people)
        for each in trials
    ]
    return replace(thresholds, shift=float(np.median(shifts)) + 1e-6), trials


def fit_both_scores(engine: Engine, sites: list[LabelledSite], rate: float) -> tuple[Thresholds, list[Trial]]:
    thresholds, trials = fit(engine, sites, "any", rate)
    changed = fit(engine, sites, "changed", rate)[0] if engine.shapes.changed_dims else None
    return replace(thresholds, changed=changed), trials


def calibrate(engine: Engine, samples: list[Sample], false_match_rate: float = FALSE_MATCH_RATE) -> Calibration:
    """For the site of these people. The bar for clusters is raised as far as their precision needs."""
    if not 0 < false_match_rate < 1:
        raise QaReidError("the false-match rate is a share between 0 and 1, such as 0.01")
    site = LabelledSite(engine, samples, false_match_rate)
    site.check_labels()
    thresholds, [trial] = fit_both_scores(engine, [site], false_match_rate)
    scene = Scene(with_thresholds(engine, thresholds), "any", site.signatures, site.views)
    for shift in (thresholds.cluster_shift + HIGHER_SHIFTS).tolist():
        figures = site.cluster_figures(scene, thresholds := replace(thresholds, cluster_shift=shift))
        if figures["pairwise_precision"] >= CLUSTER_PRECISION:
            break
    return Calibration(thresholds, trial, figures)


def add_thresholds(notes: dict[str, Any], engine: Engine, validation: Mapping[str, list[Sample]]) -> dict[str, Any]:
    """Fits them on some sites' people, if there are enough, and puts them in a checkpoint's notes for its bundles."""
    sites = {}
    for name, samples in validation.items():
        try:
            sites[name] = LabelledSite(engine, samples, FALSE_MATCH_RATE)
        except TooFewPeopleError as error:
            log(f"No thresholds are fitted on {name} ({error}). qareid calibrate fits them on a bundle")
    if not sites:
        return {}
    thresholds, trials = fit_both_scores(engine, list(sites.values()), FALSE_MATCH_RATE)
    notes["thresholds"], measured = asdict(thresholds), {}
    for (name, site), trial in zip(sites.items(), trials, strict=True):
        scene = Scene(with_thresholds(engine, thresholds), "any", site.signatures, site.views)
        measured[name] = Calibration(thresholds, trial, site.cluster_figures(scene, thresholds)).measured()
    return {"thresholds": notes["thresholds"], "measured": measured}


def whole_people(samples: list[Sample]) -> list[Sample]:
    """At most MOST_CROPS, spread over each person's pictures."""
    albums = albums_of(samples).values()
    return [sample for album in albums for sample in album[:: -(-len(album) // MOST_OF_A_PERSON)]][:MOST_CROPS]
