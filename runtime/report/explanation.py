"""A page on why a query matched: body masks, the heat map of the paper's Fig. 3, and mutual correspondences."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from qareid.runtime.engine import Engine
from qareid.runtime.errors import FileError
from qareid.runtime.gallery.store import Store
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
    first, second = engine.encode(pair).records["cells"].astype(np.float32)
    products = first @ second.T
    rows = round((len(first) * engine.shapes.height / engine.shapes.width) ** 0.5)
    columns, partners = len(first) // rows, products.argmax(1)
    mutual = [cell for cell in np.argsort(-products.max(1)) if products[:, partners[cell]].argmax() == cell]

    def place(cell: int) -> list[float]:
        return [(int(cell) % columns + 0.5) / columns, (int(cell) // columns + 0.5) / rows]

    crops = [resize(crop, HEIGHT, WIDTH) for crop in pair]
    views = {
        "crops": crops,
        "masks": map(body_only, crops, engine.parse(pair)),
        "heat": map(heat_map, crops, (products.max(axis).reshape(rows, columns) for axis in (1, 0))),
    }
    pictures = {name: [picture(image, HEIGHT, 88) for image in images] for name, images in views.items()}
    return pictures | {"links": [place(cell) + place(partners[cell]) for cell in mutual[:CORRESPONDENCES]]}


def body_only(crop: np.ndarray, parts: np.ndarray) -> np.ndarray:
    body = resize_labels(parts, HEIGHT, WIDTH)[..., None] >= Part.HAIR
    return np.where(body, crop, crop // 6 + 20)


def heat_map(crop: np.ndarray, best: np.ndarray) -> np.ndarray:
    """How well each cell found a partner in the other crop."""
    levels = np.interp(resize(best, HEIGHT, WIDTH), (best.min(), best.max() + 1e-9), (0, 255)).astype(np.uint8)
    return cv2.addWeighted(
        crop, 0.5, cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB), 0.5, 0
    )
