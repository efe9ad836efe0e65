"""Runs qareid's detector on parts of a frame, at the whole frame's scale. Its work goes by the pixels that it sees."""

import numpy as np

from qareid.runtime.inference.backends.frames import LONGEST_SIDE
from qareid.runtime.tracking.boxes import centres, cut_out, sizes
from qareid.runtime.tracking.graph import LOOKS, OWN_STEP, OwnGraph, scaled

type Rectangle = tuple[int, int, int, int]  # left, top, right and bottom, in the detector's pixels

CONTEXT = 8  # pixels around a region, by which the detector tells a person
MOST_SHARE = 0.6  # of a frame, above which it is seen whole
EDGE = 2  # pixels


def stretch(start: float, end: float, whole: int) -> tuple[int, int]:
    """Widened to a length that the detector takes, and moved into the frame."""
    length = min(whole, -(-round(end - start) // OWN_STEP) * OWN_STEP)
    first = min(max(0, round((start + end - length) / 2)), whole - length)
    return first, first + length


def around(box: list[float], width: int, height: int) -> Rectangle:
    (left, right), (top, bottom) = stretch(box[0], box[2], width), stretch(box[1], box[3], height)
    return left, top, right, bottom


def parts_for(regions: np.ndarray, width: int, height: int) -> list[Rectangle]:
    """Regions that touch are seen as one, so that a person is whole in some part."""
    waiting = (regions + CONTEXT * np.array([-1, -1, 1, 1])).clip(0, (width, height) * 2).tolist()
    joined: list[list[float]] = []
    while waiting:
        left, top, right, bottom = box = waiting.pop()
        met = [each for each in joined if each[0] < right and left < each[2] and each[1] < bottom and top < each[3]]
        if met:
            joined = [each for each in joined if each not in met]
            lefts, tops, rights, bottoms = zip(box, *met, strict=True)
            waiting.append([min(lefts), min(tops), max(rights), max(bottoms)])
        else:
            joined.append(box)
    return [around(box, width, height) for box in joined]


def packed(parts: list[Rectangle]) -> list[Rectangle]:
    """Their places on one sheet, in columns as tall as the tallest. One call costs far less than several."""
    sides = [(right - left, bottom - top) for left, top, right, bottom in parts]
    tallest, places = max(height for _, height in sides), {}
    left = top = right = 0
    for number in sorted(range(len(parts)), key=sides.__getitem__, reverse=True):
        width, height = sides[number]
        if top + height > tallest:
            left, top = right, 0
        places[number] = (left, top, left + width, top + height)
        top, right = top + height, max(right, left + width)
    return [places[number] for number in range(len(parts))]


def boxes_near(graph: OwnGraph, frame: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """As the graph's boxes for the frame, in shares of its size."""
    heights = sizes(regions)[:, 1] * graph.scale_for(frame.shape)
    return np.concatenate([look_near(graph, frame, regions[heights >= least], zoom) for zoom, least in LOOKS.items()])


def look_near(graph: OwnGraph, frame: np.ndarray, regions: np.ndarray, zoom: float) -> np.ndarray:
    width, height = graph.size_for(frame.shape, zoom)
    scales = np.divide((width, height), frame.shape[1::-1])[[0, 1, 0, 1]]
    if not (parts := parts_for(regions * scales, width, height)):
        return np.empty((0, 5))
    sources, places = np.array(parts), np.array(packed(parts))
    sheet = np.zeros((places[:, 3].max(), places[:, 2].max(), 3), np.uint8)
    if len(sheet) * sheet.shape[1] > MOST_SHARE * width * height or sheet.shape[1] > LONGEST_SIDE:
        return graph.look(frame, zoom)
    for source, place in zip((sources / scales).round().astype(int).tolist(), places.tolist(), strict=True):
        target = cut_out(sheet, place)
        target[:] = scaled(cut_out(frame, source), target.shape[1::-1])
    boxes = graph.boxes_in(sheet, zoom)
    middles = centres(boxes)[:, None]
    found, owners = np.nonzero(((places[:, :2] <= middles) & (middles < places[:, 2:])).all(2))
    boxes, sources = boxes[found], sources[owners]
    boxes[:, :4] += sources - places[owners]
    inner_edges = sources != (0, 0, width, height)
    is_cut = (((boxes[:, :4] - sources) * (1, 1, -1, -1) < EDGE) & inner_edges).any(1)
    return boxes[~is_cut] / (width, height, width, height, 1)
