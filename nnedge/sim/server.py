"""A Modbus TCP server on loopback, whose memory a simulated PLC program shares.

pymodbus decodes and answers each request. Its own server is not used, since that keeps the memory to
itself and cannot hold a request back while the program changes several registers.
"""

import asyncio
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from pymodbus import ExcCodes, ModbusIOException
from pymodbus.framer.base import FramerSocket

from nnedge.errors import Failure
from nnedge.io.modbus.address import locate

_TABLES = {1: "coil", 5: "coil", 15: "coil", 3: "holding", 6: "holding", 16: "holding"}


class Server:
    """Hold `changed` to see or change the memory between requests. `scan` runs after each request."""

    def __init__(self, port: int, registers: int, coils: int, scan: Callable[[], None]) -> None:
        self.port = port
        self.changed = threading.Condition()
        self._memory = {"holding": [0] * registers, "coil": [0] * coils}
        self._scan = scan

    def __getitem__(self, address: str) -> float:
        place = locate(address)
        return place.decode(self._memory[place.area][place.start : place.end])

    def __setitem__(self, address: str, value: float) -> None:
        place = locate(address)
        self._memory[place.area][place.start : place.end] = place.encode(value)

    def start(self) -> None:
        try:
            listener = socket.create_server(("127.0.0.1", self.port))
        except OSError as error:
            raise Failure(f"cannot serve on port {self.port}: {error.strerror}") from None
        self.port = listener.getsockname()[1]
        self._loop, self._stopping = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=[listener], name="modbus-server", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        async def serve() -> None:
            server = await asyncio.start_server(self._converse, sock=listener)
            await self._stopping.wait()
            server.close()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        framer = FramerSocket(True, None)
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, EOFError, ModbusIOException, asyncio.CancelledError):
            while True:
                header = await reader.readexactly(6)
                frame = header + await reader.readexactly(int.from_bytes(header[4:]))
                if not (request := framer.handleFrame(frame, 0, 0)[1]):
                    break
                with self.changed:
                    if request.function_code in _TABLES or request.isError():
                        reply = await request.build_response(self._get, self._set)
                    else:
                        reply = request.respondExp(ExcCodes.ILLEGAL_FUNCTION)
                    self._scan()
                    self.changed.notify_all()
                writer.write(framer.buildFrame(reply))
                await writer.drain()
        writer.close()

    async def _get(self, _unit: int, function: int, start: int, count: int) -> list[int] | ExcCodes:
        cells = self._memory[_TABLES[function]][start : start + count]
        return cells if len(cells) == count else ExcCodes.ILLEGAL_ADDRESS

    async def _set(self, _unit: int, function: int, start: int, cells: Sequence[int]) -> ExcCodes | None:
        table = self._memory[_TABLES[function]]
        if start + len(cells) > len(table):
            return ExcCodes.ILLEGAL_ADDRESS
        table[start : start + len(cells)] = cells
        return None
