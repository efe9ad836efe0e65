"""`qareid serve` on a large gallery: searches from many clients while cameras run, and the app's opening time.

PYTHONPATH=tests python benchmarks/service.py [--sightings 100000] [--clients 16] [--cameras 2] [--seconds 20]

It needs FFmpeg, mediamtx and Chromium. The cameras show rendered people, to the tests' detector. The clients, the
cameras and the browser run on the same machine. It fails if a search does, or if an event is lost or doubled.
"""

import json
import os
import shutil
import subprocess
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2
import numpy as np
from playwright.sync_api import sync_playwright

from qareid.runtime import Gallery
from qareid.runtime.gallery.reports import update_reports
from qareid.runtime.inference.images import encode_image
from qareid.runtime.store.journal import last_event
from qareid.runtime.store.store import Store
from qareid.runtime.support.latency import percentiles
from qareid.runtime.synthetic import render_camera_folder

from blobs import save_blob_detector
from footage import ffmpeg
from helpers import QAREID, crop, pause, walk
from rtsp_server import RtspServer, wait_until
from services import TOKEN, Hook, client_of, free_port
from timing import print_machine, print_table

type Rows = list[list[object]]

RENDERED, FIRST_ADDED = 16, 1000  # people, whose 192 crops fill a search's shortlist; the first number of the rest
VISITS_EACH, SIGHTINGS_EACH = 10, 2
PICTURES_SHOWN = """() => {
    const all = [...document.querySelectorAll(".picture")];
    const inView = all.filter((each) => each.getBoundingClientRect().top < innerHeight);
    return inView.length && inView.every((each) => each.lastChild?.naturalWidth) && performance.now();
}"""


def enlarge(store: Store, sightings: int) -> None:
    """Adds visits on eight more cameras. Their crop is a copy, and their embeddings noise that no search finds."""
    first, rng = store.row("SELECT * FROM sightings JOIN crops USING (id)"), np.random.default_rng(0)
    with store.writing():
        for number in range((sightings - store.size_of("sightings")) // SIGHTINGS_EACH):
            start, person = 1.75e9 + 50 * number, FIRST_ADDED + number // VISITS_EACH
            place = {"camera": f"hall {number % 8}", "utc_offset": 0}
            store.execute("INSERT OR IGNORE INTO people (id) VALUES (?)", (person,))
            tracklet = store.insert("tracklets", **place, start=start, end=start + 5, timed=1)
            visit = store.insert("visits", **place, person=person, start=start, end=start + 5, announced=2)
            store.insert("members", tracklet=tracklet, person=person, visit=visit)
            for _ in range(SIGHTINGS_EACH):
                vectors = {key: len(first[key]) for key in ("vector", "changed_vector") if first[key]}
                noise = {key: rng.integers(126, 131, size, np.uint8).tobytes() for key, size in vectors.items()}
                source = {"tracklet": tracklet, "recording": first["recording"], "box": first["box"]}
                sighting = store.insert("sightings", **place, **source, **noise, time=start)
                store.insert("crops", id=sighting, image=first["image"], signature=b"")
    update_reports(store)


@contextmanager
def serving(gallery: Gallery, *arguments: object) -> Iterator[str]:
    def is_up() -> bool:
        assert process.poll() is None, "the service has ended"
        with suppress(httpx2.ConnectError):
            return client.post("/api/search", data={"sighting": 1}).is_success
        return False

    port = free_port()
    command = [*QAREID, "serve", *map(str, arguments), "--gallery", str(gallery.store.folder), "--port", str(port)]
    environment = os.environ | {"QAREID_TOKEN": TOKEN}
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process,
        client_of(url := f"http://127.0.0.1:{port}/") as client,
    ):
        try:
            wait_until(is_up, 120)
            yield url
        finally:
            process.terminate()
    assert process.returncode == 0


def search_until(url: str, deadline: float, person: int) -> list[tuple[float, bool]]:
    """Each search's milliseconds, and whether it succeeded."""
    files, results = {"photo": ("photo.jpg", encode_image(crop(person % RENDERED, 50)))}, []
    with client_of(url) as client:
        while (start := time.perf_counter()) < deadline:
            response = client.post("/api/search", files=files)
            is_good = response.is_success and len(response.json()["results"][0]["matches"]) == 5
            results.append((1000 * (time.perf_counter() - start), is_good))
    return results


def under_load(gallery: Gallery, scratch: Path, arguments: Namespace) -> Rows:
    passes = [frame for person in range(4) for frame in (*walk(person, 28), *pause(12))]
    clip = ffmpeg("-r", 5, "-i", "-", "-pix_fmt", "yuv420p", scratch / "passes.mp4", frames=passes[::2])
    server, names = RtspServer(scratch), [f"live{number}" for number in range(arguments.cameras)]
    rows: Rows = []
    try:
        server.start()
        sources = [f"{name}={server.publish(name, clip)}" for name in names]
        options = ["--detector", save_blob_detector(scratch / "blobs.onnx")]
        with (
            Hook() as hook,
            serving(gallery, *sources, *options, "--webhook", hook.url) as url,
            client_of(url) as client,
        ):
            wait_until(hook.heard, 60)
            for clients, seconds in ((1, arguments.seconds / 4), (arguments.clients, arguments.seconds)):
                with ThreadPoolExecutor(clients) as pool:
                    deadlines = [time.perf_counter() + seconds] * clients
                    done = [
                        x for each in pool.map(search_until, [url] * clients, deadlines, range(clients)) for x in each
                    ]
                assert all(is_good for _, is_good in done), "a search failed"
                ranks = ", ".join(f"{ms:.0f}" for ms in percentiles([ms for ms, _ in done]).values())
                rows.append([f"ms for a search, with {clients} at once: p50, p95, p99", ranks])
                rows.append(["searches a second, with no error", f"{len(done) / seconds:.0f} ({len(done):,} in all)"])
            live = [each for each in client.get("/api/status").json()["cameras"] if each["camera"] in names]
    finally:
        server.stop()
    appeared, left = ([each["visit"] for each in hook.events if each["type"] == type] for type in ("appeared", "left"))
    stored = gallery.store.column("SELECT id FROM visits WHERE camera LIKE 'live%'")
    assert len(hook.events) == last_event(gallery.store) == len({*map(json.dumps, hook.events)}), (
        "events lost or doubled"
    )
    assert {each["camera"] for each in hook.events if each["type"] == "appeared"} <= {*names}, "an old visit was told"
    assert sorted(appeared) == sorted(left) and set(stored) <= set(appeared), "a visit lacks its events"
    frames, dropped = (sum(each[key] for each in live) for key in ("frames", "dropped"))
    return [
        *rows,
        [f"frames dropped by {len(live)} cameras", f"{dropped} of {frames}"],
        ["events at the webhook, with none lost or doubled", f"{len(hook.events)}, of {len(stored)} visits"],
    ]


def opening(gallery: Gallery, scratch: Path, arguments: Namespace) -> Rows:
    """From asking for the page until every picture in view is there, with empty caches."""
    rows: Rows = []
    with serving(gallery) as url, sync_playwright() as driver:
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        pages = {view: f"{url}#/{view}" for view in ("now", "people", "visits")}
        for name, address in (pages | {"report.html": (gallery.store.folder / "report.html").as_uri()}).items():
            times = []
            for _ in range(arguments.openings):
                with browser.new_context(extra_http_headers={"Authorization": f"Bearer {TOKEN}"}) as context:
                    (page := context.new_page()).goto(address, wait_until="commit")
                    while not (shown := page.evaluate(PICTURES_SHOWN)):
                        time.sleep(0.02)
                    times.append(shown)
            rows.append([f"ms to open {name}: median, most", f"{median(times):.0f}, {max(times):.0f}"])
    return rows


def main() -> None:
    parts = {"load": under_load, "opening": opening}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    for name, default in {"sightings": 100_000, "clients": 16, "cameras": 2, "seconds": 20, "openings": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments, rows = parser.parse_args(), []
    with TemporaryDirectory() as folder, Gallery((scratch := Path(folder).resolve()) / "gallery") as gallery:
        render_camera_folder(scratch / "cameras", RENDERED)
        gallery.run(scratch / "cameras")
        enlarge(gallery.store, arguments.sightings)
        title = "The service, on {sightings:,} sightings in {visits:,} visits of {people:,} people"
        title = title.format(**gallery.store.totals())
        for name in [arguments.only] if arguments.only else parts:
            rows += parts[name](gallery, scratch, arguments)
    print_machine("onnxruntime", "fastapi", "uvicorn")
    print_table(title, ["figure", "value"], rows)


if __name__ == "__main__":
    main()
