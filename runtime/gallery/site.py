"""How alike strangers look in this gallery, which its thresholds must allow for."""

from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import SignatureReader
from qareid.runtime.inference.thresholds import Thresholds, usual_score
from qareid.runtime.store.store import Store

FEWEST_VISITS, MOST_VISITS = 4, 64
NEW_SHARE = 0.05  # of the sightings, after which the site is measured again

# One sighting of each of some visits, scattered over the gallery, and mostly the same ones from run to run.
SAMPLE = "SELECT min(id) FROM sightings GROUP BY visit ORDER BY visit * 2654435761 % 4294967296 LIMIT ?"


def measure_site(store: Store, engine: Engine, read: SignatureReader) -> None:
    sample = read(store.column(SAMPLE, MOST_VISITS))
    store.set(usual_score=usual_score(engine.match(sample, sample)) if len(sample) >= FEWEST_VISITS else None)
    store.set(site_measured_at=last_sighting(store))


def site_has_changed(store: Store, sightings: int) -> bool:
    return last_sighting(store) - store.setting("site_measured_at", 0) > NEW_SHARE * sightings


def last_sighting(store: Store) -> int:
    return store.value("SELECT max(id) FROM sightings") or 0


def site_thresholds(store: Store, engine: Engine) -> Thresholds:
    return engine.thresholds.at_site(store.setting("usual_score"))
