"""A network and a serial cable that misbehave on demand. Both stay on this machine."""

import os
import random
import select
import socket
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_POLL = 0.02


class Network:
    """Carries TCP connections from `port` to a server on loopback."""

    def __init__(self, server_port: int) -> None:
        self.flowing = threading.Event()  # while clear, replies are held back, to arrive late
        self.flowing.set()
        # It sees each request, and may answer in the server's place.
        self.intercept: Callable[[bytes], bytes | None] = lambda request: None
        self.halve = False  # the next reply breaks off in the middle
        self.requests: list[bytes] = []
        self.reset_by_client = False
        self.port = 0
        self._server_port = server_port
        self._sockets: list[socket.socket] = []
        self.plug_in()

    def plug_in(self) -> None:
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._sockets.append(listener)
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def unplug(self) -> None:
        while self._sockets:
            _hang_up(self._sockets.pop(0))

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._server_port))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(end)
                for carry in (self._carry_requests, self._carry_replies):
                    threading.Thread(target=carry, args=[client, server], daemon=True).start()

    def _carry_requests(self, client: socket.socket, server: socket.socket) -> None:
        try:
            while request := client.recv(65536):
                self.requests.append(request)
                if reply := self.intercept(request):
                    client.sendall(reply)
                else:
                    server.sendall(request)
        except OSError as error:
            self.reset_by_client |= isinstance(error, ConnectionResetError)
        _hang_up(server)

    def _carry_replies(self, client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            while reply := server.recv(65536):
                self.flowing.wait()
                if self.halve:
                    self.halve = False
                    client.sendall(reply[: len(reply) // 2])
                    break
                client.sendall(reply)
        _hang_up(client)


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


class Cable:
    """A serial port at `path`, whose bytes go to and from the file descriptor of a device."""

    def __init__(self, path: Path, device: int) -> None:
        self.flowing = threading.Event()  # as for a Network
        self.flowing.set()
        self.echoes = False
        self.noise = 0.0  # the share of replies that are damaged, and of those that have garbage before them
        self.damaged = 0  # replies so far
        self.boot_time = 0.0  # how long the device is deaf each time that the port opens
        self.requests: list[bytes] = []
        self.path = path
        self._device = device
        self._random = random.Random(0)
        self.plug_in()

    def plug_in(self) -> None:
        near, far = os.openpty()
        tty.setraw(far)
        self.path.symlink_to(os.ttyname(far))
        os.close(far)
        self._thread = threading.Thread(target=self._carry, args=[near], daemon=True)
        self._thread.start()

    def unplug(self) -> None:
        self.path.unlink(missing_ok=True)
        self._thread.join()

    def _carry(self, port: int) -> None:
        deaf_until = time.monotonic() + self.boot_time
        while self.path.is_symlink():
            ends = [port, self._device] if self.flowing.is_set() else [port]
            ready = select.select(ends, [], [], _POLL)[0]
            try:
                if self._device in ready and self.flowing.is_set():
                    os.write(port, self._disturbed(os.read(self._device, 4096)))
                if port in ready:
                    self.requests.append(request := os.read(port, 4096))
                    if self.echoes:
                        os.write(port, request)
                    if time.monotonic() >= deaf_until:
                        os.write(self._device, request)
            except OSError:  # nobody has the port open
                time.sleep(0.002)
                deaf_until = time.monotonic() + self.boot_time
        os.close(port)

    def _disturbed(self, reply: bytes) -> bytes:
        if reply and self._random.random() < self.noise:
            at = self._random.randrange(len(reply))
            reply = reply[:at] + bytes([reply[at] ^ 0x80]) + reply[at + 1 :]
            self.damaged += 1
        if self._random.random() < self.noise:
            # None of it is a digit, which no reader of text could tell from the instrument's own.
            reply = bytes(self._random.choices(range(0x80, 0x100), k=self._random.randint(1, 8))) + reply
        return reply
