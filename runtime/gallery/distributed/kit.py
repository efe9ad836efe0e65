"""What a worker is sent, so that it reads as the writer's machine would."""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.models import bundle_of
from qareid.runtime.gallery.photos import Finding
from qareid.runtime.gallery.stage import Stage
from qareid.runtime.inference.bundle import MANIFEST, Bundle
from qareid.runtime.inference.engine import Engine
from qareid.runtime.tracking.site import Site

RUNTIME = Path(__file__).parents[2]
MONTHLY = range(946_684_800, 2_208_988_800, 30 * 86_400)  # instants from 2000 to 2040


@cache
def code_digest() -> str:
    """Of the runtime's source. Two checkouts can differ and share a version number."""
    sources = sorted(path.read_text("utf-8") for path in RUNTIME.rglob("*.py"))
    return hashlib.sha256("".join(sources).encode()).hexdigest()


def time_zone() -> str:
    """As the variable TZ takes it. Most times in names and EXIF are local."""
    return os.environ.get("TZ", str(Path("/etc/localtime").resolve()).rpartition("zoneinfo/")[2])


def utc_offsets() -> list[int]:
    return [time.localtime(instant).tm_gmtoff for instant in MONTHLY]


@dataclass(frozen=True)
class Parcel:
    """Files of one folder."""

    folder: Path
    files: dict[str, bytes]

    @classmethod
    def of(cls, folder: Path, *names: str) -> Self:
        return cls(folder.absolute(), {name: (folder / name).read_bytes() for name in names})

    def unpack(self, spare: Path) -> Path:
        """The same folder, if this machine has the same files there, since an ONNX graph may need others beside it."""
        with suppress(OSError):
            if self == self.of(self.folder, *self.files):
                return self.folder
        spare.mkdir()
        for name, data in self.files.items():
            (spare / name).write_bytes(data)
        return spare


@dataclass(frozen=True)
class Kit:
    bundle: Parcel
    on_gpu: bool
    detector: Parcel | None  # if one was chosen
    input: str
    site: Site
    utc_offsets: list[int]

    @classmethod
    def of(cls, stage: Stage) -> Self:
        engine, chosen = stage.engine, stage.finding.chosen
        if not bundle_of(engine):
            raise QaReidError("Ray's workers are sent a bundle, and this engine has none; build one, and load that")
        bundle = Bundle.open(engine.folder)
        if bundle.manifest.fingerprint != engine.fingerprint:
            raise QaReidError(f"{bundle.folder} holds another model than when it was loaded; load it again")
        return cls(
            bundle=Parcel.of(bundle.folder, MANIFEST, *bundle.manifest.files),
            on_gpu=engine.backend.name != "onnxruntime",
            detector=Parcel.of(chosen.path.parent, chosen.path.name) if chosen else None,
            input=stage.finding.input,
            site=Site(zones=stage.site.zones),  # its sources may hold passwords
            utc_offsets=utc_offsets(),
        )

    def load(self) -> tuple[Engine, Finding]:
        if utc_offsets() != self.utc_offsets:
            raise QaReidError(f"it does not know the time zone {time_zone()}; install tzdata there, or set TZ here")
        with TemporaryDirectory() as spare:
            bundle = self.bundle.unpack(Path(spare, "bundle"))
            engine = Engine.load(bundle) if self.on_gpu else Engine.on_cpu(Bundle.open(bundle))
            parcel = self.detector
            chosen = parcel.unpack(Path(spare, "detector")).joinpath(*parcel.files) if parcel else None
            finding = Finding(self.input, chosen, engine)
            _ = finding.detector().fingerprint  # while its file is there
            return engine, finding
