"""Reading clips: every frame that decodes, on a timeline that only goes forward."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from heapq import heappop, heappush
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import av

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import MAX_PIXELS
from qareid.runtime.sources.containers import is_broken
from qareid.runtime.sources.frames import Bookmark
from qareid.runtime.sources.pictures import DECODER_OPTIONS, VideoPicture, decode
from qareid.runtime.support.cores import CORES

NO_VIDEO = "not a video, or cut before its first frame"
LONGEST_STEP = 12 * 3600  # seconds. A recorder may pause for motion; a longer step is another clock's.
MOST_FAILURES = 100  # in a row
STEADY_PACKETS = 8  # in a row at the usual interval, after which the next ones can be foreseen
THREADED_PIXELS = 1280 * 720
CHECKED_FORMATS = ("mov", "matroska", "mpegts")
ZEROED = bytes(1024)  # no whole packet of these formats holds so many, but their decoders pass over them
ZEROLESS_FORMATS = ("h264", "hevc", "gif")
TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
RAW_FORMATS = ("h264", "hevc", "m4v", "mjpeg", "jpeg_pipe", "mpjpeg", "mpegvideo", "obu", "av1")

type Spare = Callable[[float], bool]  # whether the frame at an offset will not be looked at


class Header(NamedTuple):
    created: datetime | None = None
    first: float = 0.0  # its first timestamp, in seconds
    duration: float = 0.0


class Shot(NamedTuple):
    picture: VideoPicture
    offset: float
    number: int
    packets: int  # this and the next: for a Bookmark
    checksum: int


class Clip:
    def __init__(self, path: Path) -> None:
        self.path, self.notices = path, list[str]()
        self.packets_read = self.checksum = 0  # less the latest packet, which may be cut
        self.decoded = self.damaged = self.flagged = self.gaps = self.steady = 0
        self.passed_over = 0  # frames that were not decoded, up to the latest that was
        with ExitStack() as stack:
            try:
                self.file = stack.enter_context(path.open("rb"))
                if not self.file.peek(1):
                    raise FileError(path, "the file is empty")
                # With no protocol, a playlist under a clip's name opens no other file or address.
                options = {"protocol_whitelist": "none"}
                self.container = stack.enter_context(av.open(self.file, "r", container_options=options))
            except av.FFmpegError, UnicodeError:
                raise FileError(path, NO_VIDEO) from None
            except OSError as error:
                raise FileError.of(error, path) from None
            self.stream = self.choose_stream()
            self.close = stack.pop_all().close
        self.tick = float(self.stream.time_base)
        self.interval = 1 / float(self.stream.guessed_rate or self.stream.average_rate or 25)
        self.first = (self.stream.start_time or 0) * self.tick
        self.is_raw = self.container.format.name in RAW_FORMATS
        self.can_pass_over = self.stream.codec_context.codec.intra_only or self.shows_losses
        if self.is_raw:
            self.notices.append(f"a raw stream has no timestamps; offsets assume {1 / self.interval:g} frames a second")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def shows_losses(self) -> bool:
        """Whether the container tells of lost frames by itself, and has their true timestamps."""
        return self.container.format.name.startswith(CHECKED_FORMATS)

    def choose_stream(self) -> av.VideoStream:
        cover = av.stream.Disposition.attached_pic
        streams = [each for each in self.container.streams.video if not each.disposition & cover]
        if not (known := [each for each in streams if each.codec_context]):
            raise FileError(self.path, "its video's codec is unknown" if streams else NO_VIDEO)
        stream = max(known, key=lambda each: each.codec_context.width * each.codec_context.height)
        decoder = stream.codec_context
        if decoder.width * decoder.height > MAX_PIXELS:
            raise FileError(self.path, f"its frames have more than {MAX_PIXELS:,} pixels")
        if len(streams) > 1:
            self.notices.append("it holds several videos, and only the largest is read")
        decoder.options = {**DECODER_OPTIONS}
        # Threads that work on several frames lose the marks of damage.
        if decoder.width * decoder.height > THREADED_PIXELS and self.shows_losses:
            decoder.thread_type, decoder.thread_count = "AUTO", min(CORES, 4)
        else:
            decoder.thread_count = 1
        return stream

    def demux(self) -> Iterator[av.Packet]:
        """Reads on past damage, for as long as that gets anywhere."""
        failures = 0
        while failures < MOST_FAILURES:
            try:
                for packet in self.container.demux(self.stream):
                    if packet.size:
                        failures = 0
                        yield packet
                return
            except av.FFmpegError, OSError:
                self.damaged, failures = self.damaged + 1, failures + 1

    def packets(self) -> Iterator[av.Packet]:
        """With their timestamps moved to start at 0, and to run on where the file's restart."""
        shift, last, checksum = -(self.stream.start_time or 0), None, 0
        usual = max(1, round(self.interval / self.tick))
        checks_zeros = self.container.format.name in ZEROLESS_FORMATS
        for number, packet in enumerate(self.demux()):
            self.packets_read, self.checksum, checksum = number, checksum, zlib.crc32(packet, checksum)
            self.flagged += packet.is_corrupt
            self.damaged += checks_zeros and ZEROED in bytes(packet)
            stamp = packet.pts if packet.dts is None else packet.dts
            if self.is_raw:
                packet.pts = packet.dts = None
            elif stamp is not None:
                step = (stamp + shift - (last or 0)) * self.tick
                if not -1 < step < LONGEST_STEP and (last is not None or abs(step) > LONGEST_STEP):
                    shift = (0 if last is None else last + usual) - stamp
                elif last is not None and packet.dts is not None:
                    self.gaps += 1.5 * self.interval < step < 10
                self.steady = self.steady + 1 if 0.5 < step / self.interval < 1.5 else 0
                last = stamp + shift
                packet.pts, packet.dts = (None if each is None else each + shift for each in (packet.pts, packet.dts))
            yield packet

    def packets_from(self, bookmark: Bookmark | None) -> Iterator[tuple[int, av.Packet]]:
        """Numbered, from the last keyframe before the bookmark."""
        held: list[tuple[int, av.Packet]] = []
        for number, packet in enumerate(self.packets()):
            if bookmark and number <= bookmark.packets:
                offset = number * self.interval if packet.pts is None else packet.pts * self.tick
                if packet.is_keyframe and offset <= bookmark.offset:
                    held.clear()
                held.append((number, packet))
                continue
            yield from held
            held.clear()
            yield number, packet
        yield from held

    def decode(self, packet: av.Packet | None, is_spare: bool = False) -> list[av.VideoFrame]:
        try:
            frames = decode(self.stream, packet, is_spare)
        except av.FFmpegError:
            self.damaged += 1
            return []
        self.decoded += len(frames)
        self.damaged += sum(frame.is_corrupt for frame in frames)
        return frames

    def frames(self, bookmark: Bookmark | None, spare: Spare | None = None) -> Iterator[tuple[float, av.VideoFrame]]:
        """With their offsets. Those that are `spare` are left out, unless others refer to them."""
        offset, shift = None, 0.0
        spared: list[int] = []  # timestamps, of which the decoder may yet give some
        for number, packet in chain(self.packets_from(bookmark), [(0, None)]):
            offset = (number - 1) * self.interval if offset is None and self.is_raw else offset
            is_spare, is_foreseen = False, self.can_pass_over and self.steady >= STEADY_PACKETS
            if spare and is_foreseen and packet and packet.pts is not None and spare(packet.pts * self.tick + shift):
                is_spare = True
                heappush(spared, packet.pts)
            for frame in self.decode(packet, is_spare):
                self.can_pass_over &= not frame.interlaced_frame  # each of its fields may be a packet
                while spared and frame.pts is not None and spared[0] <= frame.pts:
                    self.passed_over += heappop(spared) < frame.pts
                if (stamp := frame.best_effort_timestamp) is None:
                    offset = 0.0 if offset is None else offset + self.interval
                else:
                    if offset is not None and stamp * self.tick + shift < offset - 1:  # the last one's was wild
                        shift = offset + self.interval - stamp * self.tick
                    offset = max(stamp * self.tick + shift, 0.0 if offset is None else offset + 0.001)
                yield round(offset, 6), frame

    def shots(self, bookmark: Bookmark | None = None, spare: Spare | None = None) -> Iterator[Shot]:
        number = bookmark.number if bookmark else 0
        for offset, frame in self.frames(bookmark, spare):
            if not bookmark or offset > bookmark.offset:
                number += 1
                picture = VideoPicture(frame, self.stream)
                yield Shot(picture, offset, number + self.passed_over, self.packets_read, self.checksum)

    def check_whole(self) -> None:
        """After its last frame: raises if some of the clip was not read."""
        if not self.decoded:
            raise FileError(self.path, NO_VIDEO)
        # Where two files were joined, a packet is flagged though no frame is missing.
        if self.damaged or (self.flagged and self.gaps) or is_broken(self.file, self.container.format.name):
            raise FileError(self.path, "the video is cut, damaged or still being written; what decodes was read")
        if 0 < self.gaps <= 1 + (self.decoded + self.passed_over) // 100:  # with more, its rate is variable
            self.notices.append("its timestamps skip some frames, which were lost or never recorded")

    def created(self) -> datetime | None:
        tags = {key.lower(): value for key, value in (self.stream.metadata | self.container.metadata).items()}
        for text in filter(None, map(tags.get, TIME_TAGS)):
            with suppress(ValueError):
                # A recorder with no clock writes the start of its calendar, and a tag may hold a day alone.
                if ":" in text and 1990 < (time := datetime.fromisoformat(text)).year <= datetime.now().year + 1:
                    return time
        return None

    def duration(self, measure: bool) -> float:
        """`measure` goes through the packets where the header has only an estimate."""
        is_known = self.stream.duration and self.container.duration_estimation_method == "stream"
        if is_known or (self.stream.duration and not measure):
            return min(max(0, self.stream.duration or 0) * self.tick, 2 * LONGEST_STEP)
        last = max((packet.pts or 0 for packet in self.packets()), default=0) * self.tick
        return (last or self.packets_read * self.interval) + self.interval


def probe(path: Path, measure: bool) -> Header:
    with suppress(FileError), Clip(path) as clip:
        return Header(clip.created(), clip.first, clip.duration(measure))
    return Header()


def opens(path: Path) -> bool:
    with suppress(FileError), Clip(path) as clip:
        return any(clip.frames(None))
    return False


def leads_to(path: Path, bookmark: Bookmark) -> bool:
    """Compares packets, since many recorders write the header again when they close a file."""
    with suppress(FileError), Clip(path) as clip:
        for _ in clip.packets():
            if clip.packets_read == bookmark.packets:
                return bookmark.packets > 0 and clip.checksum == bookmark.checksum
    return False
