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
    score: float  # a logit, with its camera's bias taken off
    false_match: float  # the probability that a stranger would match someone in this gallery as well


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
    first_seen: str | None  # None for someone who has only been enrolled
    last_seen: str | None
    notices: NotRequired[list[str]]  # from `merge`: the names that it dropped


class Suggestion(TypedDict):
    person: str
    person_id: str
    other: str
    other_id: str
    clothes: Literal["any", "changed"]  # the score that they match by
    false_match: float
    sightings: list[int]  # a few of each side's, to look at
    other_sightings: list[int]


class Undone(TypedDict):
    undone: Literal["name", "enroll", "merge", "split", "reject"]
    person_id: str
    other_ids: list[str]  # who was merged in, split off or rejected
    name: str | None  # that the correction had given or kept


class Preview(TypedDict):
    """What `forget` would erase, and the people who may be the same person, whom it would leave."""

    person: Person
    likely_same: list[Suggestion]


class Totals(TypedDict):
    sightings: int
    visits: int
    people: int


class Erasure(Totals):
    erased: int
    person: NotRequired[Person]  # these two as in a Preview, when a person was erased
    likely_same: NotRequired[list[Suggestion]]
    notices: NotRequired[list[Remark]]  # the bundles that were adapted to the gallery's people


class Evidence(TypedDict):
    person: str
    person_id: str
    sightings: int
    confirmed: int
    inferred: int
    sources: int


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
