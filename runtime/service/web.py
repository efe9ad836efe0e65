"""What the routes share."""

import json
from datetime import datetime
from math import inf
from typing import Annotated, Any

import numpy as np
from fastapi import Depends, HTTPException, Query, Request, Response, UploadFile
from pydantic import BaseModel, BeforeValidator, Field

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.corrections import find_person
from qareid.runtime.gallery.photos import Upload
from qareid.runtime.inference.images import encode_image
from qareid.runtime.service.service import Service
from qareid.runtime.sources.clock import end_of, to_seconds
from qareid.runtime.store.browsing import Choice, Page
from qareid.runtime.store.journal import Action, deeds_now
from qareid.runtime.store.store import Store, as_text

LARGEST = 2**53  # that JavaScript and SQLite both hold
JPEG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/jpeg": {}}}}

Number = Annotated[int, Field(ge=0, lt=LARGEST)]
Text = Annotated[str, Field(max_length=200)]
Since = Annotated[datetime, BeforeValidator(lambda time: datetime.fromisoformat(time) if type(time) is str else time)]
Until = Annotated[datetime, BeforeValidator(lambda time: end_of(time) if type(time) is str else time)]


class Asker:
    """One request's way to the service."""

    def __init__(self, request: Request) -> None:
        self.service: Service = request.app.state.service
        self.client = request.client.host if request.client else "unknown"
        self.read, self.search, self.write = self.service.read, self.service.searcher, self.service.writer

    def record(self, action: Action, person: str | None = None, *others: str) -> None:
        self.service.record(deeds_now(action, self.client, person, others))

    async def identify(self, who: str) -> str:
        return f"P{await self.read(lambda store: person_called(store, who))}"


async def asker_of(request: Request) -> Asker:
    return Asker(request)


Asking = Annotated[Asker, Depends(asker_of)]


class Paging(BaseModel):
    """The header X-Total-Count of the answer says how many there are in all."""

    offset: Number = 0
    limit: Annotated[int, Field(ge=1, le=1000)] | None = 100


class Period(BaseModel):
    camera: list[str] = []
    since: Since | None = None
    until: Until | None = None


class Filters(Period, Paging):
    person: Text | None = None

    def choice(self, store: Store) -> Choice:
        since = to_seconds(self.since) if self.since else -inf
        until = to_seconds(self.until) if self.until else inf
        person = person_called(store, self.person) if self.person else None
        return Choice(self.camera, since, until, person, self.offset, self.limit)


Filtering = Annotated[Filters, Query()]


def person_called(store: Store, who: str) -> int:
    try:
        return find_person(store, who)
    except QaReidError:
        raise HTTPException(404, f"nobody is called '{as_text(who)}'") from None


def merged[Options: BaseModel](form: Options, query: BaseModel) -> Options:
    """Options may come as fields of the form, or in the address."""
    return form.model_copy(update=query.model_dump(exclude_defaults=True))


def uploaded(file: UploadFile) -> Upload:
    """Its name is only a label. Call it at a desk, since a large file is read from disk."""
    return Upload((file.filename or "photo").replace("\\", "/").rpartition("/")[2][-200:] or "photo", file.file.read())


def answer(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, as the commands print it: a file's name may hold bytes that are no text."""
    return Response(json.dumps(content), status, headers, "application/json")


def paged(key: str, page: Page[Any]) -> Response:
    return answer({key: page.items}, headers={"x-total-count": str(page.total)})


def jpeg(pixels: np.ndarray, headers: dict[str, str] | None = None) -> Response:
    return Response(encode_image(pixels, quality=90), headers=headers, media_type="image/jpeg")
