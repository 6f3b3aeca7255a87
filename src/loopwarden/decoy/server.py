"""The running decoy: its listeners, its process and its spool, in one thread of their own."""

import asyncio
import errno
import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from time import monotonic

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName
from loopwarden.base.text import counted
from loopwarden.capture.mark import Mark
from loopwarden.core.lookalike import LookAlike, read_lookalike
from loopwarden.decoy import enip
from loopwarden.decoy.controller import Controller, identity_of
from loopwarden.decoy.limits import Limits
from loopwarden.decoy.memory import Memory, Process
from loopwarden.decoy.mimic import Mimic
from loopwarden.decoy.modbus import ModbusSession
from loopwarden.decoy.packets import Endpoint
from loopwarden.decoy.spool import Spool
from loopwarden.decoy.visitors import Connection, Datagrams, Visitors
from loopwarden.protocols.enip.codes import ENIP_PORT
from loopwarden.protocols.modbus.codes import MODBUS_PORT
from loopwarden.simulator import points
from loopwarden.simulator.process import LivePlant

_TENDING_SECONDS = 0.1
_BACKLOG, _ACCEPTED_AT_ONCE = 1024, 32
_WARM_UP_SECONDS = 600, 3000  # So that no two decoys start in the same state.


@dataclass(frozen=True)
class Decoy:
    """A running decoy: where it listens, what it shows and who is there."""

    addresses: tuple[str, ...]
    modbus_port: int
    enip_port: int
    lookalike: LookAlike
    controllers: list[Controller]  # One for each address.
    visitors: Visitors
    thread: threading.Thread


@contextmanager
def run_decoy(
    spool: PathName,
    like: PathName | None = None,
    *,
    listen: Sequence[str] = ("127.0.0.1",),
    modbus_port: int = MODBUS_PORT,
    enip_port: int = ENIP_PORT,
    limits: Limits = Limits(),  # noqa: B008
) -> Iterator[Decoy]:
    """Run the honeypot until the `with` block ends. For port 0, a free one is chosen.

    `like` is a file from `disguise`. Without one, the decoy shows the built-in plant.
    """
    lookalike = read_lookalike(Path(like)) if like else points.lookalike()
    addresses = _checked(listen, lookalike.devices)
    with ExitStack() as stack:
        modbus = _bind(addresses, modbus_port, socket.SOCK_STREAM, stack)
        explicit = _bind(addresses, enip_port, socket.SOCK_STREAM, stack)
        modbus_port, enip_port = modbus[0].getsockname()[1], explicit[0].getsockname()[1]
        datagrams = _bind(addresses, enip_port, socket.SOCK_DGRAM, stack)

        files = stack.enter_context(closing(Spool(Path(spool), limits.spool_bytes)))
        ports = ("modbus", modbus_port), ("enip", enip_port)
        files.mark(Mark(ports, lookalike.id, addresses).comment())
        memory, visitors = _start_process(lookalike, bool(like)), Visitors(files, limits)
        controllers = [
            Controller(memory, identity_of(files.installation(), at), at, len(addresses))
            for at in range(len(addresses))
        ]
        stopping = threading.Event()
        listeners = list(zip(controllers, modbus, explicit, datagrams, strict=True))
        serving = _serve(listeners, memory, visitors, stopping)
        thread = threading.Thread(target=asyncio.run, args=[serving], name="decoy", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopping.set)
        yield Decoy(addresses, modbus_port, enip_port, lookalike, controllers, visitors, thread)


def _checked(listen: Sequence[str], devices: int) -> tuple[str, ...]:
    try:
        addresses = tuple(dict.fromkeys(str(ip_address(each.strip())) for each in listen))
    except ValueError as error:
        raise InputError(f"cannot listen there: {error}") from error
    if not 1 <= len(addresses) <= devices:
        raise InputError(
            f"the decoy has {counted(devices, 'device')}, so it listens on one address at least "
            f"and {devices} at most, not {len(addresses)}"
        )
    return addresses


def _bind(addresses: Sequence[str], port: int, kind: int, stack: ExitStack) -> list[socket.socket]:
    sockets = []
    for address in addresses:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        try:
            if kind == socket.SOCK_STREAM:
                bound = socket.create_server((address, port), family=family, backlog=_BACKLOG)
                stack.enter_context(bound)
            else:
                bound = stack.enter_context(socket.socket(family, kind))
                if family == socket.AF_INET6:
                    bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
                bound.bind((address, port))
        except OSError as error:
            advice = "; choose a port from 1024 up, or grant CAP_NET_BIND_SERVICE"
            raise InputError(
                f"cannot listen on {address}, port {port}: {os.strerror(error.errno or 0)}"
                + advice * (error.errno == errno.EACCES)
            ) from error
        sockets.append(bound)
        port = bound.getsockname()[1]
    return sockets


def _start_process(lookalike: LookAlike, is_disguise: bool) -> Memory:
    random = np.random.default_rng()
    process: Process = Mimic(lookalike, random) if is_disguise else LivePlant(random)
    free = np.zeros(len(lookalike.points), bool), np.zeros(len(lookalike.points))
    for _ in range(0 if is_disguise else random.integers(*_WARM_UP_SECONDS)):
        process.step(*free)
    return Memory(lookalike, process)


async def _serve(
    listeners: Sequence[tuple[Controller, socket.socket, socket.socket, socket.socket]],
    memory: Memory,
    visitors: Visitors,
    stopping: threading.Event,
) -> None:
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        stack.callback(visitors.drop_all)
        for controller, modbus, explicit, datagrams in listeners:
            for listener, connect in (
                (modbus, partial(Connection, visitors, partial(_greet_modbus, controller))),
                (explicit, partial(Connection, visitors, partial(enip.EnipSession, controller))),
            ):
                server = await loop.create_server(connect, sock=listener, backlog=_ACCEPTED_AT_ONCE)
                listener.listen(_BACKLOG)  # asyncio has one number for both.
                stack.callback(server.close)
            receive = partial(Datagrams, visitors, partial(enip.answer_datagram, controller))
            transport, _ = await loop.create_datagram_endpoint(receive, sock=datagrams)
            stack.callback(transport.abort)

        next_second = monotonic() + 1
        while not stopping.is_set():
            await asyncio.sleep(_TENDING_SECONDS)
            now = monotonic()
            visitors.spool.tend(now)
            if now >= next_second:
                next_second = max(next_second + 1, now)
                memory.tick()
                visitors.drop_overdue(now)


def _greet_modbus(controller: Controller, own: Endpoint) -> ModbusSession:
    return ModbusSession(controller)
