"""The matcher's explanation of stored sightings."""

from collections.abc import Sequence

import numpy as np

from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.pages.explanation import Explanation, explain, look_at
from qareid.runtime.store.browsing import sightings_numbered, some_portraits
from qareid.runtime.store.sightings import crop_pixels
from qareid.runtime.store.store import Store
from qareid.runtime.synthetic import render_person

STRANGERS, FEWEST_STRANGERS = 12, 4
FIRST_RENDERED = 100  # the demo's people have lower numbers


def explain_matches(
    store: Store, engine: Engine, query: np.ndarray, sightings: Sequence[int], clothes: Clothes
) -> dict[int, Explanation]:
    """Leaves out those whose crops are gone. Rendered people stand in for strangers where the gallery has too few."""
    with store.transaction():
        others = some_portraits(store, STRANGERS)
        owners = {row["id"]: row["person"] for row in sightings_numbered(store, [*sightings, *others])}
        crops = {key: pixels for key in owners if (pixels := crop_pixels(store, key)) is not None}
    missing = max(0, FEWEST_STRANGERS + 1 - len(crops.keys() & others))
    rendered = [render_person(FIRST_RENDERED + number, 0, 0)[0] for number in range(missing)]
    asked, *views = look_at(engine, [query, *crops.values(), *rendered], clothes)
    stored, stand_ins = dict(zip(crops, views, strict=False)), views[len(crops) :]
    explained = {}
    for key in stored.keys() & sightings:
        strangers = [stored[other] for other in stored.keys() & others if owners[other] != owners[key]]
        explained[key] = explain(asked, stored[key], [*strangers, *stand_ins])
    return explained
