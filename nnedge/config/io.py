"""The table [io]."""

from typing import Self

from pydantic import model_validator

from nnedge.config.section import Positive, Section

_SIGNALS = ("trigger", "result_part", "heartbeat", "ack", "enable", "alive")


class Io(Section):
    url: str
    timeout: Positive = 1.0  # seconds that one request may take
    trigger: str | None = None
    heartbeat: str | None = None
    ack: str | None = None
    enable: str | None = None
    alive: str | None = None  # a counter that the PLC's program counts up
    result_part: str | None = None  # the trigger count of the part that the results belong to
    # OPC UA only. A password never stands in plant.toml, which is shown and stored.
    user: str | None = None
    password_env: str | None = None  # the name of an environment variable
    password_file: str | None = None
    certificate: str | None = None
    private_key: str | None = None
    server_certificate: str | None = None

    @property
    def scheme(self) -> str:
        scheme, colon, _ = self.url.partition(":")
        return scheme.strip().lower() if colon else ""

    @property
    def is_board(self) -> bool:
        return self.scheme == "board"

    @property
    def is_plc(self) -> bool:
        """Whether the device has a program that can watch a heartbeat. Boards and instruments have none."""
        return self.scheme not in ("board", "serial")

    @property
    def is_serial(self) -> bool:
        return self.scheme in ("board", "serial", "modbus-rtu")

    @property
    def signals(self) -> dict[str, str]:
        """The address of each signal in use. Only the heartbeat can be "none", as it alone is asked for."""
        given = {key: getattr(self, key) for key in _SIGNALS}
        if self.heartbeat == "none":
            del given["heartbeat"]
        return {key: address for key, address in given.items() if address is not None}

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if bool(self.password_env) + bool(self.password_file) != bool(self.user):
            raise ValueError("a login is user, and one of password_env and password_file")
        files = self.certificate, self.private_key, self.server_certificate
        if any(files) and not all(files):
            raise ValueError("certificate, private_key and server_certificate go together; give all three")
        if (self.user or self.certificate) and self.scheme != "opc.tcp":
            raise ValueError("only opc.tcp:// has logins and certificates; remove them")
        return self
