"""Other models as teachers: an embedding and a last feature map for each picture."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import torch

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import resize
from qareid.runtime.support.cores import blocks
from qareid.runtime.support.progress import log
from qareid.train.config import CELL_SIZE
from qareid.train.devices import best_device
from qareid.train.model.layers import IMAGENET_DEVIATION, IMAGENET_MEAN
from qareid.train.model.network import QaReid

USUAL_SIZE = (256, 128)  # for a model that takes any
PIXEL_CONVENTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "RGB, normalised as for ImageNet": lambda rgb: (rgb / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION,
    "BGR from 0 to 255": lambda rgb: rgb[..., ::-1],
    "RGB from 0 to 255": lambda rgb: rgb,
    "RGB from 0 to 1": lambda rgb: rgb / 255,
}


class Teacher(Protocol):
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For uint8 RGB images: embeddings, B x D, and maps, B x C x H x W. With no map, C is 0."""


def import_openvino() -> ModuleType:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses a stub that sends nothing
    import openvino

    return openvino


def teacher_digest(path: Path) -> str:
    """Of the file, and of the weights that OpenVINO and large ONNX models keep beside it."""
    if not path.is_file():
        raise FileError(path, "no such file")
    files = (path, path.with_suffix(".bin"), path.with_name(f"{path.name}.data"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()


def load_teacher(path: Path, albums: np.ndarray) -> Teacher:
    """`albums` holds a few pictures each of some people, on which to find out what pixels the model expects."""
    if path.suffix == ".safetensors":
        return CheckpointTeacher(path)
    teacher = GraphTeacher(path)
    teacher.choose_convention(albums)
    return teacher


class CheckpointTeacher:
    def __init__(self, path: Path) -> None:
        self.device = best_device()
        self.model = QaReid.load(path).to(self.device)

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        config = self.model.config
        batch = torch.from_numpy(np.stack([resize(image, config.height, config.width) for image in images]))
        halves = [self.model.encoder(part.to(self.device)).halves[0] for part in batch.split(16)]
        vectors = torch.cat([half.vector for half in halves])
        cells = torch.cat([half.cells for half in halves]).unflatten(1, (config.height // CELL_SIZE, -1))
        return vectors.cpu().numpy(), cells.permute(0, 3, 1, 2).cpu().numpy()


class GraphTeacher:
    """An ONNX or OpenVINO model from N x 3 x H x W pixels to an embedding, its first output."""

    def __init__(self, path: Path) -> None:
        openvino = import_openvino()
        core = openvino.Core()
        try:
            model = core.read_model(path)
        except RuntimeError as error:
            raise FileError(path, "not a qareid checkpoint, nor an ONNX or OpenVINO model that can be read") from error
        shape = model.input(0).partial_shape
        if len(model.inputs) != 1 or len(shape) != 4 or not shape[1].compatible(openvino.Dimension(3)):
            raise FileError(path, f"a teacher takes one input of N x 3 x H x W, and this takes {shape}")
        sides = zip((shape[0], shape[2], shape[3]), (1, *USUAL_SIZE), strict=True)
        self.batch, *self.size = (side.get_length() if side.is_static else usual for side, usual in sides)
        model.reshape([self.batch, 3, *self.size])
        if sum(side > 1 for side in list(model.output(0).shape)[1:]) != 1:
            raise FileError(path, f"a teacher's first output is an embedding, and this is {model.output(0).shape}")
        last_map = last_feature_map(model, self.batch)
        self.has_map = last_map is not None
        model.add_outputs([last_map] if self.has_map else [])
        self.compiled = core.compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
        self.prepare = next(iter(PIXEL_CONVENTIONS.values()))

    def choose_convention(self, albums: np.ndarray) -> None:
        """Files do not say how their pixels are scaled. The right way is the one that best tells people apart."""
        people = np.repeat(np.arange(len(albums)), albums.shape[1])
        margins = {}
        for name, self.prepare in PIXEL_CONVENTIONS.items():
            margins[name] = separation(self(np.concatenate(albums))[0], people)
        best = max(margins, key=lambda name: margins[name])
        self.prepare = PIXEL_CONVENTIONS[best]
        log(f"The teacher tells people apart best on {best}")

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        request, vectors, maps = self.compiled.create_infer_request(), [], []  # a request of its own, for any thread
        for block in blocks(len(images), self.batch):
            batch = np.take(images, range(block.start, block.stop), 0, mode="clip")
            pixels = self.prepare(np.stack([resize(image, *self.size) for image in batch]))
            outputs = request.infer(np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)).to_tuple()
            vectors.append(outputs[0].reshape(self.batch, -1))
            maps.append(outputs[-1] if self.has_map else np.zeros((self.batch, 0, 1, 1)))
        padded_vectors, padded_maps = np.concatenate(vectors, dtype=np.float32), np.concatenate(maps, dtype=np.float32)
        return padded_vectors[: len(images)], padded_maps[: len(images)]


def last_feature_map(model: Any, batch: int) -> Any:
    """The last value that depends on the picture, and still has rows, columns and more channels than rows."""
    from_picture, last = set(model.get_parameters()), None
    for node in model.get_ordered_ops():
        if from_picture.isdisjoint(source.get_node() for source in node.input_values()):
            continue
        from_picture.add(node)
        shape = node.output(0).partial_shape
        if node.get_type_name() != "Result" and shape.is_static and len(shape) == 4:
            count, channels, rows, columns = shape.to_shape()
            last = node.output(0) if count == batch and channels > rows >= columns > 1 else last
    return last


def separation(vectors: np.ndarray, people: np.ndarray) -> float:
    """How far one person's cosines lie above strangers', in the strangers' deviations."""
    centred = np.nan_to_num(vectors - vectors.mean(0))
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)
    cosines, same = unit @ unit.T, people[:, None] == people
    own = cosines[same & ~np.eye(len(people), dtype=bool)]
    return float((own.mean() - cosines[~same].mean()) / (cosines[~same].std() + 1e-9))
