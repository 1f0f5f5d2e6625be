"""A Modbus server on libmodbus, in a process of its own."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serving(folder: Path, link: str, where: int | str) -> Iterator[None]:
    """`link` is "tcp", with a port on loopback, or "rtu", with a device."""
    program, source = folder / "modbus_server", Path(__file__).with_name("modbus_server.c")
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", source, "-lmodbus", "-o", program], check=True)
    with subprocess.Popen([program, link, str(where)], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout and server.stdout.readline() == b"ready\n"
            yield
        finally:
            server.kill()
