"""Everything that runs a model. Never imports torch."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime reads this as it loads, and every other part of qareid imports this package first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from qareid.runtime.errors import FileError, QaReidError
    from qareid.runtime.gallery.api import Gallery
    from qareid.runtime.inference.engine import Engine
    from qareid.runtime.inference.images import read_image
    from qareid.runtime.inference.signatures import Signatures

__all__ = ["Engine", "FileError", "Gallery", "QaReidError", "Signatures", "read_image"]
_MODULES = ["inference.engine", "errors", "gallery.api", "errors", "inference.signatures", "inference.images"]


def __getattr__(name: str) -> Any:
    """Imports on first use, which keeps `qareid --help` quick."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[__all__.index(name)]}"), name)
