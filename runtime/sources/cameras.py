"""Gives each camera a name of its own, and keeps it."""

from collections import defaultdict
from pathlib import Path

from qareid.runtime.errors import FileError
from qareid.runtime.sources.layouts import undated


def name_cameras(wanted: dict[str, str], known: dict[str, str], roots: list[Path]) -> list[FileError]:
    """Adds to `known` the places of `wanted`, which both give a place's camera. Returns notices.

    Cameras of one run that want the same name get the folders above them too. Between runs a name is shared, since
    one camera's footage is often handed over in batches.
    """
    rivals, notices = defaultdict(list), []
    for place, name in wanted.items():
        if place not in known:
            rivals[name].append(place)
    if not rivals:
        return []
    within = tuple(f"{undated(root.as_posix()).rstrip('/')}/" for root in roots)
    taken = {name for place, name in known.items() if place in wanted or f"{place}/".startswith(within)}
    earlier = {name: place for place, name in known.items()}
    for name, places in rivals.items():
        # A camera that a file's name gives, with no folder, is whichever has that name.
        known.update((place, name) for place in places if place == f"/{name}")
        places = [place for place in places if place not in known]
        is_free = len(places) <= 1 and (name not in taken or earlier.get(name) == f"/{name}")
        names = [name] * len(places) if is_free else distinct_names(places, taken | rivals.keys())
        if is_free and places and name in earlier and earlier[name] != f"/{name}" and Path(earlier[name]).exists():
            reason = f"taken for the same camera as {earlier[name]}; if it is another, give it as NAME=SOURCE"
            notices.append(FileError(places[0], reason))
        known.update(zip(places, names, strict=True))
        taken.update(names)
    return notices


def distinct_names(places: list[str], taken: set[str]) -> list[str]:
    """The fewest last folders that tell the places apart."""
    for depth in range(1, max((place.count("/") for place in places), default=0) + 1):
        names = ["/".join(place.split("/")[-depth:]) for place in places]
        if len(set(names)) == len(names) and taken.isdisjoint(names):
            return names
    return places
