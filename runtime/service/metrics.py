"""Prometheus metrics. None is labelled with a person."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qareid.runtime.service.status import Status

STATES = ("connecting", "live", "away", "refused", "stopped")
CAMERA_COUNTS = {
    "frames": "Frames that were due, five a second",
    "dropped": "Frames dropped because the machine was behind",
    "connections": "Times that the camera was connected to",
}


def request_times() -> Histogram:
    return Histogram("qareid_request_seconds", "Until the answer begins", ["route", "status"], registry=None)


class Timing:
    def __init__(self, app: ASGIApp, times: Histogram) -> None:
        self.app, self.times = app, times

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", "none")  # a path may hold a name
                self.times.labels(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        start = time.perf_counter()
        await self.app(scope, receive, send_timed)


def family(kind: type, name: str, about: str, labels: str, values: Mapping[Any, float]) -> Metric:
    metric = kind(f"qareid_{name}", about, labels=labels.split())
    for key, value in values.items():
        metric.add_metric(key, value)
    return metric


class Metrics(Collector):
    def __init__(self, status: Status, told: Mapping[str, int], times: Histogram) -> None:
        self.status, self.told, self.times = status, told, times

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        status, gauge, counter = self.status, GaugeMetricFamily, CounterMetricFamily
        yield from self.times.collect()
        for name in ("sightings", "visits", "people"):
            yield family(gauge, name, "In the gallery", "", {(): status[name]})  # type: ignore[literal-required]
        yield family(gauge, "backlog_files", "Files that wait to be read", "", {(): status["backlog"]})
        yield family(gauge, "skipped_files", "Files that were not read in full", "", {(): status["skipped_total"]})
        stages = {(stage, rank): ms / 1000 for stage, each in status["latency_ms"].items() for rank, ms in each.items()}
        yield family(gauge, "stage_latency_seconds", "For one item, of late", "stage percentile", stages)
        yield family(counter, "events", "Events told", "type", {(key,): count for key, count in self.told.items()})

        live = {each["camera"]: each for each in status["cameras"] if each["state"] in STATES}
        states = {(name, state): each["state"] == state for name, each in live.items() for state in STATES}
        yield family(gauge, "camera_state", "1 for the state that a live camera is in", "camera state", states)
        for key, about in CAMERA_COUNTS.items():
            counts = {(name,): each[key] for name, each in live.items()}  # type: ignore[literal-required]
            yield family(counter, f"camera_{'dropped_frames' if key == 'dropped' else key}", about, "camera", counts)

        # Two receivers may share a host.
        receivers = {(each["receiver"], str(place)): each for place, each in enumerate(status["receivers"], 1)}
        waiting = {key: each["waiting"] for key, each in receivers.items()}
        yield family(gauge, "notifications_waiting", "Events in a receiver's queue", "receiver number", waiting)
        dropped = {key: each["dropped"] for key, each in receivers.items()}
        yield family(counter, "notifications_dropped", "Events lost from a full queue", "receiver number", dropped)
