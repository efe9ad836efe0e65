"""The share of a core that an idle watcher takes, and how soon it sees a change.

python benchmarks/watching.py [--files 100000] [--seconds 10]
"""

import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from qareid.runtime.sources.address import parse_source
from qareid.runtime.sources.archive import Archive

from timing import print_machine, print_table

INTERVAL = 2.0  # seconds between looks, as in `qareid run --watch`
LAYOUTS = {"one folder": 10**9, "3 files a folder": 3}


def look(archive: Archive) -> int:
    """All that a watching run asks of its folders. Returns how many files there are to read."""
    files = archive.files(archive.changes())
    _ = archive.skipped, archive.notices
    return len(files)


def measure(root: Path, files: int, per_folder: int, seconds: float) -> list[str]:
    for number in range(files):
        folder = root / f"{number // per_folder // 200}/{number // per_folder}"
        if number % per_folder == 0:
            folder.mkdir(parents=True)
        (folder / f"{number}.jpg").touch()
    started = time.perf_counter()
    archive = Archive([parse_source(root)])
    listing = time.perf_counter() - started
    time.sleep(3)  # a folder that changed just now is listed again
    assert len(archive.changes()) == files

    started, worked = time.perf_counter(), time.process_time()
    while time.perf_counter() - started < seconds:
        time.sleep(INTERVAL)
        assert look(archive) == 0
    share = (time.process_time() - worked) / (time.perf_counter() - started)

    (folder / "new.jpg").touch()
    looks = 1
    while not look(archive):
        time.sleep(INTERVAL)
        looks += 1
    return [f"{listing:.2f}", f"{share:.1%}", str(looks)]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=10, help="of idling, for each layout")
    arguments, rows = parser.parse_args(), []
    for layout, per_folder in LAYOUTS.items():
        with TemporaryDirectory() as root:
            rows.append([layout, *measure(Path(root), arguments.files, per_folder, arguments.seconds)])
    print_machine()
    heads = ["layout", "first listing, s", "idle, of a core", "looks to give a new file"]
    print_table(f"Watching {arguments.files:,} files, with a look every {INTERVAL:g} s", heads, rows)


if __name__ == "__main__":
    main()
