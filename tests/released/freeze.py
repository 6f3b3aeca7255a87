"""Makes the files that a release stores, and records what that release does with them.

    PYTHONPATH=RELEASE/src python -m tests.released.freeze tests/released/NAME

It uses only what the manual offers, so it runs on any release. The files are kept for good, and
`test_released.py` opens them with the present code.
"""

import json
import lzma
import re
import shutil
import socket
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

from pymodbus.client import ModbusTcpClient

import loopwarden
from tests.cip import REAL, CipTalk, instance, reply, request, writing
from tests.frames import START, STRANGER, Talk, save
from tests.scripted import cip_routine, inputs, routine, tank
from tests.support import run

SITE = """
time_zone = "Europe/Berlin"
[modbus]
ports = [502, 5020]
[[device]]
address = "10.0.0.5"
name = "PLC1"
tag = [
  { name = "LIT101", reference = "40001", scale = 0.1, units = "mm" },
  { name = "LIT101_SP", table = "holding", address = 3, units = "mm" },
]
[[allow]]
operation = "restart"
client = "10.0.0.2"
[[maintenance]]
name = "New sensor"
start = 2023-11-14T23:42:00
end = 2023-11-14T23:44:00
tags = ["LIT101"]
"""


def fiddling(talk, start, write):
    for step in range(60):
        write(talk.at(start + step / 3), 800 + step % 3 * 10)
    return talk.records


def modbus_day(seconds):
    """A rogue write, an odd value, a burst of writes, a frozen level, and the first two again."""
    rows = tank(seconds, seed=1)
    rows[1300:1420, 0] = rows[1300, 0]
    records = Talk().open().poll(rows).records
    for at in (50, 2450):
        records += Talk(STRANGER, port=20_000 + at).at(at).open().write(3, 999).records
    for at in (450, 2850):
        records += Talk(port=20_000 + at).at(at).open().write(3, 4000).records
    records += fiddling(Talk(port=41_000).at(850).open(), 850, lambda talk, x: talk.write(3, x))
    return [record for record in records if record[0] < seconds]


def enip_day():
    stop = request(0x07, instance(0x8E)), reply(0x07)
    rogue = CipTalk(STRANGER).at(50).open().ask(*writing("Setpoint", REAL, 5)).at(60).ask(*stop)
    burst = fiddling(CipTalk(port=41_000).at(400).open(), 400, write_setpoint)
    return cip_routine(800, 1).records + inputs(760, 1, 0.5) + rogue.records + burst


def write_setpoint(talk, value):
    talk.ask(*writing("Setpoint", REAL, value))


def export(path, rows):
    lines = ["time,LIT101,P101,Version,Mode"]
    for number, (level, pump, version, _) in enumerate(rows):
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + 60 * number))
        lines.append(f"{when},{level / 10:.1f},{'ON' if pump else 'OFF'},{version:.0f},Auto")
    path.write_text("\n".join(lines))
    return path


def visit_decoy(like, spool):
    point = next(
        each for each in json.loads(like.read_text())["points"] if each["role"] == "setting"
    )
    with (
        loopwarden.run_decoy(spool, like, modbus_port=0, enip_port=0) as decoy,
        ModbusTcpClient("127.0.0.1", port=decoy.modbus_port) as client,
    ):
        for step in range(30):
            client.write_register(point["address"], round(point["low"]) + step % 3)
            time.sleep(0.1)


def monitor(work, target, model):
    """A state with people's actions in it, and alerts that wait for a webhook that is down."""
    state, captures = target / "state", work / "captures"
    captures.mkdir()
    save(captures / "day.pcap", modbus_day(1900))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        webhook = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        words = "watch", model, "--follow", captures, "--spool", target / "spool", "--once"
        words += "--state", state, "--webhook", webhook
        run(*words)
        tokens = {
            role: run("token", "add", role, "--role", role, "--state", state).stdout.strip()
            for role in ("viewer", "operator", "engineer")
        }
        run("token", "revoke", "viewer", "--state", state)
        rogue, odd, burst, *_ = (each["id"] for each in loopwarden.stored_incidents(state))
        [lesson, *_] = loopwarden.lessons(max((state / "models").glob("*.model")))
        with loopwarden.run_console(state, port=0) as address:
            browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())

            def post(path, **form):
                with browser.open(address + path, urllib.parse.urlencode(form).encode()) as page:
                    return page.read().decode()

            page = post("/login", token=tokens["engineer"])
            secret = re.search(r'name="secret" value="(.*?)"', page)[1]
            post("/actions", secret=secret, kind="accept", target=rogue)
            post("/actions", secret=secret, kind="accept", target=odd)
            post("/actions", secret=secret, kind="acknowledge", target=burst)
            post("/actions", secret=secret, kind="comment", target=burst, text="Ça, c'était nous")
            post("/actions", secret=secret, kind="approve", target=lesson.id)
        run(*words)
    return {"tokens": tokens, "incidents": list(loopwarden.stored_incidents(state))}


def freeze(work, target):
    (site := work / "site.toml").write_text(SITE)
    modbus, enip, process = (target / f"{name}.model" for name in ("modbus", "enip", "export"))
    loopwarden.learn(save(work / "modbus.pcap", routine(3000).records), modbus, site)
    loopwarden.learn(
        save(work / "enip.pcap", cip_routine(1200).records, inputs(1200, 0, 0.5)), enip
    )
    loopwarden.learn(export(work / "normal.csv", tank(3000)), process)

    loopwarden.disguise(modbus, target / "lookalike.json")
    loopwarden.disguise(enip, work / "lookalike.json")
    visit_decoy(target / "lookalike.json", target / "spool")
    shutil.copy(modbus, untaught := target / "untaught.model")
    loopwarden.teach(modbus, target / "spool")
    hostile = fiddling(CipTalk(STRANGER).open(), 0, write_setpoint)
    loopwarden.teach(enip, save(work / "hostile.pcap", hostile))

    rows = tank(1000, seed=1)
    rows[500:620, 0] = rows[500, 0]
    days = {
        modbus: save(work / "modbus.pcap", modbus_day(3000)),
        enip: save(work / "enip.pcap", enip_day()),
        process: export(work / "export.csv", rows),
    }
    expected = {
        "monitor": monitor(work, target, untaught),
        "visits": [visit.record() for visit in loopwarden.visits(target / "spool")],
    }
    for model, day in days.items():
        (target / f"{day.name}.xz").write_bytes(lzma.compress(day.read_bytes()))
        expected[model.stem] = {
            "incidents": [each.record() for each in loopwarden.detect(model, day).incidents],
            "lessons": [each.record() for each in loopwarden.lessons(model)],
            "loops": [each.record() for each in loopwarden.loops(model)],
        }
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for path in [*target.rglob("*.lock"), target / "state/.reserve"]:
        path.unlink()


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    with TemporaryDirectory() as scratch:
        freeze(Path(scratch), folder)
