import gzip
import json
import random
import shutil
import subprocess
import time
from contextlib import closing, nullcontext
from itertools import product

import polars as pl
import pytest

import loopwarden
from loopwarden.base import snapshots
from loopwarden.model.file import load_model
from loopwarden.monitor.analysis import Analysis
from loopwarden.monitor.sources.captures import CaptureFollower
from loopwarden.monitor.store.database import Store
from loopwarden.monitor.store.retention import prune
from loopwarden.site.file import Outputs
from tests.decoy.clients import eventually
from tests.frames import PLC, STRANGER, Talk
from tests.historian.reading import during, saved, waterworks
from tests.monitor.running import detected, note, rogue_write, stored, watch_process, watching
from tests.pipeline.test_archives import pieces_of
from tests.scripted import routine
from tests.support import program, run

LONG_AGO = """
[[maintenance]]
start = {year}-01-01T00:00:00Z
end = {year}-01-02T00:00:00Z
tags = ["LIT101"]
"""


def survive_kills(model, capture, folder, kills):
    """Feeds a folder bit by bit, and kills the monitor at a random moment after each bit.

    The site file or the model changes before most starts, in ways that change no finding.
    """
    (header, pieces), draw = pieces_of(capture, 2 * kills), random.Random(7)
    (captures := folder / "captures").mkdir()
    state, site = folder / "state", folder / "changing.toml"
    model = shutil.copy(model, folder / "changing.model")
    words = model, "--follow", captures, "--state", state, "--jsonl", folder / "alerts"
    words += "--site", site
    for number, piece in enumerate(pieces):
        content = header + piece
        (captures / f"{number}.pcap").write_bytes(content[: draw.randrange(len(content))])
        if number % 6 == 1:
            site.write_text(LONG_AGO.format(year=1990 + number // 6))
        elif number % 6 == 5:
            loopwarden.disguise(model, folder / f"lookalike-{number}")
        if number % 2:
            with watch_process(*words):
                if number == 3:  # On a busy machine, all other kills may come before a checkpoint.
                    eventually(lambda: note(state, "position", {}).get("packets"), 60)
                time.sleep(draw.uniform(0, 2.5))
        (captures / f"{number}.pcap").write_bytes(content)
    progress = note(state, "position")["packets"]
    run("watch", *words, "--once")
    expected = detected(model, capture)
    assert stored(state) == expected
    assert note(state, "status")["revision"] > 2
    alerts = [json.loads(line) for line in (folder / "alerts").read_text().splitlines()]
    told = {each["loopwarden"].get("incident") for each in alerts if "loopwarden" in each}
    assert told >= {each["id"] for each in expected}
    return len(expected), len(progress)


def test_kills_lose_and_double_nothing(simulation, tmp_path):
    """`benchmarks.monitor` does the same with fifty."""
    incidents, files_begun = survive_kills(simulation[1], simulation[0].today, tmp_path, kills=8)
    assert incidents >= 10
    assert files_begun > 0


def test_a_file_that_grows_is_renamed_and_compressed_is_judged_once(site):
    whole = site.capture("today", routine(700, seed=1), rogue_write(100), rogue_write(699.5))
    content, current = whole.read_bytes(), site.captures / "current.pcap"
    with watching(site.model, site.state, follow=site.captures):
        current.write_bytes(content[: len(content) // 2 + 5])
        eventually(lambda: len(stored(site.state)) == 1)
        with current.open("ab") as file:
            file.write(content[len(content) // 2 + 5 :])
        current.rename(site.captures / "old.pcap")
        eventually(lambda: stored(site.state) == detected(site.model, whole))
    assert note(site.state, "status")["packets"] == loopwarden.decode(whole).reading.packets
    (site.captures / "old.pcap.gz").write_bytes(gzip.compress(content))
    loopwarden.watch(site.model, site.state, follow=site.captures, once=True)
    assert note(site.state, "status")["packets"] == 0
    assert stored(site.state) == detected(site.model, whole)
    assert [each["open"] for each in loopwarden.stored_incidents(site.state)] == [False, True]


def test_after_an_upgrade_it_goes_on_from_its_place(site, monkeypatch):
    site.capture("captures/1", routine(100, seed=1), rogue_write(50))
    loopwarden.watch(site.model, site.state, follow=site.captures, once=True)
    before = stored(site.state)
    monkeypatch.setattr(snapshots, "fingerprint", lambda: "another release")
    site.capture("captures/1", routine(200, seed=1), rogue_write(50), rogue_write(150, "10.0.0.7"))
    loopwarden.watch(site.model, site.state, follow=site.captures, once=True)
    old, new = stored(site.state)
    assert [old] == before
    assert "10.0.0.7" in new["devices"]


def test_exports_that_overlap_or_end_in_half_a_line(tmp_path):
    model, state, folder = tmp_path / "model", tmp_path / "state", tmp_path / "exports"
    loopwarden.learn(saved(waterworks(3000), tmp_path / "normal"), model)
    today = waterworks(900, seed=1).with_columns(pl.col("level") + 3 * during(500, 560))
    folder.mkdir()
    saved(today[:400], folder / "a.csv")
    loopwarden.watch(model, state, follow=folder, once=True)
    text = saved(today[300:], tmp_path / "rest").read_text()
    (folder / "b.csv").write_text(text[: text.index("\n", len(text) // 4) - 6])
    loopwarden.watch(model, state, follow=folder, once=True)
    assert stored(state) == []
    (folder / "b.csv").write_text(text)
    loopwarden.watch(model, state, follow=folder, once=True)
    assert stored(state) == detected(model, saved(today, tmp_path / "whole")) != []


def test_health_has_alerts_of_its_own(site):
    events = []
    site.capture("captures/1", routine(50), rogue_write(5000))
    (site.captures / "notes.txt").write_text("no capture")

    def failing():
        return {e["loopwarden"]["check"] for e in events if e["event"]["action"] == "health-failed"}

    with watching(site.model, site.state, follow=site.captures, overdue=2, listener=events.append):
        eventually(lambda: failing() >= {"arrivals", "files"}, 20)
        site.capture("captures/2", *(rogue_write(at) for at in (90_000, 90_001)))
        eventually(lambda: "clock" in failing())
        eventually(lambda: "health-restored" in {each["event"]["action"] for each in events})
    assert "heartbeat" in {each["event"]["action"] for each in events}


def test_a_folder_that_is_gone_is_told_at_once(site):
    events = []
    with watching(site.model, site.state, follow=site.captures, listener=events.append):
        site.captures.rmdir()
        eventually(lambda: any(str(site.captures) in each["message"] for each in events))
        site.captures.mkdir()
        site.capture("captures/1", routine(100, seed=1), rogue_write(50))
        eventually(lambda: stored(site.state))


@pytest.mark.parametrize("is_running", [True, False])
def test_two_taps_that_deliver_in_turn_raise_no_silence(plant, is_running):
    def traffic(seconds, seed):
        return [routine(seconds, seed, server=each).records for each in (PLC, "10.0.0.6")]

    def deliver(tap, start):
        records = [each for each in today[tap] if start <= each[0] < start + 200]
        plant.capture(f"captures/{tap}-{start}", records)

    plant.learn(*traffic(1200, 0))
    (captures := plant.folder / "captures").mkdir()
    state, today = plant.folder / "state", traffic(600, 1)
    today[1] += Talk(STRANGER, "10.0.0.6").at(450).open().write(3, 999).records
    with watching(plant.model, state, follow=captures) if is_running else nullcontext():
        for start, tap in product((0, 200, 400), (0, 1)):
            deliver(tap, start)
            if is_running:
                time.sleep(1.5)
            else:
                loopwarden.watch(plant.model, state, follow=captures, once=True)
    (incident,) = stored(state)
    assert {each["actor"] for each in incident["findings"]} == {STRANGER}


def test_a_changed_model_is_taken_up(site):
    def late(start):
        return [(time + start, frame) for time, frame in routine(20).records]

    with watching(site.model, site.state, follow=site.captures):
        site.capture("captures/1", routine(20), rogue_write(10))
        eventually(lambda: stored(site.state))
        loopwarden.learn(site.captures, site.model, update=site.model)
        eventually(lambda: note(site.state, "status", {}).get("revision") == 2)
        site.capture("captures/2", late(20), rogue_write(30), rogue_write(35, "10.0.0.7"))
        eventually(lambda: len(stored(site.state)) == 2)
    first, second = loopwarden.stored_incidents(site.state)
    assert (first["revision"], first["open"], second["revision"]) == (1, False, 2)
    assert "10.0.0.66" not in second["devices"]


def test_a_full_disk_loses_nothing_and_alerts_still_go_out(site, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = [program("mount"), "-t", "tmpfs", "-o", "size=8m", "small", disk]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small file system needs root")
    state, alerts = disk / "state", tmp_path / "alerts"
    whole = site.capture("whole", routine(1000, seed=1), rogue_write(50), rogue_write(900))
    try:
        with watching(site.model, state, follow=site.captures, outputs=Outputs(jsonl=str(alerts))):
            site.capture("captures/1", routine(500, seed=1), rogue_write(50))
            eventually(lambda: [each["open"] for each in loopwarden.stored_incidents(state)] == [0])
            before = stored(state)
            with closing(Store(state)) as store:
                store.run("PRAGMA wal_checkpoint(TRUNCATE)")
            with pytest.raises(OSError, match="No space"):
                (disk / "ballast").write_bytes(bytes(9 << 20))
            shutil.copy(whole, site.captures / "1")
            eventually(lambda: alerts.read_text().count("incident-raised") >= 2, 20)
            assert '"check": "disk"' in alerts.read_text()
            assert stored(state) == before
            (disk / "ballast").unlink()
            eventually(lambda: stored(state) == detected(site.model, whole), 20)
        alerts.unlink()
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(9 << 20))
        with watching(site.model, state, follow=site.captures, outputs=Outputs(jsonl=str(alerts))):
            eventually(lambda: alerts.exists() and "heartbeat" in alerts.read_text(), 20)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_what_waits_for_the_store_is_bounded(site):
    site.capture("captures/1", routine(60, seed=1), rogue_write(50))
    work = Analysis(load_model(site.model))
    for chunk in CaptureFollower(site.captures, {}, load_model(site.model).plant).poll():
        work.take(chunk)
    (case,) = work.cases.values()
    work.cases = dict.fromkeys(range(3000), case)
    work.shed()
    assert list(work.cases) == list(range(1000, 3000))
    assert [key for key, each in work.cases.items() if each.captures] == list(range(2900, 3000))


def test_retention_goes_by_when_a_thing_was_stored_and_by_size(site):
    site.capture("captures/1", routine(1000, seed=1), *map(rogue_write, (50, 450, 950)))
    loopwarden.watch(site.model, site.state, follow=site.captures, once=True, keep_days=1)
    with closing(Store(site.state)) as store:
        prune(store, store.note("age") - 86_400, 1 << 30)
        assert len(stored(site.state)) == 3  # Though their own times are years ago.
        store.run(
            "UPDATE incidents SET stored = -5 WHERE start = (SELECT min(start) FROM incidents)"
        )
        prune(store, 0, 1 << 30)
        assert len(stored(site.state)) == 2
        prune(store, 0, 1)
    assert [each["open"] for each in loopwarden.stored_incidents(site.state)] == [True]


def test_refusals(site):
    state = "--state", site.state
    for words, cause in [
        (("watch", site.model, *state), "--interface, or --follow"),
        (("watch", site.model, "--follow", site.folder, *state), "must lie outside"),
        (("watch", site.model, "--follow", site.captures, "--syslog", "ftp://x", *state), "tcp://"),
        (("incidents", *state), "no monitor has its state here"),
    ]:
        assert cause in run(*words, status=2).stderr
    with (
        watching(site.model, site.state, follow=site.captures),
        pytest.raises(loopwarden.InputError, match="another monitor"),
    ):
        loopwarden.watch(site.model, site.state, follow=site.captures)
