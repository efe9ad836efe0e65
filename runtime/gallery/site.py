"""How alike strangers look in this gallery, which its thresholds must allow for."""

from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Clothes, SignatureReader
from qareid.runtime.inference.thresholds import Thresholds, usual_score
from qareid.runtime.store.sightings import last_sighting, scattered_sightings
from qareid.runtime.store.store import Store

FEWEST_TRACKLETS, MOST_TRACKLETS = 4, 64
NEW_SHARE = 0.05  # of the sightings, after which the site is measured again


def measure_site(store: Store, engine: Engine, read: SignatureReader) -> None:
    sample = read(scattered_sightings(store, MOST_TRACKLETS))
    store.set(usual_score=usual_score(engine.match(sample, sample)) if len(sample) >= FEWEST_TRACKLETS else None)
    store.set(site_measured_at=last_sighting(store))


def site_has_changed(store: Store, sightings: int) -> bool:
    return last_sighting(store) - store.setting("site_measured_at", 0) > NEW_SHARE * sightings


def site_thresholds(store: Store, engine: Engine, clothes: Clothes = "any") -> Thresholds:
    return engine.thresholds_for(clothes).at_site(store.setting("usual_score") if clothes == "any" else None)
