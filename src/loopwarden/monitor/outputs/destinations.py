"""Where events go. `send` returns only when the receiver has them, as far as that can be known."""

import hashlib
import http.client
import json
import os
import socket
import ssl
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import SplitResult, urlsplit

from loopwarden.base.errors import InputError
from loopwarden.base.files import read_text
from loopwarden.base.loopback import is_loopback
from loopwarden.monitor.outputs import syslog_format as syslog
from loopwarden.monitor.outputs.events import Event
from loopwarden.site.file import Outputs

_TIMEOUT_SECONDS, _REFUSAL_SECONDS = 10, 0.2
_LARGEST_FILE = 64 << 20
_SYSLOG_PORTS = {"tcp": 514, "udp": 514, "tls": 6514}


class Destination(Protocol):
    """What an output must be able to do."""

    name: str  # Holds no secret.
    batch: int  # The most events to send at once.

    def send(self, events: list[Event]) -> None: ...


class JsonLines:
    """A file with an event on each line."""

    batch = 500

    def __init__(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist")
        self.name, self._path = f"file {path.resolve()}", path

    def send(self, events: list[Event]) -> None:
        if self._path.is_file() and self._path.stat().st_size > _LARGEST_FILE:
            self._path.replace(f"{self._path}.1")
        lines = "".join(f"{json.dumps(event)}\n" for event in events).encode()
        with open(
            self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            if file.tell():  # A full disk may have left half a line.
                file.seek(-1, os.SEEK_END)
                lines = b"\n" * (file.read(1) != b"\n") + lines
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())


class Syslog:
    """A syslog receiver, over TCP, TLS or UDP."""

    batch = 100

    def __init__(self, address: str, as_cef: bool, ca_file: str | None) -> None:
        url = _parsed(address if "://" in address else f"tcp://{address}", *_SYSLOG_PORTS)
        self._place = str(url.hostname), url.port or _SYSLOG_PORTS[url.scheme]
        self._scheme, self._as_cef = url.scheme, as_cef
        self._tls = _tls(ca_file) if url.scheme == "tls" else None
        self.name = f"syslog {url.scheme}://{self._place[0]}:{self._place[1]}"

    def send(self, events: list[Event]) -> None:
        messages = [syslog.message(event, self._as_cef) for event in events]
        if self._scheme == "udp":
            return self._send_datagrams(messages)
        connection = socket.create_connection(self._place, _TIMEOUT_SECONDS)
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_hostname=self._place[0])
        with connection:
            connection.sendall(b"".join(b"%d %b" % (len(each), each) for each in messages))
            # Syslog has no acknowledgement, but a receiver closes only after it has read all.
            if isinstance(connection, ssl.SSLSocket):
                with suppress(ssl.SSLEOFError):
                    connection.unwrap()
            else:
                connection.shutdown(socket.SHUT_WR)
                connection.recv(1)
            # One that hung up at once, like a proxy with nothing behind it, now refuses the data.
            time.sleep(_REFUSAL_SECONDS)
            if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
        return None

    def _send_datagrams(self, messages: list[bytes]) -> None:
        family, kind, _, _, place = socket.getaddrinfo(*self._place, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as connection, suppress(TimeoutError):
            connection.settimeout(_REFUSAL_SECONDS)
            connection.connect(place)
            for each in messages:
                connection.send(each)
            connection.recv(1)  # Raises if the host says that nobody listens.


class Webhook:
    """A URL to which each event is posted."""

    batch = 1

    def __init__(self, address: str, token_file: str | None, ca_file: str | None) -> None:
        self._url = url = _parsed(address, "https", "http")
        self._tls = _tls(ca_file) if url.scheme == "https" else None
        self._headers = {"Content-Type": "application/json", "User-Agent": "Loopwarden"}
        if token_file:
            token = read_text(Path(token_file), 1 << 20).strip()
            if not (token.isascii() and token.isprintable()):
                raise InputError(f"{token_file}: must hold the token alone, on one line")
            if not (self._tls or is_loopback(str(url.hostname))):
                raise InputError("a webhook's token is sent only over https, or on loopback")
            self._headers["Authorization"] = f"Bearer {token}"
        self.name = f"webhook {url.netloc} ({hashlib.sha256(address.encode()).hexdigest()[:6]})"

    def send(self, events: list[Event]) -> None:
        url = self._url
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=_TIMEOUT_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(url.netloc, timeout=_TIMEOUT_SECONDS)
        )
        target = url._replace(scheme="", netloc="", fragment="").geturl() or "/"
        try:
            with closing(connection):
                connection.request("POST", target, json.dumps(events[0]), self._headers)
                status = connection.getresponse().status
        except http.client.HTTPException as error:
            raise OSError("its answer is not HTTP") from error
        if not 200 <= status < 300:
            raise OSError(f"it answered with status {status}")


def open_outputs(settings: Outputs) -> list[Destination]:
    outputs: list[Destination] = []
    if settings.jsonl:
        outputs.append(JsonLines(Path(settings.jsonl)))
    if settings.syslog:
        outputs.append(Syslog(settings.syslog, settings.cef, settings.ca_file))
    elif settings.cef:
        raise InputError("CEF is sent over syslog: give --syslog too")
    if settings.webhook:
        outputs.append(Webhook(settings.webhook, settings.webhook_token_file, settings.ca_file))
    return outputs


def _parsed(address: str, *schemes: str) -> SplitResult:
    """The message does not repeat the address, which may hold a secret."""
    with suppress(ValueError):
        url = urlsplit(address.strip())
        is_plain = url.geturl().isascii() and " " not in url.geturl() and url.username is None
        if url.scheme in schemes and url.hostname and url.port != 0 and is_plain:
            return url
    forms = " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
    raise InputError(f"an output's address must be like {forms}, with no user name")


def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"{ca_file}: not a readable file of PEM certificates") from error
