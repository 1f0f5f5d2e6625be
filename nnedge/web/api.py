"""The HTTP API, and who may use it."""

import secrets
import socket
from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from nnedge.errors import Failure, InputError
from nnedge.runtime.changes import MAX_CHANGE, Change, parse_change
from nnedge.web.metrics import exposition

MAX_TREND = 35 * 86_400  # seconds
MAX_SEARCH = 200  # characters
STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; "
    "base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Source(Protocol):
    """One loop, on this machine or behind a broker. docs/page.md describes the answers."""

    def status(self) -> dict[str, Any]: ...
    def change(self, change: Change) -> dict[str, Any]: ...
    def trend(self, seconds: float, end: float | None) -> dict[str, Any]: ...
    def events(self, search: str, before: int | None) -> dict[str, Any]: ...
    def outlook(self, program: str) -> dict[str, Any] | None: ...
    def runs(self) -> dict[str, Any]: ...
    def run_as_csv(self, number: int) -> str: ...
    def assessment(self) -> dict[str, Any]: ...


def loop_app(source: Source, token: str, host: str) -> Starlette:
    return guarded_app(loop_routes(lambda _: source, token), host)


def loop_routes(source_of: Callable[[Request], Source], token: str) -> list[BaseRoute]:
    async def change(request: Request) -> Response:
        if not secrets.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()
        ):
            return _refusal(401, "a change needs the token: see the file `token` in the state folder")
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_CHANGE:
                return _refusal(413, f"a request may have {MAX_CHANGE} bytes")
        return JSONResponse(await run_in_threadpool(source_of(request).change, parse_change(body, Change)))

    def trend(request: Request) -> Response:
        seconds, end = whole(request, "seconds", MAX_TREND), whole(request, "end", 10**11)
        return JSONResponse(source_of(request).trend(seconds or 600, end))

    def events(request: Request) -> Response:
        return JSONResponse(source_of(request).events(search_of(request), whole(request, "before", 10**15)))

    def outlook(request: Request) -> Response:
        return JSONResponse(source_of(request).outlook(request.query_params.get("program", "")[:MAX_SEARCH]))

    def run(request: Request) -> Response:
        if (number := whole(request, "run", 10**15)) is None:
            raise InputError("say which run, as in run=1")
        return Response(source_of(request).run_as_csv(number), media_type="text/csv")

    def metrics(request: Request) -> Response:
        return Response(exposition(source_of(request).status()), media_type=CONTENT_TYPE_LATEST)

    return [
        Route("/api/status", lambda request: JSONResponse(source_of(request).status())),
        Route("/api/trend", trend),
        Route("/api/events", events),
        Route("/api/outlook", outlook),
        Route("/api/runs", lambda request: JSONResponse(source_of(request).runs())),
        Route("/api/run.csv", run),
        Route("/api/assessment", lambda request: JSONResponse(source_of(request).assessment())),
        Route("/api/set", change, methods=["POST"]),
        Route("/metrics", metrics),
        Mount("/", StaticFiles(directory=STATIC, html=True)),
    ]


def guarded_app(routes: list[BaseRoute], host: str) -> Starlette:
    async def admit(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        asked = request.headers.get("host", "")
        if not _is_ours(asked, host):
            return _refusal(403, "this server does not go by that host name; use its address")
        if request.headers.get("origin", f"http://{asked}") not in (f"http://{asked}", f"https://{asked}"):
            return _refusal(403, "requests from other sites are refused")
        try:
            response = await answer(request)
        except InputError as error:
            return _refusal(400, str(error))
        except Failure as error:
            return _refusal(503, str(error))
        response.headers.update(_HEADERS)
        return response

    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=admit)])


def whole(request: Request, name: str, most: int) -> int | None:
    if (text := request.query_params.get(name)) is None:
        return None
    if not (text.isdecimal() and len(text) < 20 and 0 < int(text) <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most}")
    return int(text)


def search_of(request: Request) -> str:
    if len(search := request.query_params.get("search", "")) > MAX_SEARCH:
        raise InputError(f"search may have {MAX_SEARCH} characters")
    return search


def _refusal(code: int, reason: str) -> Response:
    return JSONResponse({"error": reason}, code, _HEADERS)


def _is_ours(asked: str, host: str) -> bool:
    """Another site can point its own name at us, but not one of these, and not a bare address."""
    name, machine = None, socket.gethostname().lower()
    try:
        name = urlsplit(f"//{asked}").hostname
        return ip_address(name or "").is_loopback or host not in ("127.0.0.1", "::1", "localhost")
    except ValueError:
        return name in ("localhost", host.lower(), machine, f"{machine}.local")
