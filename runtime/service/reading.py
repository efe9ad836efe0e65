"""The routes that look through the gallery."""

import io
from typing import Annotated, TypedDict

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field

from qareid.runtime.errors import FileError
from qareid.runtime.gallery.api import Gallery
from qareid.runtime.gallery.evidence import Dossier
from qareid.runtime.gallery.footage import frame_of
from qareid.runtime.inference.images import shrink
from qareid.runtime.results import Person, Sighting
from qareid.runtime.service.web import (
    JPEG,
    Asking,
    Filtering,
    Filters,
    Number,
    Paging,
    Text,
    answer,
    jpeg,
    paged,
    person_called,
)
from qareid.runtime.store import browsing
from qareid.runtime.store.journal import Entry, audit_page
from qareid.runtime.store.people import list_people
from qareid.runtime.store.sightings import crop_pixels, describe
from qareid.runtime.store.store import Store

LARGEST_FRAME = 1600  # pixels

router = APIRouter(prefix="/api", tags=["looking"])


class PeopleFilters(Filters):
    q: Text = ""
    order: browsing.Order = "id"
    limit: Annotated[int, Field(ge=1, le=1000)] | None = None


class People(TypedDict):
    people: list[Person]


class Profile(Person):
    photos: list[int]  # the enrolled sightings


class Visits(TypedDict):
    visits: list[browsing.Visit]


class Sightings(TypedDict):
    sightings: list[Sighting]


class Detail(Sighting):
    origin: str | None  # of its time
    kind: str  # of its source: still, clip, stream or photo
    others: list[int]  # the sightings of its visit


class Audit(TypedDict):
    audit: list[Entry]


def crop_of(store: Store, sighting: int | None) -> np.ndarray:
    if (pixels := crop_pixels(store, sighting or 0)) is None:
        raise HTTPException(404, "there is no such sighting, or its crop is damaged")
    return pixels


@router.get("/people", response_model=People)
async def people(asker: Asking, filters: Annotated[PeopleFilters, Query()]) -> Response:
    """As `qareid people --json`: everyone, unless `limit` is given. `q` is a part of a name or an identifier."""
    page = await asker.read(lambda store: browsing.people_page(store, filters.choice(store), filters.q, filters.order))
    return paged("people", page)


@router.get("/people/{person}", response_model=Profile)
async def person(asker: Asking, person: str) -> Response:
    """By identifier, that of a merged person included, or by name."""

    def profile(store: Store) -> Profile:
        number = person_called(store, person)
        return {**list_people(store, number)[0], "photos": browsing.enrolled_photos(store, number)}

    return answer(await asker.read(profile))


@router.get("/people/{person}/portrait", response_class=Response, responses=JPEG)
async def portrait(asker: Asking, person: str) -> Response:
    return await asker.read(
        lambda store: jpeg(crop_of(store, browsing.portrait_of(store, person_called(store, person))))
    )


@router.get("/people/{person}/evidence", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
async def evidence(asker: Asking, person: str) -> Response:
    """As `qareid evidence`."""
    identifier, file = await asker.identify(person), io.BytesIO()
    await asker.read(lambda store: Dossier(store, person_called(store, identifier)).write(file))
    asker.record("export", identifier)
    headers = {"content-disposition": f'attachment; filename="evidence-{identifier}.zip"'}
    return Response(file.getbuffer(), headers=headers, media_type="application/zip")


@router.get("/visits", response_model=Visits)
async def visits(asker: Asking, filters: Filtering) -> Response:
    """The latest first."""
    return paged("visits", await asker.read(lambda store: browsing.visits_page(store, filters.choice(store))))


@router.get("/sightings", response_model=Sightings)
async def sightings(asker: Asking, filters: Filtering) -> Response:
    """In order of time."""
    return paged("sightings", await asker.read(lambda store: browsing.sightings_page(store, filters.choice(store))))


@router.get("/sightings/{sighting}", response_model=Detail)
async def sighting(asker: Asking, sighting: Number) -> Response:
    def detail(store: Store) -> Detail:
        if not (row := browsing.read_sighting(store, sighting)):
            raise HTTPException(404, "there is no such sighting")
        others = [key for visit in browsing.describe_visits(store, [row["visit"] or 0]) for key in visit["sightings"]]
        return {**describe(row), "origin": row["origin"], "kind": row["kind"], "others": others}

    return answer(await asker.read(detail))


@router.get("/sightings/{sighting}/crop", response_class=Response, responses=JPEG)
async def crop(asker: Asking, sighting: Number) -> Response:
    return await asker.read(lambda store: jpeg(crop_of(store, sighting)))


@router.get("/sightings/{sighting}/frame", response_class=Response, responses=JPEG)
async def frame(asker: Asking, sighting: Number) -> Response:
    """The whole picture, while its file is as it was read. X-Frame-Size has the width and height that `box` is in."""

    def picture(gallery: Gallery) -> Response:
        if not (row := browsing.read_sighting(gallery.store, sighting)):
            raise HTTPException(404, "there is no such sighting")
        try:
            pixels = frame_of(row)
        except FileError as error:
            raise HTTPException(404, error.reason) from None
        return jpeg(shrink(pixels, LARGEST_FRAME), {"x-frame-size": f"{pixels.shape[1]}x{pixels.shape[0]}"})

    return await asker.service.readers(picture)


@router.get("/audit", response_model=Audit)
async def audit(asker: Asking, paging: Annotated[Paging, Query()]) -> Response:
    """Searches, exports and corrections, the latest first."""
    choice = browsing.Choice(offset=paging.offset, limit=paging.limit)
    return paged("audit", await asker.write(lambda gallery: audit_page(gallery.store, choice)))  # after its entries
