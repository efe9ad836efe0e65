"""Rendered people who come and go, so that the demo has something happening."""

from itertools import count
from threading import Event

from qareid.runtime.service.service import Service
from qareid.runtime.synthetic import CAMERAS, render_person

PEOPLE, OUTFIT = 6, 1  # as on the last day of the demo's folder
INTERVAL = 8.0  # seconds


def send_visitors(service: Service, stop: Event) -> None:
    for step in count():
        person, camera = step % PEOPLE, CAMERAS[(step + step // PEOPLE) % len(CAMERAS)]
        crop = render_person(person, OUTFIT, 100 + step)[0]
        service.writer.submit(lambda gallery: service.add(gallery, [crop], camera)).result()  # noqa: B023 (it is awaited)
        if stop.wait(INTERVAL):
            return
