"""Groups and names on a data set's test people, with the default thresholds: `python benchmarks/grouping.py DATASET`.

Files get shuffled, nameless copies, so that their order says nothing about who is in them.
"""

import shutil
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from qareid.runtime import Gallery
from qareid.runtime.evaluation.datasets import Sample, load_dataset
from qareid.runtime.evaluation.metrics import pairwise_figures

from timing import print_machine, print_table

DISTRACTOR = "0000"  # Market-1501's false detections, who are nobody


def run_on(samples: list[Sample], folder: Path) -> tuple[Gallery, dict[str, Sample], float]:
    (folder / "in").mkdir(parents=True)
    order = np.random.default_rng(0).permutation(len(samples))
    truth = {
        str(folder / f"in/{place:06}{samples[index].path.suffix}"): samples[index] for place, index in enumerate(order)
    }
    for path, sample in truth.items():
        shutil.copyfile(sample.path, path)
    gallery, start = Gallery(folder / "gallery"), time.perf_counter()
    gallery.run(folder / "in", input="crops")
    return gallery, truth, time.perf_counter() - start


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    protocol = next(iter(load_dataset(parser.parse_args().dataset).protocols.values()))
    samples = [sample for sample in protocol.gallery if sample.person != DISTRACTOR]
    with tempfile.TemporaryDirectory() as scratch:
        gallery, truth, seconds = run_on(samples, Path(scratch).resolve())
        seen = gallery.sightings()
        figures = pairwise_figures(
            np.array([each["person"] for each in seen]), np.array([truth[each["source"]].person for each in seen])
        )
        rows = [
            ["crops", len(seen)],
            ["people", len({each.person for each in samples})],
            ["groups", len(gallery.people())],
            *figures.items(),
        ]

        # A fifth of the people leave the gallery, so that their queries are strangers.
        strangers = set(sorted({sample.person for sample in samples})[::5])
        for source, sample in truth.items():
            if sample.person in strangers:
                gallery.store.execute(
                    "DELETE FROM visits WHERE id IN (SELECT visit FROM seen WHERE source = ?)", (source.encode(),)
                )
        gallery.store.execute("DELETE FROM people WHERE id NOT IN (SELECT person FROM visits)")
        results = gallery.search([sample.path for sample in protocol.queries], top=1, input="crops")
    named = np.array([result["person"] is not None for result in results])
    right = np.array(
        [
            truth[result["matches"][0]["source"]].person == query.person
            for result, query in zip(results, protocol.queries, strict=True)
        ]
    )
    absent = np.array([query.person in strangers for query in protocol.queries])
    shares = {
        "strangers named": named[absent],
        "known people named rightly": (named & right)[~absent],
        "known people named wrongly": (named & ~right)[~absent],
    }
    print_machine("onnxruntime")
    rows += [[name, f"{flags.mean():.1%} of {len(flags)}"] for name, flags in shares.items()]
    print_table("Groups and names", ["figure", "value"], [*rows, ["seconds to run", f"{seconds:.1f}"]])


if __name__ == "__main__":
    main()
