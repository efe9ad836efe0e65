"""The routes that take photos."""

from typing import Annotated, Literal, TypedDict

from fastapi import APIRouter, File, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel, Field

from qareid.runtime.gallery.api import Gallery
from qareid.runtime.gallery.explaining import explain_matches
from qareid.runtime.gallery.photos import Upload
from qareid.runtime.gallery.readings import LooseCrop
from qareid.runtime.pages.explanation import Explanation
from qareid.runtime.pages.page import picture
from qareid.runtime.results import Person, SearchResult
from qareid.runtime.service.reading import Sightings
from qareid.runtime.service.web import Asker, Asking, Number, Period, Since, Text, answer, merged, uploaded
from qareid.runtime.store.browsing import stored_crop
from qareid.runtime.tracking.stills import LARGEST_CROP

router = APIRouter(prefix="/api", tags=["photos"])


class Reading(BaseModel):
    input: Literal["auto", "crops", "frames"] = "auto"


class Photos(Reading):
    photo: list[UploadFile]


class Asked(Reading):
    sighting: Annotated[Number | None, Field(description="Search for this one, in place of a photo")] = None
    clothes: Literal["any", "changed"] = "any"


class SearchOptions(Asked, Period):
    top: Annotated[int, Field(ge=1, le=1000)] = 5
    same_person: bool = False
    rerank: bool = True


class SearchForm(SearchOptions):
    photo: list[UploadFile] = []


class ExplainForm(Asked):
    match: Number
    photo: list[UploadFile] = []


class EnrolForm(Photos):
    name: Text


class CropsForm(BaseModel):
    crop: list[UploadFile]
    camera: Text
    time: Annotated[float | Since | None, Field(description="ISO 8601, or seconds since 1970; by default, now")] = None
    track: Text | None = None


class Results(TypedDict):
    results: list[SearchResult]


class Found(TypedDict):
    box: list[int]
    crop: str  # a data URL


class Detections(TypedDict):
    people: list[Found]


def queries(asker: Asker, gallery: Gallery, form: SearchForm | ExplainForm, alone: bool = False) -> list[LooseCrop]:
    """The people who are asked about. With `alone`, each photo must show one."""
    if (form.sighting is None) == (not form.photo):
        raise HTTPException(422, "this takes either the file field `photo`, or a `sighting`")
    if form.sighting is None:
        finding = asker.service.finding(form.input)
        return (finding.lone_people_in if alone else finding.everyone_in)([*map(uploaded, form.photo)])
    if not (crop := stored_crop(gallery.store, form.sighting)):
        raise HTTPException(404, "there is no such sighting")
    return asker.service.finding("crops").people_in(Upload(f"sighting {form.sighting}", crop))


def as_photos(crops: list[LooseCrop]) -> list[Upload]:
    return [Upload(crop.place.source, crop.image) for crop in crops]


@router.post("/search", response_model=Results)
async def search(
    asker: Asking, form: Annotated[SearchForm, File()], query: Annotated[SearchOptions, Query()]
) -> Response:
    """As `qareid search --json`."""
    form = merged(form, query)

    def work(gallery: Gallery) -> list[SearchResult]:
        crops = queries(asker, gallery, form, form.same_person)
        options = form.model_dump(include={"top", "since", "until", "clothes", "same_person", "rerank"})
        results = gallery.search(as_photos(crops), cameras=form.camera, input="crops", **options)
        return [{**result, "box": [*crop.place.box]} for result, crop in zip(results, crops, strict=False)]

    for result in (results := await asker.search(work)):
        asker.record("search", result["person_id"])
    return answer({"results": results})


@router.post("/detect", response_model=Detections)
async def detect(asker: Asking, form: Annotated[Photos, File()]) -> Response:
    """Everyone in the photos, tallest first. Nothing is stored."""
    crops = await asker.search(lambda _: asker.service.finding(form.input).everyone_in([*map(uploaded, form.photo)]))
    return answer(
        {"people": [{"box": each.place.box, "crop": picture(each.pixels, LARGEST_CROP, 95)} for each in crops]}
    )


@router.post("/explain", response_model=Explanation)
async def explain(asker: Asking, form: Annotated[ExplainForm, File()]) -> Response:
    """What the matcher finds in common between the query and the sighting `match`."""

    def work(gallery: Gallery) -> dict[int, Explanation]:
        query = queries(asker, gallery, form, alone=True)[0]
        return explain_matches(gallery.store, gallery.engine, query.pixels, [form.match], form.clothes)

    if not (explained := await asker.search(work)):
        raise HTTPException(404, "there is no such sighting, or its crop is damaged")
    return answer(explained[form.match])


@router.post("/enroll", response_model=Person)
async def enroll(asker: Asking, form: Annotated[EnrolForm, File()]) -> Response:
    """As `qareid enroll`."""

    def work(gallery: Gallery) -> Person:
        crops = asker.service.finding(form.input).lone_people_in([*map(uploaded, form.photo)])
        return gallery.enroll(form.name, as_photos(crops), input="crops")

    asker.record("enroll", (person := await asker.write(work))["person_id"])
    return answer(person)


@router.post("/sightings", response_model=Sightings)
async def add(asker: Asking, form: Annotated[CropsForm, File()]) -> Response:
    """Stores crops from another system, as `Gallery.add`, with events. Those of one `track` are of one person."""
    added = await asker.write(
        lambda gallery: asker.service.add(gallery, [*map(uploaded, form.crop)], form.camera, form.time, form.track)
    )
    return answer({"sightings": added})
