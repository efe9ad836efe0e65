"""Why two crops match: mutual correspondences, the heat map of the paper's Fig. 3, and the body masks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import cv2
import numpy as np

from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.images import Part, resize, resize_labels
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.pages.page import picture

HEIGHT, WIDTH = 192, 96
CORRESPONDENCES = 6
FAINTEST, BRIGHTEST = 1.0, 3.0  # deviations above the cell's best partners in other people's crops
GLOW = np.array([255, 196, 40])


class View(NamedTuple):
    """A crop as the encoder saw it."""

    crop: np.ndarray
    parts: np.ndarray
    cells: np.ndarray
    on_person: np.ndarray  # rows x columns of cells


class Explanation(TypedDict):
    """Pairs of pictures, as data URLs, with the query first."""

    crops: list[str]
    masks: list[str]
    heat: list[str]
    links: list[list[float]]  # x and y in the query, and in the match, from 0 to 1


def look_at(engine: Engine, crops: list[np.ndarray], clothes: Clothes) -> Iterator[View]:
    rows = round((engine.shapes.cells * engine.shapes.height / engine.shapes.width) ** 0.5)
    for block, outputs in engine.run_encoder(crops):
        maps, signatures = outputs["parts"].astype(np.uint8), outputs[f"{engine.shapes.prefix_for(clothes)}cells"]
        for crop, parts, cells in zip(crops[block], maps, signatures, strict=True):
            on_person = resize((parts != Part.BACKGROUND) * 1.0, rows, len(cells) // rows) > 0.5
            parts = resize_labels(parts, HEIGHT, WIDTH)
            yield View(resize(crop, HEIGHT, WIDTH), parts, cells.astype(np.float32), on_person)


def standing_out(view: View, match: View, strangers: Sequence[View]) -> np.ndarray:
    """For each cell: how much better a partner it finds in the match than in strangers, in their deviations."""
    best, *usual = ((view.cells @ other.cells.T).max(1) for other in (match, *strangers))
    return (best - np.mean(usual, 0)) / (np.std(usual, 0).mean() + 1e-6) * view.on_person.ravel()


def explain(first: View, second: View, strangers: Sequence[View]) -> Explanation:
    """Any two people have best partners, so only those are drawn that beat other people's."""
    products, (rows, columns) = first.cells @ second.cells.T, first.on_person.shape
    ours, theirs = standing_out(first, second, strangers), standing_out(second, first, strangers)
    partners = products.argmax(1)
    mutual = products.argmax(0)[partners] == np.arange(len(partners))
    strength = np.minimum(ours, theirs[partners]) * mutual
    strongest = [cell for cell in np.argsort(-strength)[:CORRESPONDENCES] if strength[cell] > FAINTEST]

    def place(cell: int) -> list[float]:
        return [(int(cell) % columns + 0.5) / columns, (int(cell) // columns + 0.5) / rows]

    def pictures(*images: np.ndarray) -> list[str]:
        return [picture(image, HEIGHT, 88) for image in images]

    return {
        "crops": pictures(first.crop, second.crop),
        "masks": pictures(body_of(first), body_of(second)),
        "heat": pictures(heat_map(first, ours), heat_map(second, theirs)),
        "links": [place(cell) + place(partners[cell]) for cell in strongest],
    }


def body_of(view: View) -> np.ndarray:
    return np.where((view.parts >= Part.HAIR)[..., None], view.crop, view.crop // 6 + 45)


def heat_map(view: View, deviations: np.ndarray) -> np.ndarray:
    smooth = resize(deviations.reshape(view.on_person.shape), HEIGHT, WIDTH)
    share = np.interp(smooth, (FAINTEST, BRIGHTEST), (0, 0.7))[..., None] * (view.parts != Part.BACKGROUND)[..., None]
    grey = 0.7 * cv2.cvtColor(view.crop, cv2.COLOR_RGB2GRAY)[..., None]
    return ((1 - share) * grey + share * GLOW).astype(np.uint8)
