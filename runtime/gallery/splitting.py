"""Splitting a person, and with them a tracklet that followed two people. Callers hold the transaction."""

import os
from collections.abc import Sequence
from pathlib import Path

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.knowledge import Knowledge
from qareid.runtime.identity.exemplars import choose_exemplars
from qareid.runtime.store import people
from qareid.runtime.store.corrections import log_correction
from qareid.runtime.store.cutting import cut_tracklet
from qareid.runtime.store.store import Store


def split_person(
    store: Store, person: int, wanted: Sequence[int | str | Path], cut: bool, knowledge: Knowledge | None
) -> int:
    """Gives sightings to a new person. The others of their tracklets go along, unless that would leave nothing."""
    rows = people.sources_of(store, person)
    leaving = {key for each in wanted for key in sightings_meant(rows, each, person)}
    touched = {tracklet for key, _, tracklet in rows if key in leaving}
    staying = [key for key, _, tracklet in rows if tracklet not in touched]
    doubtful = [key for key, _, tracklet in rows if tracklet in touched and key not in leaving]
    if not leaving or not (staying or doubtful):
        raise QaReidError(f"a split must move some of P{person}'s sightings, and leave some")
    if staying and doubtful and not cut:
        leaving |= companions(knowledge, doubtful, leaving, staying) if knowledge else set(doubtful)
    mixed = {tracklet for key, _, tracklet in rows if tracklet in touched and key not in leaving}
    moved = [cut_tracklet(store, each, leaving) if each in mixed else each for each in sorted(touched)]
    before, other = dict.fromkeys(people.tracklets_of(store, person), person), people.add_person(store)
    people.move(store, moved, other)
    log_correction(store, "split", person, before, other=other)
    return other


def sightings_meant(rows: Sequence[Sequence], wanted: int | str | Path, person: int) -> list[int]:
    """By number, or by source file."""
    paths = {os.fsencode(path) for path in (Path(str(wanted)).absolute(), Path(str(wanted)).resolve())}
    if found := [key for key, source, _ in rows if str(key) == str(wanted) or source in paths]:
        return found
    raise QaReidError(f"'{wanted}' is not one of P{person}'s sightings; sightings.csv has their numbers")


def companions(knowledge: Knowledge, doubtful: list[int], leaving: set[int], staying: list[int]) -> set[int]:
    """A tracklet is cut only where a sighting matches those that stay, and not those that leave."""
    groups = [choose_exemplars(leaving), choose_exemplars(staying), *([key] for key in doubtful)]
    gone, kept, *others = knowledge.evidence(groups)
    bar = knowledge.thresholds.bar_to_cluster(1)
    return {key for key, own in zip(doubtful, others, strict=True) if not own.link(gone) < bar < own.link(kept)}
