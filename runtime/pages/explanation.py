"""A page on why a query matched: body masks, the heat map of the paper's Fig. 3, and mutual correspondences."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.images import Part, resize, resize_labels
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.pages.page import picture, write_page
from qareid.runtime.results import SearchResult

HEIGHT, WIDTH = 192, 96
CORRESPONDENCES = 6
MOST_MATCHES = 10  # per query


class View(NamedTuple):
    """A crop as the encoder saw it."""

    crop: np.ndarray
    parts: np.ndarray
    cells: np.ndarray
    on_person: np.ndarray  # rows x columns of cells


def write_explanation(
    path: Path,
    engine: Engine,
    queries: list[np.ndarray],
    results: list[SearchResult],
    crop_of: Callable[[int], np.ndarray | None],
    clothes: Clothes,
) -> None:
    """`crop_of` gives a sighting's pixels, or None if they are gone."""
    explained = []
    for query, result in zip(queries, results, strict=True):
        best = result["matches"][:MOST_MATCHES]
        kept = [(match, crop) for match in best if (crop := crop_of(match["sighting"])) is not None]
        asked, *found = look_at(engine, [query, *(crop for _, crop in kept)], clothes)
        matches = [{**match, **explain(asked, each)} for (match, _), each in zip(kept, found, strict=True)]
        explained.append({**result, "matches": matches})
    write_page(path, "Search results", "explanation.js", {"results": explained})


def look_at(engine: Engine, crops: list[np.ndarray], clothes: Clothes) -> Iterator[View]:
    rows = round((engine.shapes.cells * engine.shapes.height / engine.shapes.width) ** 0.5)
    for block, outputs in engine.run_encoder(crops):
        maps, signatures = outputs["parts"].astype(np.uint8), outputs[f"{engine.shapes.prefix_for(clothes)}cells"]
        for crop, parts, cells in zip(crops[block], maps, signatures, strict=True):
            on_person = resize((parts != Part.BACKGROUND) * 1.0, rows, len(cells) // rows) > 0.5
            parts = resize_labels(parts, HEIGHT, WIDTH)
            yield View(resize(crop, HEIGHT, WIDTH), parts, cells.astype(np.float32), on_person)


def explain(first: View, second: View) -> dict[str, Any]:
    """Shows the cells on the people. Background cells resemble each other in any two crops."""
    products, (rows, columns) = first.cells @ second.cells.T, first.on_person.shape
    partners = products.argmax(1)
    mutual = products.argmax(0)[partners] == np.arange(len(partners))
    shown = mutual & first.on_person.ravel() & second.on_person.ravel()[partners]
    strongest = [cell for cell in np.argsort(-products.max(1)) if shown[cell]][:CORRESPONDENCES]

    def place(cell: int) -> list[float]:
        return [(int(cell) % columns + 0.5) / columns, (int(cell) // columns + 0.5) / rows]

    views = {
        "crops": [first.crop, second.crop],
        "masks": [dimmed_outside(each.crop, each.parts >= Part.HAIR) for each in (first, second)],
        "heat": [heat_map(first, products.max(1)), heat_map(second, products.max(0))],
    }
    pictures = {name: [picture(image, HEIGHT, 88) for image in images] for name, images in views.items()}
    return pictures | {"links": [place(cell) + place(partners[cell]) for cell in strongest]}


def dimmed_outside(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask[..., None], image, image // 6 + 45)


def heat_map(view: View, best: np.ndarray) -> np.ndarray:
    """How well each cell found a partner in the other crop."""
    smooth = resize(best.reshape(view.on_person.shape), HEIGHT, WIDTH)
    levels = np.interp(smooth, (best.min(), best.max() + 1e-9), (0, 255)).astype(np.uint8)
    colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    return dimmed_outside(cv2.addWeighted(view.crop, 0.45, colours, 0.55, 0), view.parts != Part.BACKGROUND)
