"""Who we are to an OPC UA server: the login, the certificates and the encryption."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from asyncua.client.client import Client
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509

from nnedge.config.io import Io
from nnedge.errors import InputError
from nnedge.io.url import Url

_POLICIES: dict[str, Any] = {
    "none": None,
    "basic256sha256": security_policies.SecurityPolicyBasic256Sha256,
    "aes128sha256rsaoaep": security_policies.SecurityPolicyAes128Sha256RsaOaep,
    "aes256sha256rsapss": security_policies.SecurityPolicyAes256Sha256RsaPss,
}


class Security:
    """The files are read at once, so that a mistake in one is told before anything connects."""

    def __init__(self, url: Url, io: Io) -> None:
        # A login travels unencrypted only if the URL says so.
        default = "basic256sha256" if io.certificate or io.user else "none"
        self._policy = _POLICIES[url.choice("security", default, _POLICIES)]
        if self._policy and not io.certificate:
            raise InputError(
                "io.certificate: missing; add it, private_key and server_certificate to encrypt the link, "
                "or end io.url with ?security=none"
            )
        if io.certificate and not self._policy:
            raise InputError("security=none would leave io.certificate unused; remove one of them")
        self._user, self._password = io.user, _password(io)
        self._application = "urn:nnedge"
        if self._policy:
            self._certificate, parsed = _credential(io, "certificate")
            self._key, _ = _credential(io, "private_key")
            self._server, _ = _credential(io, "server_certificate")
            # Servers insist that we call ourselves what our certificate does.
            with suppress(x509.ExtensionNotFound, IndexError):
                names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
                self._application = names.get_values_for_type(x509.UniformResourceIdentifier)[0]

    async def apply(self, client: Client) -> None:
        client.application_uri = self._application
        if self._user:
            client.set_user(self._user)
            client.set_password(self._password or "")
        if self._policy:
            await client.set_security(
                self._policy, self._certificate, self._key, server_certificate=self._server
            )


def _file(io: Io, key: str) -> bytes:
    try:
        if not (path := Path(getattr(io, key)).expanduser()).is_absolute():
            raise ValueError("give its full path")
        return path.read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"io.{key}: {getattr(error, 'strerror', error)}") from None


def _password(io: Io) -> str | None:
    if io.password_file:
        return _file(io, "password_file").decode("utf-8-sig", "replace").rstrip("\r\n")
    if io.password_env and io.password_env not in os.environ:
        raise InputError("io.password_env: it names an environment variable that is not set")
    return os.environ.get(io.password_env or "")


def _credential(io: Io, key: str) -> tuple[uacrypto.CertProperties, Any]:
    content = _file(io, key)
    form = "pem" if b"-----BEGIN" in content else "der"
    load = uacrypto.load_private_key if key == "private_key" else uacrypto.load_certificate
    try:
        return uacrypto.CertProperties(content, form), asyncio.run(load(content, extension=form))
    except (ValueError, TypeError):
        raise InputError(
            f"io.{key}: not a {key.split('_')[-1]} in PEM or DER form, without a password"
        ) from None
