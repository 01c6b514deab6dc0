"""The review page's HTTP interface. Every address starts with a secret token."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from synth.app.reporting.run_info import PAGES
from synth.app.reviewing.reviewed_run import ChangedElsewhere, ReviewedRun, View
from synth.core.errors import SynthError
from synth.core.records import Example
from synth.io.media.media_types import find_media
from synth.io.runs.decisions import Verdict
from synth.io.runs.run_records import Place

_OWN = Path(__file__).with_name("pages")
_FILES = {
    "": (_OWN / "review.html", "text/html"),
    "theme.css": (PAGES / "theme.css", "text/css"),
    "review.css": (_OWN / "review.css", "text/css"),
    "review.js": (_OWN / "review.js", "text/javascript"),
    "editor.js": (_OWN / "editor.js", "text/javascript"),
    "draw.js": (_OWN / "draw.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",  # of the links in a record
    "Cache-Control": "no-store",
}
Offset = Annotated[int, Field(ge=0, lt=1 << 40)]


class _Listing(BaseModel):
    view: View = "kept"
    query: str = Field("", max_length=500)
    reason: str = ""
    after: Offset = 0


class _Place(BaseModel):
    file: str
    offset: Offset


class _Medium(_Place):
    number: Offset


class _FromTab(BaseModel):
    tab: str = ""


class _Deciding(_FromTab):
    id: str
    place: _Place | None = None
    verdict: Verdict
    texts: list[str] | None = None
    swap: bool = False
    seen_edit: str | None = None  # the card's `edit`
    marks: dict[str, bool] | None = None
    trained: dict[int, bool] | None = None


class _ExactFile(web.FileResponse):
    """aiohttp would otherwise send NAME.gz in the place of NAME, if there is one."""

    async def prepare(self, request: web.BaseRequest) -> AbstractStreamWriter | None:
        ranges = {"Range": request.headers["Range"]} if "Range" in request.headers else {}
        return await super().prepare(request.clone(headers=ranges))


async def _page_file(request: web.Request) -> web.Response:
    file, kind = _FILES[request.path.rpartition("/")[2]]
    return web.Response(body=file.read_bytes(), content_type=kind, charset="utf-8")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def review_app(reviewed: ReviewedRun, token: str, media_roots: Sequence[Path]) -> web.Application:
    """The page's server. No handler awaits while it uses `reviewed`, so that needs no lock."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any port will do, for the sake of SSH tunnels. Another name means DNS rebinding.
        host, own = request.headers.get("Host", ""), f"http://{request.headers.get('Host')}"
        is_local = host.partition(":")[0] in ("127.0.0.1", "localhost")
        given = request.path[1:].partition("/")[0].encode(errors="replace")
        if not (is_local and request.headers.get("Origin", own) == own):
            raise web.HTTPForbidden(text="Requests from other sites are refused.")
        if not secrets.compare_digest(given, token.encode()):
            raise web.HTTPForbidden(text="Open the address that 'synth review' printed.")
        try:
            return await handler(request)
        except ValidationError as error:
            raise web.HTTPBadRequest(text=f"Bad request: {error.errors()[0]['msg']}.") from None
        except ChangedElsewhere as conflict:
            return answer(card=conflict.card, conflict=True)
        except (SynthError, OSError) as error:
            raise web.HTTPConflict(text=str(error)) from None

    def answer(**values: Any) -> web.Response:
        return web.json_response(values | {"state": reviewed.state()})

    async def records(request: web.Request) -> web.Response:
        listing = _Listing.model_validate(dict(request.query))
        reviewed.refresh()
        return answer(**reviewed.page(**dict(listing)))

    async def decide(request: web.Request) -> web.Response:
        asked = _Deciding.model_validate_json(await request.read())
        reviewed.refresh()
        place = Place(**dict(asked.place)) if asked.place else None
        return answer(card=reviewed.decide(place=place, **asked.model_dump(exclude={"place"})))

    async def undo(request: web.Request) -> web.Response:
        asked = _FromTab.model_validate_json(await request.read())
        reviewed.refresh()
        return answer(card=reviewed.undo(asked.tab))

    async def media(request: web.Request) -> web.StreamResponse:
        """A record's media file. The request names the record, so no other file is served."""
        asked = _Medium.model_validate(dict(request.query))
        reviewed.refresh()
        record = reviewed.record_at(Place(asked.file, asked.offset))
        names = [path for _, path in record.media] if isinstance(record, Example) else []
        roots = [*media_roots, Path(record.meta.source).parent]
        if asked.number >= len(names) or not (found := find_media(names[asked.number], roots)):
            raise web.HTTPNotFound(text="There is no such media file.")
        return _ExactFile(found[0], headers={"Content-Type": found[1]})

    app = web.Application(middlewares=[guard], client_max_size=256 << 20)
    app.on_response_prepare.append(_add_headers)
    app.add_routes(web.get(f"/{token}/{name}", _page_file) for name in _FILES)
    app.add_routes([web.get(f"/{token}/records", records), web.get(f"/{token}/media", media)])
    app.add_routes([web.post(f"/{token}/decide", decide), web.post(f"/{token}/undo", undo)])
    return app
