"""Whether a container's own structure is whole. FFmpeg reads a cut one to its end, and says so only in its log."""

import os
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

MATROSKA_PARENTS = (b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75")  # a segment and a cluster
TS_PACKETS = ((188, 188), (192, 188), (204, 204))  # their lengths, and how far from their ends they have their mark
TRAILER = 1024  # bytes after the last part that can hide no footage


def is_broken(file: BinaryIO, format: str) -> bool:
    size, has_fragments = file.seek(0, os.SEEK_END), False

    def read(place: int) -> bytes:
        file.seek(max(0, place))
        return file.read(24)

    def rest_after(length_of: Callable[[bytes], int]) -> int:
        """Steps from part to part until one has no length. Negative if one claims more than the file holds."""
        nonlocal has_fragments
        place = 0
        while place < size and (length := length_of(head := read(place))):
            place += length
            has_fragments |= head[4:8] == b"moof"
        return size - place

    match format.partition(",")[0]:
        case "mov":  # each fragment leads to the next, so FFmpeg finds none after one that is damaged
            return (rest := rest_after(mp4_box)) < 0 or (rest > TRAILER and has_fragments)
        case "matroska":
            return rest_after(matroska_part) < 0 or rest_after(partial(matroska_part, enter=True)) > TRAILER
        case "avi":
            return rest_after(riff_chunk) < 0
        case "asf":
            return rest_after(lambda head: int.from_bytes(head[16:], "little") if len(head) == 24 else 0) < 0
        case "mpegts":
            return not any(size % packet == 0 and read(size - last)[:1] == b"G" for packet, last in TS_PACKETS)
        case "gif":
            return b";" not in read(size - 4)
    return False


def mp4_box(head: bytes) -> int:
    length = int.from_bytes(head[:4])
    if len(head) < 8 or not head[4:8].isalpha():
        return 0
    return int.from_bytes(head[8:16]) if length == 1 else length


def riff_chunk(head: bytes) -> int:
    length = int.from_bytes(head[4:8], "little")
    return 8 + length if head.startswith(b"RIFF") and length != 0xFFFFFFFF else 0


def matroska_part(head: bytes, enter: bool = False) -> int:
    """Segments and clusters are entered on request, and where a recorder that cannot seek left their length open."""
    name = 9 - head[0].bit_length()
    if name > 4 or len(head) <= name or not head[name]:
        return 0
    width = 9 - head[name].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[name : name + width]) & unknown
    return name + width + (0 if (enter or length == unknown) and head[:name] in MATROSKA_PARENTS else length)
