"""A new tracklet's decision, and a search, in a large gallery: `python benchmarks/million.py [--sightings N]`.

Twenty rendered people are real. The others are random embeddings with no crops, 16 sightings to a person.
"""

import json
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from itertools import count
from pathlib import Path

import numpy as np

from qareid.runtime import Gallery
from qareid.runtime.bench import timings
from qareid.runtime.identity.site import unit
from qareid.runtime.store.clusters import packed
from qareid.runtime.store.vectors import to_bytes
from qareid.runtime.support.memory import peak_memory_mb
from qareid.runtime.synthetic import render_person

from timing import print_machine, print_table

CAMERAS, REAL_PEOPLE = 8, 20
TRACKLETS, CROPS = 8, 2  # of a person, and of a tracklet


def fill(gallery: Gallery, sightings: int) -> None:
    for person, shot in np.ndindex(REAL_PEOPLE, CAMERAS):
        gallery.add(render_person(person, 0, shot)[0], f"camera {shot}", time=100 * person)
    store, shapes, rng = gallery.store, gallery.engine.shapes, np.random.default_rng(0)
    dims, recording = shapes.vector_dims, store.value("SELECT id FROM recordings")
    with store.writing():
        for _ in range((sightings - store.size_of("sightings")) // (TRACKLETS * CROPS)):
            looks = rng.normal(size=dims + shapes.changed_dims) + rng.normal(
                size=(TRACKLETS, CROPS, dims + shapes.changed_dims)
            )
            person, numbers = store.insert("people", name=None), []
            cluster = store.insert("clusters", person=person, changed=0)
            vectors, others = to_bytes(unit(looks[..., :dims])), to_bytes(unit(looks[..., dims:]))
            for place in range(TRACKLETS):
                where = {"camera": f"camera {place % CAMERAS}", "utc_offset": 0}
                tracklet = store.insert("tracklets", **where, start=0, end=0, timed=True)
                visit = store.insert("visits", **where, person=person, start=0, end=0)
                store.insert("members", tracklet=tracklet, person=person, visit=visit, cluster=cluster)
                seen = where | {"tracklet": tracklet, "recording": recording, "time": 0, "box": "[0, 0, 1, 1]"}
                for vector, other in zip(vectors[place], others[place], strict=True):
                    numbers.append(store.insert("sightings", **seen, vector=vector.data, changed_vector=other.data))
            mean = unit(looks[..., :dims].mean((0, 1))).astype("<f4").tobytes()
            store.update("clusters", cluster, exemplars=packed(numbers), anchors=b"", vector=mean)


def measure(folder: str, work: str) -> None:
    """In a process of its own, for its peak memory. It leaves the gallery open, since closing writes the reports."""
    gallery, steps = Gallery(folder), count()
    crops = [render_person(person, 0, shot)[0] for shot in range(20, 25) for person in range(2 * REAL_PEOPLE)]

    def once() -> None:
        crop = crops[(step := next(steps)) % len(crops)]
        gallery.search(crop) if work == "search" else gallery.add(
            crop, f"camera {step % CAMERAS}", time=1e6 + 60 * step
        )

    times = timings(once, 3)
    print(json.dumps([round(float(np.percentile(times, each)), 1) for each in (50, 95)] + [peak_memory_mb()]))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--sightings", type=int, default=1_000_000)
    sightings = parser.parse_args().sightings
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        fill(gallery := Gallery(folder), sightings)
        gallery.store.close()
        for work in ("search", "add"):
            code = "import million, sys; million.measure(*sys.argv[1:])"
            printed = subprocess.check_output([sys.executable, "-c", code, folder, work], cwd=Path(__file__).parent)
            rows.append([f"`Gallery.{work}`, with its encoding", *json.loads(printed)])
    print_machine("onnxruntime")
    print_table(f"Among {sightings:,} sightings, once loaded", ["call", "p50, ms", "p95, ms", "peak MB"], rows)


if __name__ == "__main__":
    main()
