"""The page's own process: its socket, and its line to the loop."""

import multiprocessing
import os
import secrets
import signal
import socket
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import uvicorn

from nnedge.config import Plant
from nnedge.errors import Failure
from nnedge.records import Event
from nnedge.web.address import announce, token_of
from nnedge.web.api import build_app
from nnedge.web.facts import Facts

MAX_CONNECTIONS = 200


def serve(pipe: Connection, plant: dict[str, Any], folder: Path, title: str, host: str, port: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    turn = threading.Lock()

    def ask(*question: object) -> Any:
        with turn:
            try:
                pipe.send(question)
                answer = pipe.recv()
            except (EOFError, OSError):
                raise Failure("the controller has stopped") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        listener = socket.create_server((host, 0), family=family)
        ask("tell", Event("page", f"Port {port} cannot be used ({os.strerror(error.errno or 0)})", "warning"))
    local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://{f'[{local}]' if ':' in local else local}:{listener.getsockname()[1]}/"
    instance = secrets.token_hex(8)
    app = build_app(Facts(Plant.model_validate(plant), folder, ask, title, instance), token_of(folder), host)
    announce(folder, url, instance)
    ask("tell", Event("page", f"The page is at {url} and its token is in {folder / 'token'}"))
    if os.name == "posix":
        os.nice(10)
    config = uvicorn.Config(
        app, log_level="critical", limit_concurrency=MAX_CONNECTIONS, proxy_headers=False, server_header=False
    )
    uvicorn.Server(config).run([listener])


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
