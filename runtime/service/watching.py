"""The routes that say what is happening."""

import asyncio
from collections.abc import AsyncIterable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from qareid.runtime.pages.page import policy, render
from qareid.runtime.service.metrics import Metrics
from qareid.runtime.service.status import Status
from qareid.runtime.service.web import Asking, Number, answer
from qareid.runtime.store.journal import events_after, last_event

EVENTS_AT_ONCE = 100
POLL = 0.05  # seconds between looks at a count in memory

router = APIRouter(tags=["watching"])


@router.get("/", include_in_schema=False)
async def app() -> Response:
    headers = {"content-security-policy": f"{policy('app')}; frame-ancestors 'none'"}
    return HTMLResponse("".join(render("app", {})), headers=headers)


@router.get("/health", openapi_extra={"security": []})
async def health(asker: Asking) -> Response:
    """200 while the loop runs, whatever the cameras' states. It needs no token."""
    return answer({"status": "ok"}) if asker.service.is_healthy else answer({"status": "stalled"}, 503)


@router.get("/api/status", response_model=Status)
async def status(asker: Asking) -> Response:
    return answer(await asker.read(asker.service.status))


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(asker: Asking, request: Request) -> Response:
    collected = Metrics(await asker.read(asker.service.status), dict(asker.service.told), request.app.state.times)
    return Response(collected.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def start_of(
    asker: Asking, after: Number | None = None, last_event_id: Annotated[Number | None, Header()] = None
) -> int:
    """Settled before the answer begins, so that a client who has its headers misses nothing."""
    given = after if last_event_id is None else last_event_id
    return await asker.read(last_event) if given is None else given


@router.get("/api/events", response_class=EventSourceResponse)
async def events(asker: Asking, last: Annotated[int, Depends(start_of)]) -> AsyncIterable[ServerSentEvent]:
    """Server-sent events: from now on, or from the one after `Last-Event-ID` or `after`."""
    service, told = asker.service, -1
    yield ServerSentEvent(comment="listening")
    while not service.closing.is_set():
        if told == (told := service.told.total()):
            await asyncio.sleep(POLL)
            continue
        while waiting := await asker.read(partial(events_after, number=last, count=EVENTS_AT_ONCE)):
            for last, event, *_ in waiting:
                yield ServerSentEvent(data=event, id=str(last))
