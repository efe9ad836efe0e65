"""The site file: a TOML list of sources, and each camera's zones."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.tracking.zones import EVERYWHERE, Polygon, Zones


@dataclass(frozen=True)
class Site:
    sources: list[str] = field(default_factory=list, repr=False)  # as on the command line, so with passwords
    zones: dict[str, Zones] = field(default_factory=dict)  # by camera

    def zones_of(self, camera: str) -> Zones:
        return self.zones.get(camera, EVERYWHERE)


def load_site(path: str | Path) -> Site:
    path = Path(path)
    try:
        return read_site(tomllib.loads(path.read_text("utf-8-sig")), path.absolute().parent)
    except OSError as error:
        raise FileError.of(error, path) from error
    except UnicodeDecodeError:
        raise FileError(path, "a site file must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = "; put a path with backslashes in 'single quotes'" if "\\" in error.doc else ""
        raise FileError(path, f"not TOML: {error}{hint}") from None
    except ValueError as error:
        raise FileError(path, str(error)) from None


def read_site(document: dict[str, Any], folder: Path) -> Site:
    check_table(document, "the file", ("sources", "cameras"))
    unnamed, cameras = document.get("sources", []), document.get("cameras", {})
    if not isinstance(unnamed, list):
        raise ValueError("sources must be a list")
    if not isinstance(cameras, dict):
        raise ValueError("each camera needs a table of its own, headed [cameras.NAME]")
    site = Site([located(source, folder, "each of sources") for source in unnamed])
    for name, camera in cameras.items():
        where = f"cameras.{name}"
        check_table(camera, where, ("source", "watch", "ignore", "least_height"))
        if "source" in camera:
            site.sources.append(f"{name}={located(camera['source'], folder, f'{where}.source')}")
        least_height = camera.get("least_height", 0)
        if not is_share(least_height):
            raise ValueError(f"{where}.least_height must be a share of the frame's height, from 0 to 1")
        watch, ignore = (read_polygons(camera.get(key, []), f"{where}.{key}") for key in ("watch", "ignore"))
        site.zones[name] = Zones(watch, ignore, least_height)
    return site


def check_table(table: Any, where: str, keys: tuple[str, ...]) -> None:
    """A misspelt key would leave a zone watched that was meant to be ignored."""
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table, headed [cameras.NAME]")
    if unknown := sorted(table.keys() - keys):
        raise ValueError(f"{where} has the unknown key {unknown[0]!r}; it can have {', '.join(keys)}")


def located(source: Any, folder: Path, where: str) -> str:
    if not isinstance(source, str) or not source:
        raise ValueError(f"{where} must be a path or an address, in quotes")
    return source if "://" in source else str(folder / Path(source).expanduser())


def is_share(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def read_polygons(value: Any, where: str) -> tuple[Polygon, ...]:
    match value:
        case [[int() | float(), *_], *_]:  # one polygon needs no list around it
            return (read_polygon(value, where),)
        case list():
            return tuple(read_polygon(each, where) for each in value)
    raise ValueError(f"{where} must be a polygon, or a list of polygons")


def read_polygon(points: Any, where: str) -> Polygon:
    if not isinstance(points, list) or not all(isinstance(point, list) and len(point) == 2 for point in points):
        raise ValueError(f"{where}: a polygon is a list of [x, y] points")
    if not all(is_share(value) for point in points for value in point):
        raise ValueError(f"{where}: x and y are shares of the frame's width and height, from 0 to 1, not pixels")
    if len(points) < 3 or not cv2.contourArea(np.array(points, np.float32)):
        raise ValueError(f"{where}: a polygon needs three points or more, in order around an area")
    return tuple((x, y) for x, y in points)
