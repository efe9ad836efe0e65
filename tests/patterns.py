"""A model whose embeddings are drawn in the pictures themselves, so that tests choose who looks like whom."""

import numpy as np

from qareid.runtime import Engine
from qareid.runtime.identity.site import unit
from qareid.runtime.inference.signatures import Shapes
from qareid.runtime.inference.thresholds import Thresholds

DIMS = 256
THRESHOLDS = Thresholds(0.001, 5.0, 0.25, usual_cosine=0.1, spread=DIMS**-0.5)


class Patterns:
    """The top half of a 32 x 16 picture is the embedding, and the bottom half that of the `changed` score."""

    name = "patterns"

    def encode(self, images):
        vectors = unit(images[..., 1].reshape(len(images), 2, DIMS) - 128.0)
        cells = {f"{half}cells": np.ones((len(images), 1, 1)) for half in ("", "changed_")}
        return cells | {"centre": 0, "changed_centre": 0, "vector": vectors[:, 0], "changed_vector": vectors[:, 1]}

    def match(self, queries, gallery, output):
        field = output.replace("scores", "vector")
        return 10 * queries.records[field] @ gallery.records[field].T


def pattern_engine():
    return Engine(Patterns(), Shapes(32, 16, 1, 1, DIMS, DIMS), "fp32", "patterns", THRESHOLDS)


def direction(*seed):
    return unit(np.random.default_rng([len(seed), *seed]).normal(size=DIMS))


def embedding(person, shot=0, camera=0, outfit=0, bias=0.3):
    return unit(direction(person, outfit) + 0.6 * direction(person, shot, camera) + bias * direction(camera))


def drawn(vector, body):
    levels = (128 + 30 * DIMS**0.5 * np.r_[vector, body]).clip(0, 255).astype(np.uint8).reshape(32, 16)
    return np.kron(levels, np.ones((4, 4), np.uint8))[..., None].repeat(3, 2)


def picture(person, shot=0, camera=0, outfit=0):
    return drawn(embedding(person, shot, camera, outfit), embedding(person, shot, camera, outfit=99))


def between(first, second, share, shot=0):
    """Someone who looks like `first` at a share of 0, and like `second` at 1."""
    angle = share * np.pi / 2
    vector = np.cos(angle) * direction(first, 0) + np.sin(angle) * direction(second, 0)
    return drawn(
        unit(vector + 0.2 * direction(first, second, shot, 0)), direction(first, second, shot, int(100 * share))
    )
