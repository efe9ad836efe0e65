"""`serve`, `demo` and `evidence`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import Any

from qareid.cli.galleries import add_gallery, add_sources, ending_on_signals, open_gallery
from qareid.cli.options import add_bundle, add_command
from qareid.cli.tables import show_run
from qareid.runtime.errors import printable
from qareid.runtime.support.command import Result
from qareid.runtime.support.progress import log, warn

PORT = 8470
SHORT_TOKEN = 16


def serve(arguments: Namespace) -> Result:
    from qareid.runtime.gallery.options import open_sources
    from qareid.runtime.service.courier import Audience, Receiver
    from qareid.runtime.service.mqtt import Broker
    from qareid.runtime.service.webhook import Webhook

    open_sources(arguments.sources, arguments.site, required=False)  # a mistyped one makes no gallery
    receivers: list[Receiver] = [*map(Webhook, arguments.webhook), *map(Broker, arguments.mqtt)]
    settings = {key: getattr(arguments, key) for key in ("sources", "site", "input", "detector", "trust_clock")}
    settings["receivers"] = [*{each.address.key: each for each in receivers}.values()]
    settings["audience"] = Audience(arguments.notify, arguments.notify_camera)
    return keep_serving(arguments, settings | {"retain_days": arguments.retain})


def run_demo(arguments: Namespace) -> Result:
    from qareid.runtime.synthetic import render_camera_folder

    render_camera_folder(cameras := arguments.out / "cameras")
    arguments.gallery = arguments.gallery or arguments.out / "gallery"
    with open_gallery(arguments, create=True) as gallery:
        return {**gallery.run(cameras), "folder": str(cameras), "gallery": str(arguments.gallery)}


def demo(arguments: Namespace) -> Result:
    if not arguments.serve:
        return run_demo(arguments)
    from qareid.runtime.service.demo import send_visitors

    result = run_demo(arguments)
    return result | keep_serving(arguments, {"sources": [result["folder"]]}, send_visitors)


def keep_serving(arguments: Namespace, settings: dict[str, Any], beside: Callable[..., None] | None = None) -> Result:
    """Until a signal, or an error in the loop. `beside` gets the service and the event that ends it."""
    from qareid.runtime.service import access, server
    from qareid.runtime.service.service import Service, Settings

    stop, given = Event(), access.given_token()
    if 0 < len(given) < SHORT_TOKEN:
        warn(f"QAREID_TOKEN has under {SHORT_TOKEN} characters, and could be guessed")
    with (
        server.listen(arguments.host, arguments.port) as listener,
        ending_on_signals(stop),
        open_gallery(arguments, create=True) as gallery,
    ):
        url, token = server.url_of(listener), given or access.kept_token(arguments.gallery)
        if not server.is_loopback(listener):
            warn("other machines can connect, and HTTP does not hide the token; put HTTPS in front of it")
        with (
            Service(gallery, Settings(**settings)) as service,
            server.serving(service, listener, token, arguments.allow_host) as running,
        ):
            for future in (service.loop, running):
                future.add_done_callback(lambda _: stop.set())
            log(f"Serving on {url}" + ("" if given else f" with the token in {arguments.gallery / access.TOKEN_FILE}"))
            if not given:
                server.show_link(url, token)
            if beside:
                beside(service, stop)
            while not stop.wait(1):  # on Windows, a signal does not end a wait
                pass
        return {**gallery.store.totals(), "url": url}


def evidence(arguments: Namespace) -> Result:
    with open_gallery(arguments) as gallery:
        return {**gallery.evidence(arguments.person, arguments.out), "out": str(arguments.out)}


def show_evidence(result: Result) -> None:
    counts = (
        "{sightings:,} sightings of {person}: {confirmed:,} confirmed by a person, {inferred:,} inferred by the model"
    )
    print(printable(counts.format(**result)), printable(f"Written to {result['out']}"), sep="\n")


def add_address(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=PORT, help="0 takes a free one (default: %(default)s)")
    about = "a name to answer to, such as a proxy's; may be repeated"
    parser.add_argument("--allow-host", action="append", default=[], metavar="NAME", help=about)


def add_demo(commands: Any) -> None:
    parser = add_command(commands, "demo", "Render a small camera folder, and run on it", demo, show_run)
    parser.add_argument("--out", type=Path, default=Path("qareid-demo"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--gallery", type=Path, metavar="DIR", help="default: gallery, inside --out")
    add_bundle(parser)
    parser.add_argument("--serve", action="store_true", help="then serve it, with rendered people coming and going")
    add_address(parser)


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "serve", "Watch sources, notify, and serve the app and the HTTP API", serve)
    add_sources(parser)
    add_address(parser)
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--webhook", **repeated, metavar="URL", help="post each event here; may be repeated")
    parser.add_argument("--mqtt", **repeated, metavar="URL", help="mqtt[s]://[user:password@]host[:port][/prefix]")
    who = ["everyone", "named", "strangers"]
    parser.add_argument("--notify", choices=who, default="everyone", help="whose events to send (default: everyone)")
    parser.add_argument("--notify-camera", **repeated, metavar="NAME", help="only this camera's; may be repeated")

    about = "Write one person's record, with its sources' hashes, as a ZIP file"
    parser = add_command(commands, "evidence", about, evidence, show_evidence)
    parser.add_argument("person", metavar="PERSON")
    add_gallery(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.zip")
