"""Sends events to a syslog receiver."""

import os
import socket
import ssl
import time
from contextlib import suppress

from loopwarden.monitor.outputs import syslog_format
from loopwarden.monitor.outputs.contract import TIMEOUT_SECONDS, parse_address, tls_context
from loopwarden.monitor.outputs.events import Event
from loopwarden.site.file import Outputs

_REFUSAL_SECONDS = 0.2
_SYSLOG_PORTS = {"tcp": 514, "udp": 514, "tls": 6514}


class Syslog:
    """A syslog receiver, over TCP, TLS or UDP."""

    batch = 100

    def __init__(self, settings: Outputs) -> None:
        address = str(settings.syslog)
        url = parse_address(address if "://" in address else f"tcp://{address}", *_SYSLOG_PORTS)
        self._place = str(url.hostname), url.port or _SYSLOG_PORTS[url.scheme]
        self._scheme, self._as_cef = url.scheme, settings.cef
        self._tls = tls_context(settings) if url.scheme == "tls" else None
        self.name = f"syslog {url.scheme}://{self._place[0]}:{self._place[1]}"

    def send(self, events: list[Event]) -> None:
        messages = [syslog_format.message(event, self._as_cef) for event in events]
        if self._scheme == "udp":
            return self._send_datagrams(messages)
        connection = socket.create_connection(self._place, TIMEOUT_SECONDS)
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
