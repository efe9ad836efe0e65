"""Top-1 and mean average precision, gathered a block of queries at a time."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.evaluation.datasets import Protocol, Sample


class Metrics:
    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        self.people, self.cameras, self.outfits = (
            np.array([getattr(sample, label) for sample in protocol.gallery], str)
            for label in ("person", "camera", "outfit")
        )
        self.first_hits: list[bool] = []
        self.precisions: list[float] = []

    def true_matches(self, query: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The places of the query's person in the gallery, and which of them count."""
        own = np.flatnonzero(self.people == query.person)
        counts = self.cameras[own] != query.camera
        if self.protocol.outfits != "any":
            counts &= (self.outfits[own] == query.outfit) == (self.protocol.outfits == "same")
        return own, counts

    def add(self, first_query: int, scores: np.ndarray) -> None:
        """Takes the rows of the score matrix from `first_query` on."""
        for query, row in zip(self.protocol.queries[first_query:], scores, strict=False):
            own, counts = self.true_matches(query)
            if not counts.any():
                continue
            true_scores, false_scores = np.sort(row[own[counts]])[::-1], np.sort(np.delete(row, own))
            # A tie goes to the stranger, so that a model cannot gain by giving equal scores.
            strangers_ahead = len(false_scores) - np.searchsorted(false_scores, true_scores)
            hits = np.arange(1, len(true_scores) + 1)
            self.first_hits.append(strangers_ahead[0] == 0)
            self.precisions.append(float(np.mean(hits / (hits + strangers_ahead))))

    def result(self) -> dict[str, float | None]:
        """In percent. Queries with no true match are left out, and with none left there is no figure."""
        if not self.precisions:
            return {"top1": None, "mAP": None, "queries": 0}
        top1, mean_precision = (round(100 * float(np.mean(values)), 2) for values in (self.first_hits, self.precisions))
        return {"top1": top1, "mAP": mean_precision, "queries": len(self.precisions)}


def check_measurable(protocols: Iterable[Protocol]) -> None:
    """Refuses what would give no figure, or a perfect one whatever the model."""
    metrics = list(map(Metrics, protocols))
    if all(len(set(each.people)) < 2 for each in metrics):
        raise QaReidError("measuring takes two people or more, each in a folder of their own")
    if not any(each.true_matches(query)[1].any() for each in metrics for query in each.protocol.queries):
        raise QaReidError("no query has a true match that counts: a picture of its person from another camera")


def pairwise_figures(clusters: np.ndarray, people: np.ndarray, cameras: np.ndarray) -> dict[str, float]:
    """Of the pairs in one cluster, the share that show one person; and of one person's pairs, those in one cluster.

    Recall counts only pairs across cameras, if there are any.
    """

    def pairs(*labels: np.ndarray) -> int:
        return sum(count * (count - 1) // 2 for count in Counter(zip(*labels, strict=True)).values())

    right, true = pairs(clusters, people), pairs(people)
    across = (right - pairs(clusters, people, cameras), true - pairs(people, cameras))
    shares = {"pairwise_precision": (right, pairs(clusters)), "pairwise_recall": across if across[1] else (right, true)}
    return {name: round(part / total, 4) if total else 1.0 for name, (part, total) in shares.items()}
