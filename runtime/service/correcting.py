"""The routes that correct and erase."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, Body, Query, Response
from pydantic import Field

from qareid.runtime.results import Erasure, Person, Preview, Suggestion, Undone
from qareid.runtime.service.web import Asking, Number, Text, answer

router = APIRouter(prefix="/api", tags=["corrections"])


class Suggestions(TypedDict):
    suggestions: list[Suggestion]


@router.get("/suggestions", response_model=Suggestions)
async def suggestions(
    asker: Asking, person: str | None = None, top: Annotated[int, Query(ge=1, le=1000)] = 20
) -> Response:
    """Pairs who may be one person, surest first."""
    who = await asker.identify(person) if person else None
    return answer({"suggestions": await asker.service.adviser(lambda gallery: gallery.suggest(who, top))})


@router.post("/people/{person}/name", response_model=Person)
async def name(asker: Asking, person: str, name: Annotated[Text, Body(embed=True)]) -> Response:
    who = await asker.identify(person)
    named = await asker.write(lambda gallery: gallery.name(who, name))
    asker.record("name", who)
    return answer(named)


@router.post("/people/{person}/merge", response_model=Person)
async def merge(
    asker: Asking, person: str, others: Annotated[list[Text], Body(embed=True, min_length=1, max_length=1000)]
) -> Response:
    """The others become this person."""
    everyone = [await asker.identify(each) for each in (person, *others)]
    merged = await asker.write(lambda gallery: gallery.merge(*everyone))
    asker.record("merge", *everyone)
    return answer(merged)


@router.post("/people/{person}/split", response_model=Person)
async def split(
    asker: Asking,
    person: str,
    sightings: Annotated[list[Number], Body(min_length=1, max_length=10_000)],  # never paths, as the command takes
    cut: Annotated[bool, Body()] = False,
) -> Response:
    """Moves sightings to a new person, who is returned. With `cut`, the rest of their tracklets stay."""
    who = await asker.identify(person)
    other = await asker.write(lambda gallery: gallery.split(who, sightings, cut))
    asker.record("split", who, other["person_id"])
    return answer(other)


@router.post("/people/{person}/reject", response_model=Person)
async def reject(asker: Asking, person: str, other: Annotated[Text, Body(embed=True)]) -> Response:
    """Says that the two are not one person."""
    pair = [await asker.identify(each) for each in (person, other)]
    first = await asker.write(lambda gallery: gallery.reject(*pair))
    asker.record("reject", *pair)
    return answer(first)


@router.post("/undo", response_model=Undone)
async def undo(asker: Asking) -> Response:
    """Takes back the latest correction that stands, whoever made it."""
    undone = await asker.write(lambda gallery: gallery.undo())
    asker.record("undo", undone["person_id"], *undone["other_ids"])
    return answer(undone)


@router.get("/people/{person}/forget", response_model=Preview)
async def preview_forget(asker: Asking, person: str) -> Response:
    """What erasing the person would erase, and who else may be them."""
    who = await asker.identify(person)
    return answer(await asker.service.adviser(lambda gallery: gallery.preview_forget(who)))


@router.delete("/people/{person}", response_model=Erasure)
async def forget(asker: Asking, person: str) -> Response:
    """Erases the person for good."""
    who = await asker.identify(person)
    erased = await asker.write(lambda gallery: gallery.forget(who))
    asker.record("forget")
    return answer(erased)


@router.delete("/sightings", response_model=Erasure)
async def forget_old(asker: Asking, older_than_days: Annotated[float, Field(ge=0, allow_inf_nan=False)]) -> Response:
    """Erases, for good, everything seen more than so many days ago."""
    erased = await asker.write(lambda gallery: gallery.forget(older_than_days=older_than_days))
    asker.record("forget")
    return answer(erased)
