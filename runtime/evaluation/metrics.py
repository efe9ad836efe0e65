"""Top-1 and mean average precision, gathered a block of queries at a time."""

from collections import Counter

import numpy as np

from qareid.runtime.evaluation.datasets import Protocol


class Metrics:
    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        self.people, self.cameras, self.outfits = (
            np.array([getattr(sample, label) for sample in protocol.gallery], str)
            for label in ("person", "camera", "outfit")
        )
        self.first_hits: list[bool] = []
        self.precisions: list[float] = []

    def add(self, first_query: int, scores: np.ndarray) -> None:
        """Takes the rows of the score matrix from `first_query` on."""
        for query, row in zip(self.protocol.queries[first_query:], scores, strict=False):
            own = np.flatnonzero(self.people == query.person)
            counts = self.cameras[own] != query.camera
            if self.protocol.outfits != "any":
                counts &= (self.outfits[own] == query.outfit) == (self.protocol.outfits == "same")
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


def pairwise_figures(groups: np.ndarray, people: np.ndarray) -> dict[str, float]:
    """Of the pairs in one group, the share that show one person; and of the pairs of one person, those in one group."""

    def pairs(*labels: np.ndarray) -> int:
        return sum(count * (count - 1) // 2 for count in Counter(zip(*labels, strict=True)).values())

    right = pairs(groups, people)
    shares = {"pairwise_precision": pairs(groups), "pairwise_recall": pairs(people)}
    return {name: round(right / total, 4) if total else 1.0 for name, total in shares.items()}
