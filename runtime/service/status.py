"""How the service is doing."""

import time
from collections.abc import Mapping
from typing import TypedDict, cast

from qareid.runtime.gallery import reports
from qareid.runtime.results import CameraStatus, Remark, RunResult, Totals
from qareid.runtime.store.browsing import Camera, Visit, list_cameras, visits_under_way
from qareid.runtime.store.store import Store

RECENT = 120.0  # seconds. Footage that is read later than this is not "now".
RECORDED: CameraStatus = {"state": "recorded", "reason": "", "frames": 0, "dropped": 0, "connections": 0}


class CameraHealth(Camera, CameraStatus):
    """`state` is `recorded` for one that is known from files or added crops."""

    present: list[Visit]


class ReceiverStatus(TypedDict):
    receiver: str  # its scheme, host and port
    problem: str | None
    waiting: int
    dropped: int


class Status(Totals):
    changes: int  # rises whenever the gallery changes
    cameras: list[CameraHealth]
    receivers: list[ReceiverStatus]
    backlog: int  # files
    skipped: list[Remark]
    skipped_total: int
    notices: list[Remark]
    engine: dict[str, str]
    latency_ms: dict[str, dict[str, float]]


def seen_cameras(store: Store) -> dict[str, Camera]:
    """Counting their visits is dear, and is asked for each second."""
    changes, known = store.setting("changes", 0), store.memory.get(Camera)
    if not known or known[0] != changes:
        known = store.memory[Camera] = changes, {each["camera"]: each for each in list_cameras(store)}
    return known[1]


def camera_health(store: Store, live: Mapping[str, CameraStatus]) -> list[CameraHealth]:
    seen, present = seen_cameras(store), visits_under_way(store, time.time() - RECENT)
    return [
        {
            **seen.get(name, Camera(camera=name, visits=0, latest=None)),
            **live.get(name, RECORDED),
            "present": [visit for visit in present if visit["camera"] == name],
        }
        for name in sorted(seen.keys() | live.keys())
    ]


def status_of(
    store: Store, result: RunResult | None, cameras: list[CameraHealth], receivers: list[ReceiverStatus]
) -> Status:
    run = {"backlog": result.get("backlog", 0), "notices": result["notices"]} if result else {}
    own = {"changes": store.setting("changes", 0), "cameras": cameras, "receivers": receivers}
    return cast(Status, {**reports.status_of(store), "backlog": 0, "notices": [], **run, **own})
