"""Searching and clustering as a gallery does them, on labelled pictures in memory."""

import numpy as np

from qareid.runtime.evaluation.datasets import Sample
from qareid.runtime.identity import ranking
from qareid.runtime.identity.linkage import Cluster, Party, agglomerate
from qareid.runtime.identity.site import Site, View, embeddings_of
from qareid.runtime.inference.engine import SHORTLIST, Engine, top_indices
from qareid.runtime.inference.images import read_image
from qareid.runtime.inference.infrared import is_infrared
from qareid.runtime.inference.signatures import Clothes, Signatures
from qareid.runtime.inference.thresholds import Thresholds


def views_of(samples: list[Sample]) -> list[View]:
    """Pictures whose cameras are unknown count as one camera's, as in a run on one folder."""
    cameras = ("" if sample.camera == str(sample.path) else sample.camera for sample in samples)
    return [View(camera, is_infrared(read_image(each.path))) for camera, each in zip(cameras, samples, strict=True)]


class Scene:
    """A gallery of loose crops, for one of the two scores."""

    def __init__(self, engine: Engine, clothes: Clothes, signatures: Signatures, views: list[View]) -> None:
        self.engine, self.signatures = engine, signatures
        self.clothes: Clothes = clothes
        self.thresholds, self.vectors = engine.thresholds_for(clothes), signatures.vectors_for(clothes).copy()
        embeddings = embeddings_of(signatures, clothes, self.thresholds)
        self.site = Site.of(self.thresholds, embeddings, views)
        self.evidence = self.site.evidence(embeddings, views, [1] * len(views))

    def search(
        self, photo: Signatures, infrared: bool, allowed: np.ndarray, rerank: bool = True, count: int = SHORTLIST
    ) -> tuple[np.ndarray, np.ndarray]:
        """A shortlist of the `allowed` places, and each one's deviations."""
        [asked] = self.site.evidence(embeddings_of(photo, self.clothes, self.thresholds), [View(None, infrared)], [1])
        likeness = self.vectors @ self.site.probe(asked.point, self.vectors.shape[1])
        places = allowed[top_indices(likeness[allowed], count)]
        found = [self.evidence[place] for place in places]
        deviations = ranking.judge(self.engine, self.clothes, photo, asked, self.signatures[places], found)
        return places, ranking.rerank(deviations, found) if rerank else deviations

    def cluster(self, thresholds: Thresholds) -> np.ndarray:
        """Each crop's cluster."""
        clusters = [Cluster(evidence, Party(), [place]) for place, evidence in enumerate(self.evidence)]
        labels = np.empty(len(clusters), int)
        for number, cluster in enumerate(agglomerate(clusters, thresholds, len(clusters))):
            labels[cluster.numbers] = number
        return labels
