"""Safetensors files with their configuration in the metadata. Nothing here can run code on loading."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from qareid.runtime.errors import FileError
from qareid.runtime.support.files import atomic_file
from qareid.train.config import Config

FORMAT_VERSION = 2


@dataclass
class Checkpoint:
    kind: str  # "model", "parser" or "training state"
    config: Config
    tensors: dict[str, Tensor]
    notes: dict[str, Any]

    def write(self, path: Path) -> None:
        header = {"format": FORMAT_VERSION, "kind": self.kind, "config": asdict(self.config), "notes": self.notes}
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in self.tensors.items()}
        with atomic_file(path) as partial:
            partial.write_bytes(save(tensors, {"qareid": json.dumps(header)}))

    @classmethod
    def read(cls, path: Path, *kinds: str) -> Checkpoint:
        if not path.is_file():
            raise FileError(path, "no such file")
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})["qareid"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if header["format"] > FORMAT_VERSION:
                raise FileError(path, f"checkpoint format {header['format']} needs a newer qareid")
            checkpoint = cls(header["kind"], Config(**header["config"]), tensors, header["notes"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise FileError(path, f"damaged, or not a qareid checkpoint ({error})") from error
        if checkpoint.kind not in kinds:
            raise FileError(path, f"holds a {checkpoint.kind}, not a {kinds[0]}")
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise FileError(path, "damaged: some weights are not finite")
        return checkpoint

    def section(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}


def load_strictly(module: nn.Module, tensors: dict[str, Tensor], source: Path) -> None:
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:200]
        raise FileError(source, f"its weights do not fit the configuration: {cause}") from error
