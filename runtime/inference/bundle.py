"""A bundle: a folder of graphs and engines, described by its manifest."""

import hashlib
import json
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from qareid.runtime.errors import FileError
from qareid.runtime.inference.signatures import CELL_TYPES, Shapes
from qareid.runtime.inference.thresholds import Thresholds
from qareid.runtime.support.files import atomic_file

FORMAT_VERSION = 2
MANIFEST, DETECTOR_GRAPH = "manifest.json", "detector.onnx"
PLUGIN_KERNEL = "matcher_sm80.ptx"
DEFAULT_CHECKPOINT = Path(__file__).parents[1] / "default" / "model.safetensors"
DEFAULT_DETECTOR = DEFAULT_CHECKPOINT.with_name("detector.safetensors")
DEFAULT_BUNDLE = Path(__file__).parents[1] / "default" / "bundle"


@dataclass
class Manifest:
    target: str  # cpu, tensorrt or tensorrt-rtx
    precision: str
    shapes: Shapes
    weights: str  # the checkpoint's fingerprint
    fingerprint: str  # of the weights, precision and calibration: signatures compare only if it is the same
    thresholds: Thresholds
    files: dict[str, str] = field(default_factory=dict)  # each one's SHA-256
    parity: dict[str, Any] = field(default_factory=dict)  # by what was checked: its figures, or "unverified"
    kernels: dict[str, dict[str, Any]] = field(default_factory=dict)  # the plugin's launch figures, by PTX file
    engines: dict[str, Any] = field(default_factory=dict)  # what they were built for, and which matcher runs
    trained_on: str = ""  # marks by which `calibrate` knows the training crops

    @property
    def for_gpu(self) -> bool:
        return self.target != "cpu"


@dataclass
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: str | Path | None = None) -> Bundle:
        folder = DEFAULT_BUNDLE if folder is None else Path(folder)
        if not folder.exists() and replaced_folder(folder).exists():
            replaced_folder(folder).rename(folder)  # a build died between its two renames
        if not (folder / MANIFEST).is_file():
            raise FileError(folder, f"not a bundle: it has no {MANIFEST}")
        try:
            entries = json.loads((folder / MANIFEST).read_bytes())
            if (version := entries.pop("format")) > FORMAT_VERSION:
                raise FileError(folder, f"bundle format {version} needs a newer qareid")
            entries["shapes"] = Shapes(**entries["shapes"])
            entries["thresholds"] = Thresholds.read(entries["thresholds"])
            if entries["precision"] not in CELL_TYPES:
                raise ValueError("its precision is unknown")
            if any(Path(name).name != name for name in entries["files"]):
                raise ValueError("it names a file outside the bundle")
            return cls(folder, Manifest(**entries))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise FileError(folder / MANIFEST, f"damaged ({error!r})") from error

    def read(self, name: str) -> bytes:
        path = self.folder / name
        if name not in self.manifest.files or not path.is_file():
            raise FileError(path, f"missing; {self.remedy(name)}")
        data = path.read_bytes()
        if hashlib.sha256(data).hexdigest() != self.manifest.files[name]:
            raise FileError(path, f"cut or changed since it was built; {self.remedy(name)}")
        return data

    def remedy(self, name: str) -> str:
        if name.endswith(".engine"):
            return f'build it with: qareid build --bundle "{self.folder}"'
        return "copy the bundle again, or build it anew from its checkpoint"

    def add(self, name: str, data: bytes) -> None:
        with atomic_file(self.folder / name) as partial:
            partial.write_bytes(data)
        self.manifest.files[name] = hashlib.sha256(data).hexdigest()

    def copy_to(self, folder: Path, engines: bool = True) -> Bundle:
        """A copy whose manifest is still to be saved."""
        copy = Bundle(folder, replace(deepcopy(self.manifest), files={}))
        for name in self.manifest.files:
            if engines or not name.endswith(".engine"):
                copy.add(name, self.read(name))
        return copy

    def save(self) -> None:
        with atomic_file(self.folder / MANIFEST) as partial:
            partial.write_text(json.dumps({"format": FORMAT_VERSION, **asdict(self.manifest)}, indent=2) + "\n")


def replaced_folder(folder: Path) -> Path:
    """Where a bundle waits while a new one takes its place."""
    return folder.absolute().with_name(f".{folder.absolute().name}.replaced")
