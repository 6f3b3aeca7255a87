"""Serves the console."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName
from loopwarden.console.app import create_app
from loopwarden.monitor.store.database import Store

_MOST_CONNECTIONS = 200


@contextmanager
def run_console(
    state: PathName,
    *,
    listen: str = "127.0.0.1",
    port: int = 8450,
    host_names: Sequence[str] = (),
    certificate: PathName | None = None,
    key: PathName | None = None,
) -> Iterator[str]:
    """Serve until the `with` block ends, and give the address. For port 0, a free one is chosen."""
    Store(state).close()
    try:
        address = ip_address("127.0.0.1" if listen == "localhost" else listen)
    except ValueError as error:
        raise InputError(f"--listen needs an IP address, not {listen!r}") from error
    if not (address.is_loopback or certificate):
        raise InputError(f"{listen} is not loopback, so it needs TLS: give --certificate and --key")
    if address.is_unspecified and not host_names:
        raise InputError(f"with --listen {listen}, give the name that people use with --host-name")
    hosts = {"localhost", "127.0.0.1", "::1", str(address), *map(str.lower, host_names)}
    config = uvicorn.Config(
        create_app(Path(state), hosts),
        ssl_certfile=certificate,
        ssl_keyfile=key,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=3,
    )
    try:
        config.load()
    except OSError as error:
        raise InputError(f"{certificate}: not a PEM certificate with its key") from error
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address), port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {listen} port {port}; choose another with --port"
        ) from error
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="console", daemon=True)
    host = host_names[0] if host_names else f"[{address}]" if address.version == 6 else address
    with listener:
        url = f"{'https' if certificate else 'http'}://{host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
