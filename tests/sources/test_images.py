import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from qareid.runtime import FileError, read_image
from qareid.runtime.inference.images import encode_image
from qareid.runtime.synthetic import render_person

CLEAN = render_person(3, 0, 0)[0]


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(CLEAN).rotate(90, expand=True).save(path, exif=exif, quality=98, subsampling=0)


def heic():
    """On its side, as an iPhone stores an upright photo."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    photo = pillow_heif.from_pillow(Image.fromarray(CLEAN).rotate(90, expand=True))
    photo.save(file, quality=-1, chroma=444, exif=exif.tobytes())
    return file.getvalue()


def thin_bitmap():
    Image.new("1", (1_100_000, 2)).save(file := io.BytesIO(), "BMP")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rotated.jpg", rotated),
        ("deep.png", lambda path: cv2.imwrite(str(path), CLEAN[..., ::-1].astype(np.uint16) * 257)),
        ("palette.png", lambda path: Image.fromarray(CLEAN).quantize(256).save(path)),
        ("alpha.png", lambda path: Image.fromarray(CLEAN).convert("RGBA").save(path)),
        ("cmyk.jpg", lambda path: Image.fromarray(CLEAN).convert("CMYK").save(path, quality=98)),
        ("Zoë [1] (copy).WEBP", lambda path: Image.fromarray(CLEAN).save(path, lossless=True)),
        ("IMG_0001.HEIC", lambda path: path.write_bytes(heic())),
        *((f"a.{end}", lambda path: Image.fromarray(CLEAN).save(path)) for end in ("jp2", "ppm")),
        ("scan.tif", lambda path: Image.fromarray(CLEAN).save(path)),
        ("really a png.jpg", lambda path: Image.fromarray(CLEAN).save(path, "PNG")),
    ],
)
def test_ordinary_files_give_the_clean_pixels(tmp_path, name, write):
    write(tmp_path / name)
    assert np.abs(read_image(tmp_path / name).astype(int) - CLEAN).mean() < 2.5


def test_grey_gives_three_equal_channels(tmp_path):
    Image.fromarray(CLEAN[..., 0]).save(tmp_path / "night.png")
    assert np.array_equal(read_image(tmp_path / "night.png"), CLEAN[..., [0, 0, 0]])


def png_claiming(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    real = encode_image(CLEAN, ".png")
    return real[:12] + header + struct.pack(">I", zlib.crc32(header)) + real[33:]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (encode_image(CLEAN)[:1500], "cut or damaged"),
        (encode_image(CLEAN, ".png")[:1500], "cut or damaged"),
        (png_claiming(10_000), "more than 80,000,000 pixels"),
        (png_claiming(60_000), "more than 80,000,000 pixels"),
        (heic()[:-2000], "cut"),
        (thin_bitmap(), "more than 65,500 pixels wide"),
    ],
    ids=["empty", "text", "cut jpeg", "cut png", "large", "vast", "cut heic", "thin"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")  # pytest resets the product's own filter
def test_bad_files_are_named_with_the_cause(tmp_path, data, cause):
    (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(FileError, match=rf"bad\.jpg: .*{cause}"):
        read_image(tmp_path / "bad.jpg")
