"""Fine-tunes a gallery's model on the gallery's own people, as its clusters and its users' corrections have them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qareid.export.build import build, check_replaceable
from qareid.runtime import Gallery
from qareid.runtime.errors import FileError
from qareid.runtime.evaluation.datasets import Protocol, Sample, albums_of
from qareid.runtime.evaluation.scoring import evaluate
from qareid.runtime.gallery.erasure import ADAPTING
from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT, Bundle
from qareid.runtime.inference.images import encode_image
from qareid.runtime.results import Sighting
from qareid.runtime.store.sightings import crop_pixels
from qareid.runtime.store.store import PRIVATE_FOLDER
from qareid.train.config import EDGE
from qareid.train.data.people import split_people
from qareid.train.fine_tuning import model_to_fine_tune
from qareid.train.model.network import QaReid
from qareid.train.reid_task import train

STEPS = 300
FEWEST_PEOPLE, MOST_PEOPLE = 12, 600  # seen on two visits or more
CROPS_PER_PERSON = 24
LEAST_GAIN = 0.5  # in mAP; less is noise
GENTLY = ["learning_rate=0.0003", "batch_size=48", "validation_share=0.25", "epochs=1000", "validate_every=1000"]
IN_THEIR_OWN_CLOTHES = ["reclothe_rate=0", "site_rate=0", "erase_rate=0.1"]


def adapt(gallery: Gallery, out: Path, checkpoint: Path | None = None, steps: int | None = None) -> dict[str, Any]:
    """Writes a bundle: the adapted model if people who were held out gain by it, and otherwise the gallery's own."""
    bundle, checkpoint = Bundle.open(gallery.engine.folder), checkpoint or DEFAULT_CHECKPOINT
    start, earlier = QaReid.load(checkpoint), gallery.store.setting("adapted", [])
    if start.fingerprint() != bundle.manifest.weights and str(gallery.engine.folder) not in earlier:
        raise FileError(gallery.store.folder, f"was not made with {checkpoint}; pass its own with --checkpoint")
    halves = ["learns=appearance"] if start.config.changed_dims else []
    model = model_to_fine_tune(checkpoint, EDGE, [*GENTLY, *IN_THEIR_OWN_CLOTHES, *halves])
    check_replaceable(out)  # now, rather than after the training
    with working_folder(gallery) as folder:
        samples = copy_crops(gallery, folder / "crops")
        trained = Path(train(model, samples, folder / "run", max_steps=steps or STEPS)["checkpoint"])
        new, held_out = QaReid.load(trained), split_people(samples, model.config)[1]
        protocols = {"held_out": Protocol(held_out, held_out)}
        before, after = (evaluate(engine, protocols)["held_out"] for engine in (gallery.engine, new.engine()))
        if adapted := after["mAP"] >= before["mAP"] + LEAST_GAIN:
            new.notes = {"thresholds": asdict(bundle.manifest.thresholds), "trained_on": bundle.manifest.trained_on}
            new.save(trained)
            gallery.store.set(adapted=sorted({*earlier, str(out.absolute())}))  # first, so that `forget` always knows
            target, precision = bundle.manifest.target, bundle.manifest.precision
            build(trained, target=target, precision=precision, calibration=folder / "crops", out=out)
        else:
            build(bundle=bundle.folder, out=out)
    return {"bundle": str(out), "adapted": adapted, "people": len(albums_of(samples)), "before": before, "after": after}


@contextmanager
def working_folder(gallery: Gallery) -> Iterator[Path]:
    """Inside the gallery, where `forget` finds what a kill leaves behind."""
    folder = gallery.store.folder / ADAPTING
    with gallery.store.turn("adapting"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(PRIVATE_FOLDER)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def copy_crops(gallery: Gallery, folder: Path) -> list[Sample]:
    """Of those who were seen most widely. A match counts across cameras, or across visits where there is only one."""
    albums: dict[str, list[Sighting]] = {}
    for sighting in gallery.sightings():
        albums.setdefault(sighting["person_id"] or "", []).append(sighting)
    albums.pop("", None)  # not yet anyone's
    for place in ("camera", "visit"):
        reach = {person: len({each[place] for each in album}) for person, album in albums.items()}
        people = sorted((person for person in albums if reach[person] > 1), key=lambda person: -reach[person])
        if len(people) >= FEWEST_PEOPLE:
            break
    else:
        needed = f"adapting takes {FEWEST_PEOPLE} people who were each seen on two visits or more"
        raise FileError(gallery.store.folder, f"{needed}, and it has {len(people)}")
    folder.mkdir()
    samples = []
    for person in people[:MOST_PEOPLE]:
        for sighting in albums[person][:: -(-len(albums[person]) // CROPS_PER_PERSON)]:
            if (pixels := crop_pixels(gallery.store, sighting["sighting"])) is not None:
                (path := folder / f"{sighting['sighting']}.png").write_bytes(encode_image(pixels, ".png"))
                samples.append(Sample(path, person, str(sighting[place])))
    return samples
