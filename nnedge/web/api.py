"""The HTTP API, and who may use it."""

import secrets
import socket
from collections.abc import Awaitable, Callable
from importlib.resources import files
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from nnedge.config.file import explain
from nnedge.errors import Failure, InputError
from nnedge.runtime.changes import Change
from nnedge.web.facts import Facts
from nnedge.web.metrics import exposition

MAX_BODY = 16_384  # bytes
MAX_TREND = 35 * 86_400  # seconds
_HEADERS = {
    # Plotly styles its charts inline; no script may be inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def build_app(facts: Facts, token: str, host: str) -> Starlette:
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

    async def change(request: Request) -> Response:
        if not secrets.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()
        ):
            return _refusal(401, "a change needs the token: see the file `token` in the state folder")
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                return _refusal(413, f"a request may have {MAX_BODY} bytes")
        try:
            wanted = Change.model_validate_json(body)
        except ValidationError as error:
            raise InputError("; ".join(explain(error))) from None
        return JSONResponse(await run_in_threadpool(facts.change, wanted))

    def trend(request: Request) -> Response:
        seconds = request.query_params.get("seconds", "600")
        if not (seconds.isdecimal() and len(seconds) < 10 and 0 < int(seconds) <= MAX_TREND):
            raise InputError(f"seconds must be a whole number from 1 to {MAX_TREND}")
        return JSONResponse(facts.trend(int(seconds)))

    plotly = str(files("plotly") / "package_data" / "plotly.min.js")
    routes = [
        Route("/api/status", lambda _: JSONResponse(facts.status())),
        Route("/api/trend", trend),
        Route("/api/set", change, methods=["POST"]),
        Route("/metrics", lambda _: Response(exposition(facts.status()), media_type=CONTENT_TYPE_LATEST)),
        Route("/plotly.js", lambda _: FileResponse(plotly)),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=admit)])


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
