"""What changes or breaks while no monitor runs."""

import json
import os
import shutil
import time
from types import SimpleNamespace

import pytest

import loopwarden
from loopwarden.monitor.health import Health
from loopwarden.monitor.store import actions, listings
from loopwarden.monitor.store.database import Store
from tests.frames import PLC, STRANGER, Talk, ethernet, ip, pcap
from tests.monitor.running import note, rogue_write, stored
from tests.scripted import routine
from tests.support import run

MAINTENANCE = """
[[maintenance]]
start = 2020-01-01T00:00:00Z
end = 2020-01-02T00:00:00Z
devices = ["10.0.0.5"]
"""


def once(site, /, **options):
    events = []
    options |= {"once": True, "listener": events.append}
    loopwarden.watch(site.model, site.state, follow=site.captures, **options)
    return [event["event"]["action"] for event in events if "incident" in event["event"]["action"]]


def act(site, kind, target):
    with Store(site.state) as store:
        actions.submit(store, "engineer", kind, target)


def fiddling(start):
    talk = Talk(port=41_000 + start).at(start).open()
    for step in range(60):
        talk.at(start + step / 3).write(3, 800 + step % 3 * 10)
    return talk


def test_an_acceptance_holds_for_what_waited_and_outlasts_a_damaged_revision(site):
    site.capture("captures/1", routine(400, seed=1), rogue_write(50))
    once(site)
    act(site, "accept", stored(site.state)[0]["id"])
    site.capture("captures/1", routine(800, seed=1), *map(rogue_write, (50, 450)))
    assert once(site) == []
    (site.state / "models" / "2.model").write_bytes(b"PK")
    site.capture("captures/1", routine(900, seed=1), *map(rogue_write, (50, 450, 850)))
    assert once(site) == []
    assert len(stored(site.state, excused=True)) == 2


def test_lessons_come_first_and_outlast_their_files_and_a_new_site_file(site):
    (spool := site.folder / "spool").mkdir()
    (spool / "visit.pcap").write_bytes(pcap(fiddling(0).records))
    site.capture("captures/1", routine(100, seed=1), fiddling(20))
    once(site, spool=spool)
    assert "incremental" in stored(site.state)[0]["detectors"]
    lessons = note(site.state, "lessons")
    (spool / "visit.pcap").unlink()
    (site.folder / "later.toml").write_text(MAINTENANCE)
    once(site, spool=spool, site=site.folder / "later.toml")
    assert note(site.state, "status")["revision"] == 2
    assert note(site.state, "lessons") == lessons != []


def test_a_new_model_lists_no_visit_twice(site):
    (spool := site.folder / "spool").mkdir()
    records = fiddling(0).records
    for name, part in ("a", records[:50]), ("b", records[50:]):
        (spool / name).write_bytes(pcap(part))
        once(site, spool=spool)
    site.learn(routine(1200, seed=2))
    once(site, spool=spool)
    with Store(site.state) as store:
        visits = [json.loads(row["record"]) for row in store.run("SELECT * FROM visits")]
    assert sum(visit["packets"] for visit in visits) == len(records)
    assert note(site.state, "lessons")


def test_an_incident_of_the_last_window_keeps_its_packets(site):
    site.capture("captures/1", routine(50, seed=1), rogue_write(49.5))
    assert once(site) == ["incident-raised"]
    with Store(site.state) as store:
        packets = listings.packets(store, stored(site.state)[0]["id"])
        site.capture("captures/1", routine(100, seed=1), rogue_write(49.5))
        assert once(site) == []
        assert listings.packets(store, stored(site.state)[0]["id"]) == packets != b""


def test_an_incident_that_is_still_open_has_its_packets(site):
    site.capture("captures/1", routine(100, seed=1), rogue_write(50))
    once(site)
    with Store(site.state) as store:
        assert listings.packets(store, stored(site.state)[0]["id"])


def test_each_finding_has_its_packets(site):
    pings = [(at, ethernet(ip(STRANGER, PLC, 1, b"\x08" + bytes(7)))) for at in range(20, 900, 50)]
    write = rogue_write(800)
    site.capture("captures/1", routine(900, seed=1), pings, write)
    once(site)
    (incident,) = stored(site.state)
    with Store(site.state) as store:
        packets = listings.packets(store, incident["id"])
    assert all(frame in packets for _, frame in [pings[0], *write.records])


@pytest.mark.parametrize("change", ["disguise", "training"])
def test_lessons_and_device_history_outlast_a_changed_model(site, change):
    (spool := site.folder / "spool").mkdir()
    (spool / "visit.pcap").write_bytes(pcap(fiddling(0).records))
    site.capture("captures/1", routine(100, seed=1), rogue_write(50))
    once(site, spool=spool)
    for lesson in note(site.state, "lessons"):
        act(site, "approve", lesson["id"])
    once(site, spool=spool)
    lessons = note(site.state, "lessons")
    (spool / "visit.pcap").unlink()
    if change == "disguise":
        loopwarden.disguise(site.model, site.folder / "lookalike")
    else:
        site.learn(routine(1200, seed=2))
    site.capture("captures/1", routine(900, seed=1), rogue_write(50), fiddling(700))
    once(site, spool=spool)
    assert note(site.state, "lessons") == lessons != []
    assert "incremental" in stored(site.state)[-1]["detectors"]
    assert STRANGER in str(note(site.state, "talks"))


def test_a_rise_in_the_last_window_is_told_once(site):
    def odd_write(at):
        return Talk(port=30_000 + int(at)).at(at).open().write(3, 5000)

    talks = odd_write(20), odd_write(250), rogue_write(399.5)
    site.capture("captures/1", routine(400, seed=1), *talks)
    assert "incident-raised" in once(site)
    act(site, "acknowledge", stored(site.state)[0]["id"])
    assert once(site) == []
    assert next(loopwarden.stored_incidents(site.state))["acknowledged"] == "engineer"


def test_a_restart_forgets_neither_the_usual_pause_nor_a_silence(monkeypatch):
    folder, now = SimpleNamespace(is_live=False), time.monotonic()
    hourly = Health(None, {"pauses": [3600] * 3})
    silent = Health(None, {"checks": {"arrivals": "Nothing has come."}})
    silent.check_arrivals(folder, 1)
    monkeypatch.setattr(time, "monotonic", lambda: now + 3500)
    hourly.check_arrivals(folder, 1)
    assert hourly.news == silent.news == []
    assert (list(hourly.troubles), list(silent.troubles)) == ([], ["arrivals"])


def test_a_damaged_checkpoint_costs_nothing_stored_and_a_damaged_store_is_named(site):
    site.capture("captures/1", routine(100, seed=1), rogue_write(50))
    once(site)
    with Store(site.state) as store:
        store.set_note("checkpoint", store.note("checkpoint")[:-500])
    site.capture("captures/1", routine(200, seed=1), rogue_write(50), rogue_write(150, "10.0.0.7"))
    assert sorted(once(site)) == ["incident-closed", "incident-raised"]
    with (site.state / "state.db").open("r+b") as file:
        file.seek(3 * 4096)
        file.write(b"\xff" * 200_000)
    state = "--state", site.state
    for words in (
        ("incidents",),
        ("watch", site.model, "--follow", site.captures),
    ):
        assert "state.db: it is damaged" in run(*words, *state, status=2).stderr
    (site.state / "state.db").unlink()
    shutil.copy(site.model, site.captures / "stray")
    words = "watch", site.model, "--follow", site.captures, "--once", *state
    os.utime(site.captures / "stray", (0, 0))
    assert "stray: not a pcap" in run(*words, status=3).stderr
    assert stored(site.state)
