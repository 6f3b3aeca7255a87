"""Monitors for tests, and what they store."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import loopwarden
from loopwarden.monitor.store.database import Store
from tests.decoy.clients import eventually
from tests.frames import STRANGER, Talk

HOSTILE = '=HYPERLINK("x")<script>alert(1)</script>\n\x1b[2J|a=b\\"]'
HOSTILE_SITE = """
[[device]]
address = "10.0.0.5"
name = "<b>PLC</b>"
[[device.tag]]
name = "=HYPERLINK(\\"x\\")<script>alert(1)</script>\\n\\u001b[2J|a=b\\\\\\"]"
reference = "40004"
"""


def rogue_write(at, client=STRANGER):
    return Talk(client=client, port=20_000 + int(at) % 40_000).at(at).open().write(3, 999)


@contextmanager
def watching(model, state, **options):
    """A monitor on a thread of this process."""
    stop, ready = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        options |= {"stop": stop, "on_ready": lambda source: ready.set()}
        monitor = pool.submit(loopwarden.watch, model, state, **options)
        try:
            eventually(lambda: ready.is_set() or monitor.done(), 300)
            yield
        finally:
            stop.set()
            monitor.result()


@contextmanager
def watch_process(*arguments):
    """The real command, once it is watching. It is killed at the end."""
    words = [sys.executable, "-m", "loopwarden", "watch", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            assert (line := process.stderr.readline()).startswith(b"Watching"), line
            yield process
        finally:
            process.kill()


def stored(state, **options):
    """As `detect` would give them."""
    own = "open", "revision", "acknowledged", "accepted"
    records = loopwarden.stored_incidents(state, **options)
    return [{key: value for key, value in each.items() if key not in own} for each in records]


def detected(model, inputs):
    return [incident.record() for incident in loopwarden.detect(model, inputs).incidents]


def note(state, name, default=None):
    with closing(Store(state)) as store:
        return store.note(name, default)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
