import json
import stat
import zipfile

import pytest

import loopwarden
from loopwarden import InputError
from loopwarden.model.file import load_model, save_model
from tests.frames import Talk
from tests.scripted import routine


def rewritten(model, name, change):
    with zipfile.ZipFile(model) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = json.dumps(change(json.loads(members[name])))
    with zipfile.ZipFile(model, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return model


def test_a_model_is_private_json_and_arrays_and_survives_a_round_trip(plant):
    plant.learn(routine(300))
    assert stat.S_IMODE(plant.model.stat().st_mode) == 0o600
    assert all(name.endswith((".json", ".npy")) for name in zipfile.ZipFile(plant.model).namelist())
    save_model(load_model(plant.model), plant.folder / "copy")
    assert (plant.folder / "copy").read_bytes() == plant.model.read_bytes()


def test_an_edited_model_is_refused(plant):
    plant.learn(routine(30))
    with pytest.raises(InputError, match="damaged"):
        load_model(rewritten(plant.model, "plant.json", lambda old: old | {"tags": []}))


def test_a_model_from_a_later_release_says_so(plant):
    plant.learn(routine(30))
    with pytest.raises(InputError, match=r"format version 99.*upgrade"):
        load_model(rewritten(plant.model, "manifest.json", lambda old: old | {"version": 99}))


def test_learning_never_replaces_another_kind_of_file(plant):
    first, second = (plant.capture(name, routine(30)) for name in ("a.pcap", "b.pcap"))
    before = first.read_bytes()
    with pytest.raises(InputError, match="also an input"):
        loopwarden.learn(first, first)
    with pytest.raises(InputError, match="is not a model"):
        loopwarden.learn(second, first)
    assert first.read_bytes() == before


def test_a_failed_learn_keeps_the_old_model(plant):
    plant.learn(routine(30))
    before = plant.model.read_bytes()
    with pytest.raises(InputError, match="no Modbus or EtherNet/IP message"):
        plant.learn(Talk(server_port=80).open().send(b"GET /"))
    assert plant.model.read_bytes() == before
