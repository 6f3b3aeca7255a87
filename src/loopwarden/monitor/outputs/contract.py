"""What every output offers, and how it says that it failed."""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import SplitResult, urlsplit

from loopwarden.base.errors import InputError
from loopwarden.base.files import read_text
from loopwarden.monitor.outputs.events import Event
from loopwarden.site.file import Outputs

TIMEOUT_SECONDS = 10


class Destination(Protocol):
    """What an output must be able to do."""

    name: str  # Holds no secret.
    batch: int  # The most events to send at once.

    def send(self, events: list[Event]) -> None:
        """Return only when the receiver has them, as far as that can be known."""


class RefusedError(Exception):
    """The receiver works, but will never take this event."""


class BusyError(OSError):
    """The receiver has asked for a pause."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(cause)
        self.seconds = seconds


def parse_address(address: str, *schemes: str) -> SplitResult:
    """The message does not repeat the address, which may hold a secret."""
    with suppress(ValueError):
        url = urlsplit(address.strip())
        is_plain = url.geturl().isascii() and " " not in url.geturl() and url.username is None
        if url.scheme in schemes and url.hostname and url.port != 0 and is_plain:
            return url
    forms = " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
    raise InputError(f"an output's address must be like {forms}, with no user name")


def tls_context(settings: Outputs) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise InputError(f"{settings.ca_file}: not a readable file of PEM certificates") from error
    try:
        if settings.certificate_file:
            # Without a password to give, a key that has one would be asked for on the terminal.
            context.load_cert_chain(settings.certificate_file, settings.key_file, password="")
    except OSError as error:
        raise InputError(
            f"{settings.certificate_file}: not a PEM certificate with a key that has no password"
        ) from error
    return context


def read_secret(path: str) -> str:
    secret = read_text(Path(path), 1 << 20).strip()
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(f"{path}: must hold the secret alone, on one line")
    return secret
