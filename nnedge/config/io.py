"""The tables [io] and [devices.NAME]."""

from typing import Self

from pydantic import model_validator

from nnedge.config.section import Positive, Section

_SIGNALS = ("trigger", "result_part", "heartbeat", "ack", "enable", "alive")


class Endpoint(Section):
    """Something to connect to, and who we are there."""

    url: str
    timeout: Positive = 1.0  # seconds that one request may take
    connect_timeout: Positive | None = None
    # A password never stands in plant.toml, which is shown and stored.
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
    def time_to_connect(self) -> float:
        """A small PLC can need half a minute for the cryptography of a secure OPC UA session."""
        return self.connect_timeout or max(self.timeout, {"opc.tcp": 45, "mqtts": 5}.get(self.scheme, 0))

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if bool(self.password_env) + bool(self.password_file) != bool(self.user):
            raise ValueError("a login is user, and one of password_env and password_file")
        if self.user and self.scheme not in ("opc.tcp", "mqtt", "mqtts"):
            raise ValueError("only opc.tcp://, mqtt:// and mqtts:// have logins; remove it")
        files = self.certificate, self.private_key, self.server_certificate
        if any(files) and self.scheme not in ("opc.tcp", "mqtts"):
            raise ValueError("only opc.tcp:// and mqtts:// have certificates; remove them")
        if self.scheme == "opc.tcp" and any(files) and not all(files):
            raise ValueError("certificate, private_key and server_certificate go together; give all three")
        if bool(self.certificate) != bool(self.private_key):
            raise ValueError("certificate and private_key go together; give both")
        return self


class Io(Endpoint):
    max_age: Positive | None = None  # seconds until a value that came unasked, or slowly, is bad
    trigger: str | None = None
    heartbeat: str | None = None
    ack: str | None = None
    enable: str | None = None
    alive: str | None = None  # a counter that the PLC's program counts up
    result_part: str | None = None  # the trigger count of the part that the results belong to

    @property
    def is_board(self) -> bool:
        return self.scheme == "board"

    @property
    def is_plc(self) -> bool:
        """Whether the device has a program that can watch a heartbeat."""
        return self.scheme not in ("board", "serial", "mqtt", "mqtts", "pi")

    @property
    def has_gate(self) -> bool:
        """Whether the device looks after its outputs while its `enable` is false."""
        return self.is_plc or self.is_board or ("heartbeat" in self.signals and self.scheme != "pi")

    @property
    def times_out(self) -> bool:
        """Whether something else sees to the outputs if nnedge dies. On MQTT, that is the broker's will."""
        watched = self.heartbeat not in (None, "none") and self.scheme != "pi"
        return watched or self.scheme in ("board", "mqtt", "mqtts")

    @property
    def renews_outputs(self) -> bool:
        """Whether each heartbeat writes the outputs again. On MQTT, the device may have missed a command."""
        return self.heartbeat == "outputs" or self.scheme in ("board", "mqtt", "mqtts")

    def oldest(self, period: float) -> float:
        return self.max_age or 3 * max(period, self.timeout)

    @property
    def is_serial(self) -> bool:
        return self.scheme in ("board", "serial", "modbus-rtu")

    @property
    def signals(self) -> dict[str, str]:
        """The address of each signal in use. The heartbeat may be a word instead."""
        given = {key: getattr(self, key) for key in _SIGNALS}
        if self.heartbeat in ("none", "outputs"):
            del given["heartbeat"]
        return {key: address for key, address in given.items() if address is not None}
