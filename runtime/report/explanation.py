"""A page on why a query matched: body masks, the heat map of the paper's Fig. 3, and mutual correspondences."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from qareid.runtime.engine import Engine
from qareid.runtime.errors import FileError
from qareid.runtime.gallery.storage.store import Store
from qareid.runtime.images import Part, decode_image, resize, resize_labels
from qareid.runtime.report.page import is_our_page, picture, write_page

HEIGHT, WIDTH = 192, 96
CORRESPONDENCES = 6
MOST_MATCHES = 10  # per query


def write_explanation(
    store: Store, engine: Engine, queries: list[np.ndarray], results: list[dict[str, Any]], path: Path
) -> None:
    if path.exists() and not is_our_page(path):
        raise FileError(path, "exists, and is not a qareid report; choose another name")
    with store.writing():  # the page holds crops, so `forget` must know of it and must not run meanwhile
        explained = []
        for query, result in zip(queries, results, strict=True):
            crops = [(match, store.crop(match["sighting"])) for match in result["matches"][:MOST_MATCHES]]
            matches = [match | explain(engine, query, decode_image(crop, store.path)) for match, crop in crops if crop]
            explained.append(result | {"matches": matches})
        store.set(search_reports=sorted({*store.setting("search_reports", []), str(path.resolve())}))
        write_page(path, "Search results", "explanation.js", {"results": explained})


def explain(engine: Engine, *pair: np.ndarray) -> dict[str, Any]:
    """Shows the cells on the people. Background cells resemble each other in any two crops."""
    first, second = engine.encode(pair).records["cells"].astype(np.float32)
    products, parts = first @ second.T, engine.parse(pair)
    rows = round((len(first) * engine.shapes.height / engine.shapes.width) ** 0.5)
    columns, partners = len(first) // rows, products.argmax(1)
    ours, theirs = (resize((each != Part.BACKGROUND) * 1.0, rows, columns).ravel() > 0.5 for each in parts)
    mutual = (products.argmax(0)[partners] == np.arange(len(first))) & ours & theirs[partners]
    strongest = [cell for cell in np.argsort(-products.max(1)) if mutual[cell]][:CORRESPONDENCES]

    def place(cell: int) -> list[float]:
        return [(int(cell) % columns + 0.5) / columns, (int(cell) // columns + 0.5) / rows]

    crops = [resize(crop, HEIGHT, WIDTH) for crop in pair]
    parts = [resize_labels(each, HEIGHT, WIDTH) for each in parts]
    views = {
        "crops": crops,
        "masks": [dimmed_outside(crop, each >= Part.HAIR) for crop, each in zip(crops, parts, strict=True)],
        "heat": map(heat_map, crops, parts, (products.max(axis).reshape(rows, columns) for axis in (1, 0))),
    }
    pictures = {name: [picture(image, HEIGHT, 88) for image in images] for name, images in views.items()}
    return pictures | {"links": [place(cell) + place(partners[cell]) for cell in strongest]}


def dimmed_outside(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask[..., None], image, image // 6 + 45)


def heat_map(crop: np.ndarray, parts: np.ndarray, best: np.ndarray) -> np.ndarray:
    """How well each cell found a partner in the other crop."""
    levels = np.interp(resize(best, HEIGHT, WIDTH), (best.min(), best.max() + 1e-9), (0, 255)).astype(np.uint8)
    colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    return dimmed_outside(cv2.addWeighted(crop, 0.45, colours, 0.55, 0), parts != Part.BACKGROUND)
