"""The parser's maps of the training pictures, which say where to paint and dye. Made once, and kept on disk."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from qareid.runtime.inference.images import read_image, resize
from qareid.runtime.support.cores import blocks
from qareid.runtime.support.files import atomic_file
from qareid.runtime.support.progress import progress
from qareid.train.devices import mixed_precision
from qareid.train.model.layers import Normalise
from qareid.train.model.parser import PARSER_SIZE, Parser


def digest_of(paths: Sequence[Path], *others: object) -> str:
    """A name for what is made from these files. It outlives a move of their folder."""
    pictures = [(path.name, path.stat().st_size) for path in paths]
    return hashlib.sha256(repr((pictures, others)).encode()).hexdigest()[:16]


class ParsedPictures:
    def __init__(self, paths: list[Path], parser: Parser, cache: Path) -> None:
        weights = b"".join(weight.detach().cpu().numpy().tobytes() for weight in parser.parameters())
        file = cache / f"parts-{digest_of(paths, hashlib.sha256(weights).digest())}.npy"
        if not file.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with atomic_file(file) as partial, partial.open("wb") as stream:
                np.save(stream, parse(paths, parser))
        self.places = {path: place for place, path in enumerate(paths)}
        self.parts = np.load(file, mmap_mode="r")

    def __call__(self, path: Path) -> np.ndarray:
        return np.array(self.parts[self.places[path]])


@torch.inference_mode()
def parse(paths: list[Path], parser: Parser) -> np.ndarray:
    device = next(parser.parameters()).device
    normalise, parts = Normalise().to(device), np.empty((len(paths), *PARSER_SIZE), np.uint8)
    for block in progress(blocks(len(paths), 64), "Parsing"):
        images = torch.from_numpy(np.stack([resize(read_image(path), *PARSER_SIZE) for path in paths[block]]))
        with mixed_precision(device):
            parts[block] = parser(normalise(images.to(device))).argmax(1).cpu().numpy()
    return parts
