"""What a file's ending says that it is."""

from pathlib import Path

from qareid.runtime.inference.images import IMAGE_SUFFIXES


def endings(text: str) -> frozenset[str]:
    return frozenset(f".{ending}" for ending in text.split())


VIDEO_SUFFIXES = endings(
    "264 265 3g2 3gp asf av1 avc avi dav divx dv f4v flv gif h264 h265 hevc ivf m1v m2t m2ts m2v m4v mjpeg mjpg mkv "
    "mod mov mp4 mpe mpeg mpg mts mxf nut ogv qt rm rmvb tod ts vob webm wmv y4m"
)
FOOTAGE = IMAGE_SUFFIXES | VIDEO_SUFFIXES
# Footage that no decoder here reads: cameras' raw photos, recorders' own formats, and archives.
UNREADABLE = endings("arw cr2 cr3 dng jxl nef orf psd raf raw rw2 g64 g64x ave bvr m4s sec yuv 7z gz rar tar tgz zip")
# What lies beside footage, and that nobody takes for it.
SIDECARS = endings(
    "aae cfg conf csv db db-shm db-wal html idx ini json jsonl lock log m3u8 md pdf py sh sqlite sqlite-journal "
    "sqlite-shm sqlite-wal srt thm thumb toml txt vtt xml xmp yaml yml"
)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES
