"""Real clients and the decoy's plant, on the loopback of a network namespace of their own."""

import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pytest
from pymodbus.client import ModbusTcpClient

import loopwarden
from tests.decoy.clients import eventually
from tests.monitor.running import detected, note, rogue_write, stored, watch_process, watching
from tests.scripted import ScriptedPlant, routine
from tests.support import program


def isolated(*command):
    """The words that run a command with a loopback that nothing else uses."""
    prefix = [program("unshare"), "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode:
        return None
    return [*prefix, *map(str, command)]


@contextmanager
def recording(path):
    words = [program("dumpcap"), "-q", "-i", "lo", "-w", path]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: path.exists() and path.stat().st_size)
        try:
            yield
            time.sleep(0.6)
        finally:
            process.terminate()


def poll(client, is_over):
    while not is_over():
        assert not client.read_holding_registers(0, count=4).isError()
        time.sleep(0.1)


def after(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def _words_and_times(incidents):
    parts = re.split(r"(\d{4}-[-\dT:.]+Z)", str([each | {"id": ""} for each in incidents]))
    return parts[::2], [datetime.fromisoformat(each).timestamp() for each in parts[1::2]]


def rogue_write_is_raised(folder):
    """Returns the seconds from the write until its incident is stored."""
    model, state = folder / "model", folder / "state"
    with loopwarden.run_decoy(folder / "spool"), ModbusTcpClient("127.0.0.1") as hmi:
        with recording(folder / "normal"):
            poll(hmi, after(4))
        loopwarden.learn(folder / "normal", model)
        with (
            recording(folder / "today"),
            watch_process(model, "--interface", "lo", "--state", state) as monitor,
        ):
            poll(hmi, after(1.5))
            with ModbusTcpClient("127.0.0.1", source_address=("127.0.0.66", 0)) as rogue:
                written, is_late = time.monotonic(), after(20)
                rogue.write_register(1, 7)
            poll(
                hmi,
                lambda: is_late() or any(each["severity"] == "critical" for each in stored(state)),
            )
            delay = time.monotonic() - written
            time.sleep(0.2)
            monitor.send_signal(signal.SIGTERM)
            assert monitor.wait() == 0
    ours, theirs = stored(state), detected(model, folder / "today")
    assert any("127.0.0.66" in each["devices"] for each in ours)
    # The kernel stamps a packet anew for each reader, a microsecond or so apart.
    (words, times), (their_words, their_times) = map(_words_and_times, (ours, theirs))
    assert words == their_words, (ours, theirs)
    assert times == pytest.approx(their_times, rel=0, abs=0.05)
    assert note(state, "status")["drops"] == 0
    return delay


def time_unseen_is_told(folder):
    def link(words):
        subprocess.run(["ip", *words.split()], check=True)

    def make_tap():
        for words in "link add tap type veth peer name far", "link set tap up", "link set far up":
            link(words)

    def was_told(words):
        return any(words in each["message"] for each in events)

    plant, state, events = ScriptedPlant(folder), folder / "state", []
    plant.learn(routine(100))
    make_tap()
    with watching(plant.model, state, interface="tap", listener=events.append):
        eventually(lambda: note(state, "status"))
    assert not was_told("was down")
    with watching(plant.model, state, interface="tap", listener=events.append):
        eventually(lambda: was_told("The monitor was down for"))
        link("link delete tap")
        eventually(lambda: was_told("tap is gone"))
        make_tap()
        eventually(lambda: was_told("tap was made anew"))
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as far:
            for _, frame in rogue_write(0).records:
                far.sendto(frame, ("far", 0))
        eventually(lambda: was_told("10.0.0.66"))


@pytest.mark.parametrize("scene", [rogue_write_is_raised, time_unseen_is_told])
def test_on_an_interface(tmp_path, scene):
    if not (words := isolated(sys.executable, "-m", __name__, scene.__name__, tmp_path)):
        pytest.skip("a network namespace needs root")
    result = subprocess.run(words, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
