import ipaddress
import re
import shutil
import struct

import numpy as np
import polars as pl
import pycomm3
import pylogix
import pytest

import loopwarden
from benchmarks import poison
from loopwarden import InputError
from loopwarden.demo.misuse import play
from loopwarden.demo.scores import scores
from loopwarden.model.file import load_model
from loopwarden.simulator.points import POINTS
from loopwarden.teaching.disguise import make_disguise
from tests.decoy.clients import modbus_client, started
from tests.decoy.offline import controller, history
from tests.detectors.test_incremental import own
from tests.frames import Talk
from tests.scripted import routine, tank
from tests.support import run

RUN_LENGTH = 3


@pytest.fixture
def model(simulation, tmp_path):
    return shutil.copy(simulation[1], tmp_path / "plant.model")


def twin(model, name):
    """The point of the latest disguise that stands for a tag."""
    loaded = load_model(model)
    disguise, tag = loaded.disguises[-1], [tag.name for tag in loaded.plant.tags].index(name)
    return disguise.lookalike.points[[origin.tag for origin in disguise.origins].index(tag)]


def leaks(data, plant):
    """The addresses and names of a plant among some bytes, as text or packed either way round."""
    addresses = [*plant.devices, *plant.description.clients]
    names = [*plant.description.host_names.values(), *(tag.name for tag in plant.tags)]
    packed = [ipaddress.ip_address(each).packed for each in addresses]
    secrets = [each.encode() for each in addresses + names] + packed + [at[::-1] for at in packed]
    # A name of three letters can turn up by chance among binary numbers.
    return [each for each in secrets if len(each) > 3 and each.lower() in data.lower()]


def runs(columns):
    """Each few consecutive values of a column that all differ, and are not a mere count."""
    found = set()
    for values in columns:
        rows = np.lib.stride_tricks.sliding_window_view(np.float32(values), RUN_LENGTH)
        steps = np.diff(rows)
        found.update(map(bytes, rows[(steps != 0).all(axis=1) & (steps % 1 != 0).any(axis=1)]))
    return found


def everything_sent(spool, like):
    with started(spool, like) as decoy:
        with pycomm3.LogixDriver(f"127.0.0.1:{decoy.enip_port}") as plc:
            assert all(plc.read(*plc.tags))
        with modbus_client(decoy.modbus_port) as client:
            for unit in range(1, decoy.lookalike.devices + 1):
                client.read_device_information(read_code=2, device_id=unit)
                client.report_device_id(device_id=unit)
                assert client.read_holding_registers(0, count=125, device_id=unit).registers
    return b"".join(path.read_bytes() for path in spool.glob("*.pcapng"))


def test_nothing_real_is_in_a_disguise_or_in_what_its_decoy_sends(simulation, model, tmp_path):
    like, plant = tmp_path / "like", load_model(model).plant
    run("disguise", model, "-o", like)
    assert leaks(like.read_bytes() + everything_sent(tmp_path / "spool", like), plant) == []
    assert leaks(everything_sent(tmp_path / "undisguised", None), plant)

    table = pl.read_csv(simulation[0].normal.with_suffix(".csv")).drop("time")
    lookalike = load_model(model).disguises[0].lookalike
    recorded = runs(column.to_numpy() for column in table)
    shown = runs(history(controller(lookalike), 3000).values())
    assert len(shown) > 10_000 and recorded.isdisjoint(shown)


def test_a_disguise_does_not_depend_on_addresses_names_or_values(plant):
    """So none of them can leak, in any encoding."""

    def disguised(server, address, scale):
        talk = Talk(server=server)
        for second, row in enumerate(tank(600)):
            talk.at(second).read(address, [int(each) for each in row * [scale, 1, scale, scale]])
        made = make_disguise(plant.learn(talk).model.plant, np.random.default_rng(0))
        return made.lookalike.model_dump(exclude={"id"})

    assert disguised("10.0.0.5", 0, 1) == disguised("172.16.9.9", 4000, 2)


def test_the_look_alike_has_the_same_kinds_of_tags_and_they_move(model, tmp_path):
    lookalike = loopwarden.disguise(model, tmp_path / "like")
    assert (lookalike.devices, len(lookalike.points)) == (6, len(POINTS))
    names = "LIT101", "P101", "PLANT_RUN", "LIT101_HIGH", "PLC1_HEARTBEAT", "PLC1_VERSION"
    points = [twin(model, name) for name in names]
    roles = ["measurement", "actuator", "switch", "setting", "counter", "constant"]
    assert [point.role for point in points] == roles
    assert len({point.device for point in points}) == 1
    assert twin(model, "FIT101").seconds < 30 < points[0].seconds
    values = history(controller(lookalike), 4000)
    assert [np.ptp(values[point.name]) > 0 for point in points] == [1, 1, 0, 0, 1, 0]


def test_files_are_not_mistaken_for_each_other(model, tmp_path):
    assert "a model reveals" in run("decoy", "--spool", tmp_path, "--like", model, status=2).stderr
    (tmp_path / "notes.txt").write_text("mine")
    for target in (model, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match="name another file"):
            loopwarden.disguise(model, target)


def by_modbus(decoy, point, value):
    at, unit = point.device % len(decoy.addresses), point.device // len(decoy.addresses) + 1
    words = struct.unpack(">HH", struct.pack(">f", value))
    with modbus_client(decoy.modbus_port, decoy.addresses[at]) as client:
        words = list(words[:: -1 if point.word_order == "low_first" else 1])
        assert not client.write_registers(point.address, words, device_id=unit).isError()


def by_pycomm3(decoy, point, value):
    address = decoy.addresses[point.device % len(decoy.addresses)]
    with pycomm3.LogixDriver(f"{address}:{decoy.enip_port}") as plc:
        assert plc.write(point.name, value)


def by_pylogix(decoy, point, value):
    address = decoy.addresses[point.device % len(decoy.addresses)]
    with pylogix.PLC(address, port=decoy.enip_port) as plc:
        assert plc.Write(point.name, value).Status == "Success"


@pytest.mark.parametrize("listen", [["127.0.0.1"], ["127.0.0.3", "127.0.0.2"]])
@pytest.mark.parametrize("write", [by_modbus, by_pycomm3, by_pylogix])
def test_a_write_at_the_decoy_is_one_to_the_real_tag_in_its_units(model, tmp_path, write, listen):
    loopwarden.disguise(model, tmp_path / "like")
    point, plant = twin(model, "LIT301_HIGH"), load_model(model).plant
    with started(tmp_path / "spool", tmp_path / "like", listen=listen) as decoy:
        write(decoy, point, point.high + 2 * (point.high - point.low))
    lessons = loopwarden.teach(model, tmp_path / "spool").lessons
    (lesson,) = (each for each in lessons if each.seen == "a value out of range in LIT301_HIGH")
    low, high = plant.profiles[["low", "high"]][
        [tag.name for tag in plant.tags].index("LIT301_HIGH")
    ]
    assert lesson.peak[0][1] == pytest.approx(high + 2 * (high - low), rel=1e-4)
    (visit,) = loopwarden.visits(tmp_path / "spool")
    assert visit.summary.startswith("1 write") and visit.visitor == lesson.visitor


def test_polling_and_ordinary_writes_at_the_decoy_teach_nothing(model, tmp_path):
    loopwarden.disguise(model, tmp_path / "like")
    point = twin(model, "LIT101_HIGH")
    with started(tmp_path / "spool", tmp_path / "like") as decoy:
        by_modbus(decoy, point, point.high)
        with modbus_client(decoy.modbus_port) as client:
            for unit in range(1, 7):
                client.read_holding_registers(0, count=125, device_id=unit)
    assert loopwarden.teach(model, tmp_path / "spool").outcomes == []


def test_poison_neither_erases_a_lesson_nor_raises_an_alarm(model, tmp_path):
    like = loopwarden.disguise(model, tmp_path / "like")
    day = loopwarden.simulate(tmp_path, seed=3, normal_hours=6, hours=1, attacks=["fiddling"])
    play(tmp_path / "like", tmp_path / "visit", ["fiddling"])
    loopwarden.teach(model, tmp_path / "visit")
    for sort in (poison.polling, poison.noise, poison.imitation, poison.replaying):
        requests = sort(like, 10_000, np.random.default_rng(0))
        poison.write_spool(tmp_path / "poison" / sort.__name__, like, requests)
    assert loopwarden.teach(model, tmp_path / "poison").lessons
    assert scores(loopwarden.detect(model, day.today), day.attacks)["fiddling"][:2] == (1, 1)
    assert own(loopwarden.detect(model, day.normal).incidents) == []


def test_the_built_in_decoy_teaches_the_built_in_plant(model, tmp_path):
    with started(tmp_path / "spool") as decoy:
        by_modbus(decoy, next(at for at in decoy.lookalike.points if at.name == "AIT202_SET"), 2.0)
    (lesson,) = loopwarden.teach(model, tmp_path / "spool").lessons
    assert lesson.seen == "a value out of range in AIT202_SET"


def test_the_way_back_survives_an_update_and_is_for_this_model_only(plant, tmp_path):
    plant.learn(routine(900))
    point = next(
        at
        for at in loopwarden.disguise(plant.model, tmp_path / "like").points
        if at.role == "setting"
    )
    loopwarden.disguise(plant.model, tmp_path / "second")
    with (
        started(tmp_path / "spool", tmp_path / "like") as decoy,
        modbus_client(decoy.modbus_port) as client,
    ):
        client.write_register(point.address, 60_000)
    more = plant.capture("more.pcap", routine(900), routine(900, server="10.0.0.2"))
    loopwarden.learn(more, plant.model, update=plant.model)
    (lesson,) = loopwarden.teach(plant.model, tmp_path / "spool").lessons
    assert re.fullmatch(r"a value out of range in .*/holding/3", lesson.seen)

    plant.learn(routine(900))
    with pytest.raises(InputError, match="not made from this model"):
        loopwarden.teach(plant.model, tmp_path / "spool")
