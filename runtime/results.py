"""What a gallery's methods return, and its commands print with `--json`. Times are local clock times in ISO 8601."""

from typing import Literal, NotRequired, TypedDict


class Sighting(TypedDict):
    source: str
    camera: str
    time: str
    person: str | None  # the name, else the identifier; None until a run has placed the sighting
    box: list[int]  # left, top, right, bottom
    offset: float | None  # seconds into a clip
    person_id: str | None
    visit: int | None
    sighting: int


class Match(Sighting):
    score: float


class Verdict(TypedDict):
    person: str | None
    person_id: str | None
    threshold: float
    matches: list[Match]


class SearchResult(Verdict):
    query: str
    box: list[int]


class Person(TypedDict):
    person: str
    person_id: str
    name: str | None
    sightings: int
    visits: int
    cameras: list[str]
    first_seen: str
    last_seen: str


class Totals(TypedDict):
    sightings: int
    visits: int
    people: int


class Erasure(Totals):
    erased: int


class Remark(TypedDict):
    path: str
    reason: str


class CameraStatus(TypedDict):
    state: str
    reason: str
    frames: int
    dropped: int
    connections: int


class RunResult(Totals):
    read: int
    expired: int
    skipped: list[Remark]  # what was not read in full
    notices: list[Remark]  # remarks on what was
    engine: dict[str, str]
    latency_ms: dict[str, dict[str, float]]
    report: str
    backlog: NotRequired[int]  # while watching
    cameras: NotRequired[dict[str, CameraStatus]]  # the live ones


class Event(TypedDict):
    type: Literal["appeared", "named", "left", "merged"]
    person: str
    person_id: str
    visit: int
    camera: str
    time: str
    merged_id: NotRequired[str]  # of `merged`: the identifier that now means `person_id`
