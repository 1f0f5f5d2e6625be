"""Connections to an MQTT broker: its URL, TLS, the login and the last will."""

import secrets
import socket
import ssl
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from nnedge.config.io import Endpoint
from nnedge.errors import InputError
from nnedge.io import tcp
from nnedge.io.credentials import file_of, password_of
from nnedge.io.port import PortError
from nnedge.io.settings import BadKey
from nnedge.io.url import Url

LONGEST_PAYLOAD = 1 << 18  # bytes; a longer message is dropped
LONGEST_TOPIC = 1000
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False  # received: the broker had stored it, so it may be of any age


def require_topic(topic: str) -> None:
    if not (topic.isprintable() and 0 < len(topic) <= LONGEST_TOPIC) or "+" in topic or "#" in topic:
        raise InputError(f"a topic has 1 to {LONGEST_TOPIC} visible characters, and no wildcard (+ or #)")


class Broker:
    """Checks the settings and reads the files at once. Opens nothing."""

    def __init__(self, endpoint: Endpoint, options: Collection[str] = ()) -> None:
        url = Url(endpoint)
        if url.scheme not in _PORTS:
            raise InputError("write it as mqtt://HOST:1883/PREFIX, or mqtts://HOST:8883/PREFIX for TLS")
        url.allow(*options)
        self.host, self.port = url.host_and_port(_PORTS[url.scheme], has_path=True)
        self.prefix = unquote(url.path).strip("/")
        if self.prefix:
            require_topic(self.prefix)
        self.timeout, self.connect_timeout = endpoint.timeout, endpoint.time_to_connect
        self.user, self.password = endpoint.user, password_of(endpoint)
        self.tls = _tls(endpoint) if url.scheme == "mqtts" else None


def _tls(endpoint: Endpoint) -> ssl.SSLContext:
    paths = {}
    for key in ("server_certificate", "certificate", "private_key"):
        if getattr(endpoint, key):
            file_of(endpoint, key)  # says why, if it cannot be read
            paths[key] = Path(getattr(endpoint, key)).expanduser()
    try:
        context = ssl.create_default_context(cafile=paths.get("server_certificate"))
    except ssl.SSLError:
        raise BadKey("server_certificate", "not a certificate in PEM form") from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # so that the broker's own certificate serves too
    if endpoint.certificate:
        try:
            context.load_cert_chain(paths["certificate"], paths["private_key"], password="")
        except ssl.SSLError:
            raise BadKey("certificate", "it and private_key must be a PEM pair, without a password") from None
    return context


class Session:
    """One connection. It never reconnects by itself, so no message is sent late, after an outage.

    `receive` is called on the connection's thread, and must not raise. The broker sends the `will`
    when the connection breaks, or has been silent for 1.5 × `keep_alive` seconds. It may refuse
    the `optional` topics.
    """

    def __init__(
        self,
        broker: Broker,
        topics: Collection[str] = (),
        receive: Callable[[Message], None] = lambda _: None,
        will: Message | None = None,
        keep_alive: int = 10,
        optional: Collection[str] = (),
    ) -> None:
        self.name = f"{broker.host}:{broker.port}"
        self._broker, self._topics, self._receive = broker, topics, receive
        self._will, self._keep_alive, self._optional = will, keep_alive, optional
        self._identity = f"nnedge{secrets.token_hex(8)}"  # kept, so a new connection ends a dead one at once
        self._client: Client | None = None
        self._news = threading.Condition()
        self._verdicts: dict[int, list[Any]] = {}  # the broker's, by message number; 0 is the connection's
        self._ended = True

    @property
    def connected(self) -> bool:
        return not self._ended

    def open(self) -> None:
        self.close()
        broker, client = self._broker, self._new_client()
        try:
            client.connect(broker.host, broker.port, self._keep_alive)
        except OSError as error:
            cause = getattr(error, "verify_message", None) or error.strerror or error
            raise PortError(f"{self.name}: cannot connect: {cause}") from None
        if isinstance(connection := client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client, self._ended, self._verdicts = client, False, {}
        client.loop_start()
        self._await(0, "the connection", broker.connect_timeout)
        for topic in self._optional:
            client.subscribe(topic)
        for topic in self._topics:
            self._await(client.subscribe(topic)[1] or -1, f"to send us {topic}", broker.timeout)

    def publish(self, message: Message) -> None:
        """Returns once the broker has it."""
        if not self._client or self._ended:
            raise self._failure("the connection is closed")
        sent = self._client.publish(message.topic, message.payload, qos=1, retain=message.retained)
        self._await(sent.mid, message.topic, self._broker.timeout)

    def close(self, *, send_will: bool = False) -> None:
        client, self._client = self._client, None
        if not client:
            return
        if not (send_will or self._ended):
            client.disconnect()
            with self._news:
                self._news.wait_for(lambda: self._ended, self._broker.timeout)
        if isinstance(connection := client.socket(), socket.socket):
            tcp.discard_unsent(connection)
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RD)  # under any TLS; it wakes the thread
        with suppress(AttributeError):  # paho forgets its thread, unguarded, as that ends
            client.loop_stop()
        if connection:
            connection.close()
        self._ended = True

    def _new_client(self) -> Client:
        broker = self._broker
        client = Client(CallbackAPIVersion.VERSION2, self._identity, reconnect_on_failure=False)
        client.connect_timeout = broker.connect_timeout
        client.username_pw_set(broker.user, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if self._will:
            client.will_set(self._will.topic, self._will.payload, qos=1, retain=self._will.retained)
        client.on_connect = lambda _, __, ___, verdict, ____: self._note(0, [verdict])
        client.on_subscribe = lambda _, __, number, verdicts, ___: self._note(number, verdicts)
        client.on_publish = lambda _, __, number, verdict, ___: self._note(number, [verdict])
        client.on_socket_close = lambda *_: self._note_end()
        client.on_message = lambda _, __, message: self._deliver(message)
        return client

    def _deliver(self, message: MQTTMessage) -> None:
        if len(message.payload) <= LONGEST_PAYLOAD:
            self._receive(Message(message.topic, bytes(message.payload), message.retain))

    def _note(self, number: int, verdicts: list[Any]) -> None:
        with self._news:
            self._verdicts[number] = verdicts
            self._news.notify_all()

    def _note_end(self) -> None:
        with self._news:
            self._ended = True
            self._news.notify_all()

    def _await(self, number: int, what: str, seconds: float) -> None:
        with self._news:
            self._news.wait_for(lambda: number in self._verdicts or self._ended, seconds)
            verdicts = self._verdicts.pop(number, None)
        if verdicts is None:
            raise self._failure("the broker hung up" if self._ended else f"no answer within {seconds:g} s")
        if verdicts[0].is_failure:
            raise self._failure(f"the broker refused {what}: {verdicts[0]}")

    def _failure(self, problem: str) -> PortError:
        self.close(send_will=True)
        return PortError(f"{self.name}: {problem}")
