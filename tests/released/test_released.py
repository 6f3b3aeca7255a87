"""What users stored with a release opens whole. `freeze.py` made the files and what is expected."""

import html
import json
import lzma
import shutil
import sqlite3
import urllib.error
import urllib.request
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import loopwarden
from loopwarden.core.incidents import Severity
from loopwarden.core.plant import Kind
from loopwarden.core.tables import Access, Fault
from loopwarden.detectors import DETECTORS
from loopwarden.detectors.physics.signals import Lag
from loopwarden.model.file import load_model, save_model
from loopwarden.model.members import digest_of, dump_array, load_array
from loopwarden.monitor.store import migrations
from loopwarden.protocols import registry
from loopwarden.protocols.enip.paths import Token
from tests.decoy.clients import modbus_client
from tests.support import run

FROZEN = Path(__file__).parent / "df90ac1"
EXPECTED = json.loads((FROZEN / "expected.json").read_text())
DAYS = {"modbus": "modbus.pcap", "enip": "enip.pcap", "export": "export.csv"}


@pytest.fixture
def files(tmp_path):
    folder = shutil.copytree(FROZEN, tmp_path / "frozen")
    for name in DAYS.values():
        (folder / name).write_bytes(lzma.decompress((folder / f"{name}.xz").read_bytes()))
    return folder


def findings(records):
    """How findings are divided, gathered and worded may improve. What is found may not change."""
    return {
        (each["start"], each["detector"], each["kind"], *sorted(each["tags"]), *each["devices"])
        for own in records
        for each in own["findings"]
    }


def found(model, day):
    return findings(each.record() for each in loopwarden.detect(model, day).incidents)


def assert_same(now, then):
    """There may be more findings of the same detectors, as when one is told for each side."""
    assert now >= then
    assert {each[1] for each in now} == {each[1] for each in then}
    assert len(now) < 1.5 * len(then)


def rewrite(path, change):
    """Change the members of a model of the present version, and mend its digest."""
    save_model(load_model(path), path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest, members = json.loads(members.pop("manifest.json")), change(members)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest | {"sha256": digest_of(members)}))
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("name", DAYS)
def test_a_model_finds_what_it_found_and_is_not_rewritten(files, name):
    model, expected = files / f"{name}.model", EXPECTED[name]
    assert_same(found(model, files / DAYS[name]), findings(expected["incidents"]))
    assert [each.record() for each in loopwarden.lessons(model)] == expected["lessons"]
    assert [each.record() for each in loopwarden.loops(model)] == expected["loops"]
    assert model.read_bytes() == (FROZEN / model.name).read_bytes()
    loopwarden.learn(files / DAYS[name], model, update=model)
    assert len(loopwarden.lessons(model)) == len(expected["lessons"])


def test_the_site_file_lives_on_in_the_model():
    plant = load_model(FROZEN / "modbus.model").plant.description
    assert (plant.ports["modbus"], plant.conventions.time_zone) == ((502, 5020), "Europe/Berlin")
    assert [(each.operation, each.server) for each in plant.allowances] == [("restart", None)]
    assert [(each.name, each.tags) for each in plant.maintenance] == [("New sensor", ("LIT101",))]


def test_the_spool_teaches_through_the_disguise_and_the_lookalike_serves(files):
    assert [each.record() for each in loopwarden.visits(files / "spool")] == EXPECTED["visits"]
    taught = loopwarden.teach(files / "untaught.model", files / "spool")
    assert [each.record() for each in taught.lessons] == EXPECTED["modbus"]["lessons"]
    like = files / "lookalike.json"
    with (
        loopwarden.run_decoy(files / "spool", like, modbus_port=0, enip_port=0) as decoy,
        modbus_client(decoy.modbus_port) as client,
    ):
        assert not client.read_holding_registers(0).isError()
    assert len(list((files / "spool").glob("*.pcapng"))) == 2


def test_a_state_is_copied_then_migrated_and_the_console_shows_it(files):
    state, expected = files / "state", EXPECTED["monitor"]
    for stored, before in zip(
        loopwarden.stored_incidents(state), expected["incidents"], strict=True
    ):
        assert stored.items() >= before.items()
    copy, original = (
        sqlite3.connect(path)
        for path in (state / "state.v1.db", shutil.copy(FROZEN / "state/state.db", files))
    )
    with closing(copy), closing(original):
        assert list(copy.iterdump()) == list(original.iterdump())
    assert (state / "state.v1.db").stat().st_mode & 0o077 == 0

    with loopwarden.run_console(state, port=0) as address:

        def page(path, role="operator"):
            headers = {"Authorization": f"Bearer {expected['tokens'][role]}"}
            with urllib.request.urlopen(
                urllib.request.Request(address + path, None, headers)
            ) as reply:
                return html.unescape(reply.read().decode(errors="replace"))

        *_, burst, frozen = (f"/incidents/{each['id']}" for each in expected["incidents"])
        assert "Ça, c'était nous" in page(burst)
        assert '<path class="seen" d="M' in page(frozen)
        assert "Incident" in page(f"{frozen}/packets")
        assert "LIT101_SP" in page("/tags")
        assert "30 writes over Modbus" in page("/decoy")
        assert all(page(path) for path in ("/", "/incidents", "/devices", "/audit", "/metrics"))
        with pytest.raises(urllib.error.HTTPError, match="401"):
            page("/", "viewer")


def test_a_monitor_goes_on_with_its_acceptances_lessons_and_queue(files):
    state, captures, alerts = files / "state", files / "captures", files / "alerts.jsonl"
    with closing(sqlite3.connect(state / "state.db")) as db:
        queued = [json.loads(event) for (event,) in db.execute("SELECT event FROM outbox")]
    captures.mkdir()
    (files / "modbus.pcap").rename(captures / "day.pcap")
    words = "--follow", captures, "--spool", files / "spool", "--state", state, "--jsonl", alerts
    run("watch", files / "untaught.model", *words, "--once")

    assert list(map(json.loads, alerts.read_text().splitlines()))[: len(queued)] == queued != []
    ids = [each["id"] for each in loopwarden.stored_incidents(state)]
    assert ids == [each["id"] for each in EXPECTED["monitor"]["incidents"]]
    excused = findings(loopwarden.stored_incidents(state, excused=True))
    assert excused == findings(EXPECTED["modbus"]["incidents"][-2:])
    latest = max((state / "models").glob("*.model"))
    assert [each.status for each in loopwarden.lessons(latest)] == ["approved", *["unapproved"] * 2]


def test_a_migration_that_fails_or_is_not_safe_changes_nothing(files, monkeypatch):
    state = files / "state"
    with FileLock(state / ".lock"):
        assert "earlier release is using" in run("incidents", "--state", state, status=2).stderr
    monkeypatch.setattr(migrations, "_STEPS", (*migrations._STEPS, lambda db: db.execute("FAIL")))
    with pytest.raises(loopwarden.InputError, match="cannot be used"):
        list(loopwarden.stored_incidents(state))
    assert (state / "state.db").read_bytes() == (FROZEN / "state/state.db").read_bytes()


@pytest.mark.parametrize("lacking", DETECTORS)
def test_a_model_without_a_detector_runs_the_others_and_gains_it(files, lacking):
    model, day = files / "modbus.model", files / "modbus.pcap"
    rewrite(model, lambda members: {k: v for k, v in members.items() if not k.startswith(lacking)})
    others = {each for each in findings(EXPECTED["modbus"]["incidents"]) if each[1] != lacking}
    detection = loopwarden.detect(model, day)
    assert_same(findings(each.record() for each in detection.incidents), others)
    assert f"lacks the detector `{lacking}`" in detection.reading.notes[-1]
    assert "--update" in detection.reading.notes[-1]
    loopwarden.write_report(detection, files / "report.html")
    loopwarden.learn(day, model, update=model)
    assert loopwarden.detect(model, day).detectors == list(DETECTORS)


@pytest.mark.parametrize("name", DAYS)
def test_the_order_of_stored_fields_means_nothing(files, name):
    def turned(dtype):
        return (
            np.dtype([(each, turned(dtype[each])) for each in dtype.names[::-1]])
            if dtype.names
            else dtype
        )

    def turn(member, content):
        if member.endswith(".json"):
            return json.dumps(json.loads(content), sort_keys=True).encode()
        dtype = load_array(content).dtype
        return dump_array(load_array(content, turned(dtype))) if dtype.names else content

    rewrite(files / f"{name}.model", lambda members: {k: turn(k, v) for k, v in members.items()})
    assert_same(
        found(files / f"{name}.model", files / DAYS[name]), findings(EXPECTED[name]["incidents"])
    )


def test_a_release_with_other_columns_reads_the_lessons(files):
    """Two counts and two traits change their numbers, and there is a further kind of tag."""
    source = shutil.copytree(Path(loopwarden.__file__).parent, files / "other/loopwarden")
    for module, pairs in {
        "windows/traffic.py": {"PACKETS = 0": "PACKETS = 4", " WRITES = 4": " WRITES = 0"},
        "detectors/incremental/features.py": {"HIGH = 0": "HIGH = 5", "WRITES = 5": "WRITES = 0"},
        "core/plant.py": {"IGNORED = 5": "IGNORED = 5\n    CLOCK = 6"},
    }.items():
        for old, new in pairs.items():
            text = (source / module).read_text()
            assert old in text
            (source / module).write_text(text.replace(old, new))
    words = "detect", files / "modbus.model", files / "modbus.pcap", "--json"
    records = map(json.loads, run(*words, cwd=source.parent).stdout.splitlines())
    assert_same(findings(records), findings(EXPECTED["modbus"]["incidents"]))


def test_the_ids_that_are_stored_never_change():
    def ids(members):
        return {each.name.lower(): each.value for each in members}

    def numbered(names, first=0):
        return {name: number for number, name in enumerate(names.split(), first)}.items()

    spaces = {
        each.name: each.id for own in ("modbus", "enip") for each in registry.by_name(own).spaces
    }
    assert spaces.items() >= numbered("coil discrete input holding tag bit bytes io")
    assert {each.name: each.id for each in registry.protocols()}.items() >= numbered(
        "modbus enip", 1
    )
    assert ids(Kind).items() >= numbered("constant measurement state counter setting ignored")
    assert ids(Severity).items() == numbered("low medium high critical")
    assert ids(Access).items() == numbered("read write")
    assert ids(Lag).items() == numbered("now before recent")
    assert ids(Token).items() == numbered("name letter class member index selector more", 1)
    assert (Fault.NONE, Fault.FRAGMENT, Fault.WRONG_PROTOCOL, Fault.CONFLICT) == (0, 5, 8, 9)
