"""The one decoder and the one resizer, for training, calibration and the runtime alike."""

import io
import warnings
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from qareid.runtime.errors import FileError
from qareid.runtime.support.files import find_files

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .mpo .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
MAX_PIXELS = 80_000_000
MAX_SIDE = 65_500  # JPEG's limit

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # we name bad files ourselves
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")  # MAX_PIXELS is stricter


class Part(IntEnum):
    """What the parser says of a pixel. Hair and skin make up the body mask."""

    BACKGROUND = 0
    CLOTHES = 1
    HAIR = 2
    SKIN = 3


def find_images(folder: Path) -> list[Path]:
    return list(find_files(folder, IMAGE_SUFFIXES))


def read_image(path: str | Path) -> np.ndarray:
    """An upright H x W x 3 uint8 RGB array."""
    return decode_image(read_bytes(Path(path)), path)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > 8 * MAX_PIXELS:
            raise FileError(path, "the file is too large to be an image")
        return path.read_bytes()
    except OSError as error:
        raise FileError.of(error, path) from error


def decode_image(data: bytes, name: str | Path) -> np.ndarray:
    checked_header(data, name)
    return decode_pixels(data, name)


def checked_header(data: bytes, name: str | Path) -> Image.Image:
    """Refuses what is no image, or too large a one, before any pixel is decoded."""
    if not data:
        raise FileError(name, "the file is empty")
    too_large = FileError(name, f"the image has more than {MAX_PIXELS:,} pixels")
    try:
        header = open_header(data)
    except Image.DecompressionBombError:
        raise too_large from None
    except OSError, ValueError, RuntimeError:
        raise FileError(name, "not an image, or its header is cut") from None
    if header.width * header.height > MAX_PIXELS:
        raise too_large
    if max(header.size) > MAX_SIDE:
        raise FileError(name, f"the image is more than {MAX_SIDE:,} pixels wide or tall")
    return header


def is_heif(data: bytes) -> bool:
    return data[4:8] == b"ftyp" and data[8:11] != b"avi"  # AVIF shares its container


def open_header(data: bytes) -> Image.Image:
    if is_heif(data):
        from pillow_heif import register_heif_opener  # slow to import

        register_heif_opener()
    return Image.open(io.BytesIO(data))


def decode_pixels(data: bytes, name: str | Path) -> np.ndarray:
    """For an image whose header has been checked."""
    with suppress(cv2.error, OSError, ValueError, EOFError, RuntimeError, SyntaxError):  # the last five are libheif's
        if is_heif(data):
            return np.array(open_header(data).convert("RGB"))
        if (image := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)) is not None:
            return image
    raise FileError(name, "the image is cut or damaged")


def encode_image(image: np.ndarray, suffix: str = ".jpg", quality: int = 95) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    shrinks = image.shape[0] * image.shape[1] > height * width
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """The image with no side over `longest`."""
    factor = longest / max(image.shape[:2])
    return resize(image, *(max(1, round(side * factor)) for side in image.shape[:2])) if factor < 1 else image


def resize_labels(labels: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
