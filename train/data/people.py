"""Who is trained on, and who is held out."""

from dataclasses import replace

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.evaluation.datasets import Dataset, Sample, albums_of
from qareid.train.config import Recipe


def pooled_samples(datasets: list[Dataset]) -> list[Sample]:
    """Every set numbers its own people and cameras. Those after the first are told apart by their set's place."""
    for dataset in datasets:
        if not dataset.training:
            raise QaReidError(f"{dataset.name} is for testing, and has no training people; name it with --validate")
    first, *others = datasets
    renamed = (
        replace(sample, person=f"{place}/{sample.person}", camera=f"{place}/{sample.camera}")
        for place, dataset in enumerate(others, start=2)
        for sample in dataset.training
    )
    return [*first.training, *renamed]


def split_people(samples: list[Sample], recipe: Recipe) -> tuple[list[list[Sample]], list[Sample]]:
    """Each training person's samples, and those of the people held out: a share of the first set's."""
    albums = albums_of(samples)
    candidates = sorted(person for person in albums if "/" not in person)
    count = max(2, round(recipe.validation_share * len(candidates))) if recipe.validation_share else 0
    if len(albums) - count < 2:
        raise QaReidError(f"training needs {count + 2} people or more, and the data set has {len(albums)}")
    held_out = set(np.random.default_rng(0).permutation(candidates)[:count])  # the same people for every seed
    training = [album for person, album in albums.items() if person not in held_out]
    return training, [sample for sample in samples if sample.person in held_out]
