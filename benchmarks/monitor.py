"""The live monitor: its rate on an interface, its memory over time, and the console's speed.

    python -m benchmarks.monitor [interface] [flows] [month] [console] [kills] [lasting] [append]

It needs root, for a network namespace in which loopback carries nothing else.
"""

import ctypes
import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

import loopwarden
from benchmarks.repeat import repeat
from benchmarks.timing import SHARED
from loopwarden.capture.containers import FrameFinder
from loopwarden.monitor.store import tokens
from loopwarden.monitor.store.database import Store
from tests.decoy.clients import eventually
from tests.frames import Talk, ethernet, ip, pcap, save, tcp
from tests.historian.reading import START, saved, waterworks
from tests.monitor.running import note, rogue_write, watch_process
from tests.monitor.test_folders import append as append_rows
from tests.monitor.test_following import survive_kills
from tests.monitor.test_interface import isolated, rogue_write_is_raised
from tests.scripted import ScriptedPlant, tank

REAL = SHARED / "data/captures/modbus/iti_ModbusTCP.pcap"
PACKETS, RATE, BURST = 5_000_000, 250_000, 256
DAYS, FLOWS, INCIDENTS = 30, 1_000_000, 100_000


def megabytes(process, measure="VmHWM"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"{measure}:")[1].split()[0]) / 1024


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def send(capture, rate):
    """Plays a capture onto this namespace's loopback with sendmmsg. Returns packets and seconds."""
    data = np.fromfile(capture, np.uint8)
    frames = FrameFinder().find(data)[0]
    vectors = np.column_stack([data.ctypes.data + frames["start"], frames["captured"]])
    headers = np.zeros((len(frames), 8), np.int64)  # struct mmsghdr
    headers[:, 2], headers[:, 3] = vectors.ctypes.data + 16 * np.arange(len(frames)), 1
    sendmmsg, sent = ctypes.CDLL(None).sendmmsg, 0
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as link:
        link.bind(("lo", 0))
        started = time.perf_counter()
        while sent < len(frames):
            time.sleep(max(started + sent / rate - time.perf_counter(), 0))
            burst = headers[sent : sent + BURST]
            sent += max(
                sendmmsg(link.fileno(), ctypes.c_void_p(burst.ctypes.data), len(burst), 0), 0
            )
    return sent, time.perf_counter() - started


def under_load(folder, title, capture, rate):
    state = folder / f"state-{title}"
    with watch_process(folder / "real.model", "--interface", "lo", "--state", state) as monitor:
        before = cpu_seconds(monitor)
        sent, seconds = send(capture, rate)
        eventually(lambda: sum(map(note(state, "status").get, ("packets", "drops"))) >= sent, 60)
        print(
            f"{title}: {sent:,} packets at {sent / seconds:,.0f} a second, "
            f"{note(state, 'status')['drops']:,} dropped, "
            f"{cpu_seconds(monitor) - before:.1f} CPU s, {megabytes(monitor):.0f} MB at the peak"
        )


def interface(folder):
    print(f"A rogue write is stored after {rogue_write_is_raised(folder):.2f} s")
    loopwarden.learn(REAL, folder / "real.model")
    repeat(REAL, folder / "long", PACKETS, server_port=502)
    under_load(folder, "Paced", folder / "long", RATE)
    under_load(folder, "Flat out", folder / "long", np.inf)


def flows(folder):
    """Each from another address, to one of the plant's controllers, with a request."""
    device = loopwarden.learn(REAL, folder / "real.model").model.plant.devices[0]
    request = bytes.fromhex("000100000006010300000001")
    frames = (
        ethernet(ip(0x0A000000 + flow, device, 6, tcp(1024 + flow % 60_000, 502, payload=request)))
        for flow in range(FLOWS)
    )
    (folder / "flows").write_bytes(pcap((0, frame) for frame in frames))
    under_load(folder, "A million flows", folder / "flows", RATE / 5)


def month(folder):
    """The same simulated day of attacks, moved on by a day each time."""
    run = loopwarden.simulate(folder, seed=1, hours=24)
    loopwarden.learn(run.normal, folder / "plant.model", run.site)
    data = np.fromfile(run.today, np.uint8)
    frames = FrameFinder().find(data)[0]
    (captures := folder / "captures").mkdir()
    state, sizes = folder / "state", []
    with watch_process(folder / "plant.model", "--follow", captures, "--state", state) as monitor:
        for day in range(DAYS):
            seconds = (frames["time"] // 10**9 + 86_400 * day).astype("<u4")
            data[frames["start"][:, None] - 16 + np.arange(4)] = seconds.view("u1").reshape(-1, 4)
            data.tofile(captures / f"{day}.pcap")
            wanted = (day + 1) * len(frames)
            eventually(lambda n=wanted: note(state, "status", {}).get("packets") == n, 300)
            (captures / f"{day}.pcap").unlink()
            sizes.append(megabytes(monitor, "VmRSS"))
    shown = ", ".join(f"day {day}: {sizes[day - 1]:.0f} MB" for day in (1, 5, 10, 20, DAYS))
    count = sum(1 for _ in loopwarden.stored_incidents(state))
    print(f"{shown}; {count} incidents in {(state / 'state.db').stat().st_size >> 20} MB")


def console(folder):
    run, state = loopwarden.simulate(folder, seed=1), folder / "state"
    loopwarden.learn(run.normal, folder / "plant.model", run.site)
    (folder / "captures").mkdir()
    run.today.rename(folder / "captures/today")
    loopwarden.watch(folder / "plant.model", state, follow=folder / "captures", once=True)
    with closing(Store(state)) as store:
        token, key = tokens.issue(store, "bench", "viewer"), store.value("SELECT id FROM incidents")
        copies = INCIDENTS // store.value("SELECT count(*) FROM incidents")
        numbers = f"WITH RECURSIVE c(n) AS (SELECT 1 UNION SELECT n + 1 FROM c WHERE n < {copies})"
        store.run(
            f"""{numbers} INSERT INTO incidents SELECT id || n, start - n * 3e12, end - n * 3e12,
            severity, 'closed', excuse, NULL, NULL, revision, stored, summary, detectors, names
            FROM incidents, c"""
        )
        store.run(f"{numbers} INSERT INTO details SELECT id || n, record, rules FROM details, c")
        print(f"With {store.value('SELECT count(*) FROM incidents'):,} incidents:")
    paths = "/", "/incidents", "/incidents?page=1900", "/incidents?q=lit301&severity=high"
    paths += "/incidents?q=nothing", "/incidents?state=new&detector=physics", f"/incidents/{key}"
    with loopwarden.run_console(state, port=0) as address:
        for path in (*paths, "/devices", "/tags", "/decoy", "/audit", "/metrics"):
            times = []
            for _ in range(5):
                started = time.perf_counter()
                with closing(http.client.HTTPConnection(address.removeprefix("http://"))) as client:
                    client.request("GET", path, headers={"Authorization": f"Bearer {token}"})
                    assert client.getresponse().read().count(b"\n") > 20
                times.append(time.perf_counter() - started)
            print(f"  {path}: median {np.median(times):.3f} s, slowest {max(times):.3f} s")


def kills(folder):
    run = loopwarden.simulate(folder, seed=2)
    loopwarden.learn(run.normal, folder / "plant.model", run.site)
    count, _ = survive_kills(folder / "plant.model", run.today, folder, kills=50)
    print(f"After 50 kills the store holds the {count} incidents of detect, and all were sent")


def lasting(folder):
    """A host that writes every two minutes keeps one incident open for a month."""
    (plant := ScriptedPlant(folder)).learn(Talk().open().poll(tank(3000), period=10))
    (captures := folder / "captures").mkdir()
    day = Talk().open().poll(tank(8640, seed=1), period=10).records
    day += [record for at in range(5, 86_400, 120) for record in rogue_write(at).records]
    for number in range(DAYS):
        path = save(captures / str(number), [(at + 86_400 * number, frame) for at, frame in day])
        started = time.process_time()
        loopwarden.watch(plant.model, folder / "state", follow=captures, once=True)
        seconds = time.process_time() - started
        path.unlink()
        with closing(Store(folder / "state")) as store:
            store.run("PRAGMA wal_checkpoint(TRUNCATE)")
            rewritten = store.value("SELECT sum(length(record) + length(rules)) FROM details")
            rewritten += len(store.note("checkpoint"))
        if number + 1 in (2, 3, 7, DAYS - 1, DAYS):
            print(
                f"Day {number + 1}: {seconds:.2f} CPU s, {rewritten >> 10} kB in each commit, "
                f"{(folder / 'state/state.db').stat().st_size >> 10} kB stored"
            )
    print(f"Incidents: {sum(1 for _ in loopwarden.stored_incidents(folder / 'state'))}")


def append(folder):
    """Twenty rows, each appended to a followed export and then judged by a run of its own."""
    loopwarden.learn(saved(waterworks(3000), folder / "normal"), folder / "model")
    for rows in 70_000, 7_000_000:
        today = pl.concat([waterworks(35_000, seed=1)] * (rows // 35_000 + 1))[: rows + 20]
        today = today.with_columns(time=START + pl.duration(minutes=pl.int_range(pl.len())))
        path, state, seconds = folder / f"{rows}/export", folder / f"state-{rows}", []
        for part in today[:rows], *today[rows:].iter_slices(1):
            append_rows(path, part)
            started = time.process_time()
            loopwarden.watch(folder / "model", state, follow=path.parent, once=True)
            seconds.append(time.process_time() - started)
        print(f"At {path.stat().st_size / 1e6:.0f} MB: median {np.median(seconds[1:]):.3f} CPU s")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (interface, flows, month, console, kills, lasting, append)
    }
    if "ISOLATED" not in os.environ:
        words = isolated(sys.executable, "-m", "benchmarks.monitor", *sys.argv[1:])
        sys.exit(subprocess.call(words, env=os.environ | {"ISOLATED": "1"}) if words else __doc__)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
