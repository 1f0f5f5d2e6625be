"""How the commands find the running loop: its address and its token, both in the state folder."""

import json
import os
import secrets
import time
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from nnedge.errors import Failure, InputError
from nnedge.runtime.host import is_owned

TIMEOUT = 20.0


class NotRunning(Failure):
    def __init__(self, folder: Path) -> None:
        super().__init__(f"no controller is running on {folder}; start one with `nnedge run`")


def token_of(folder: Path) -> str:
    """Made on first use, readable by its owner alone."""
    path = folder / "token"
    if not path.exists() or not path.read_bytes().strip():
        path.unlink(missing_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(secrets.token_urlsafe(24) + "\n")
    return path.read_text().strip()


def announce(folder: Path, url: str, instance: str) -> None:
    (folder / "page.json").write_text(
        json.dumps({"url": url, "instance": instance, "folder": _identity(folder)})
    )


def _identity(folder: Path) -> str:
    """A copy of a running loop's folder has its address and its token too, but must not command it."""
    facts = folder.stat()
    return f"{facts.st_dev}:{facts.st_ino}"


def address_of(folder: Path) -> dict[str, str]:
    return dict(json.loads((folder / "page.json").read_text()))


def call(folder: Path, change: dict[str, Any] | None = None) -> dict[str, Any]:
    """The status of the folder's loop, after making `change` if there is one."""
    deadline = time.monotonic() + TIMEOUT
    while not (status := _status(folder)):
        if not is_owned(folder):
            raise NotRunning(folder)
        if time.monotonic() > deadline:
            raise Failure(f"{folder} is in use, by a step test or by a controller whose page is down")
        time.sleep(0.2)  # the page starts a moment after the loop
    if change is None:
        return status
    headers = {"Authorization": f"Bearer {token_of(folder)}", "Content-Type": "application/json"}
    return _request(Request(address_of(folder)["url"] + "api/set", json.dumps(change).encode(), headers))


def _status(folder: Path) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, ConnectionError, HTTPException, ValueError, KeyError):
        address = address_of(folder)
        if address["folder"] != _identity(folder):
            return None
        status = _request(Request(address["url"] + "api/status"))
        if status["instance"] == address["instance"]:  # by now the port may be another program's
            return status
    return None


def _request(request: Request) -> dict[str, Any]:
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=TIMEOUT) as response:
            return dict(json.load(response))
    except HTTPError as error:
        raise (InputError if error.code == 400 else Failure)(json.load(error)["error"]) from None
    except OSError as error:
        raise ConnectionError(f"{request.full_url}: {getattr(error, 'reason', error)}") from None
