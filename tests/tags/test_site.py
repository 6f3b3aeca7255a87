import struct

import polars as pl
import pytest

import loopwarden
from loopwarden import InputError
from loopwarden.site.kepware import read_register_map
from tests.frames import PLC, Talk, float_words

MAP = """\
Tag Name,Address,Data Type,Scan Rate,Scaling,Raw Low,Raw High,Scaled Low,Scaled High,Eng Units
"Tank.Level",400001,Word,1,Linear,0,4000,0,2.5,"m³"
"Tank.Flow",40002,Float,1,,,,,,"l/s"
"Tank.Alarm",40004.3,Boolean,1,,,,,,
"Pump",000008,Boolean,1,,,,,,
"Probe",30011[2],Short Array,1,,,,,,
"Batch",40100.10H,String,1,,,,,,
"""
DEVICE = f'[[device]]\naddress = "{PLC}"\n'


def decoded(plant, site, talk):
    (plant.folder / "site.toml").write_text(site)
    path = plant.folder / "samples.parquet"
    loopwarden.decode(plant.capture("a.pcap", talk), samples=path, site=plant.folder / "site.toml")
    return dict(pl.read_parquet(path).select("tag", "value").rows())


@pytest.mark.parametrize("low_first", [False, True])
def test_a_register_map_names_and_scales_and_the_word_order_is_found(plant, low_first):
    (plant.folder / "map.csv").write_text(MAP)
    talk = (
        Talk()
        .read(0, [2000, *float_words(12.5, low_first), 8, 99])
        .read(10, [65535, 2], function=4)
    )
    talk.ask(b"\x01\0\7\0\1", b"\x01\1\1")
    assert decoded(plant, DEVICE + 'register_map = "map.csv"', talk) == {
        "Tank.Level": 1.25, "Tank.Flow": 12.5, "Tank.Alarm": 1, f"{PLC}/1/holding/4": 99,
        "Probe[0]": -1, "Probe[1]": 2, "Pump": 1,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("value_type", "code", "value"),
    [
        ("int16", "h", -5),
        ("uint32", "I", 4_000_000_000),
        ("int32", "i", -70_000),
        ("float64", "d", -1.1),
    ],
)
@pytest.mark.parametrize("order", ["high_first", "low_first"])
def test_declared_types(plant, value_type, code, value, order):
    packed = struct.pack(f">{code}", value)
    words = struct.unpack(f">{len(packed) // 2}H", packed)[:: -1 if order == "low_first" else 1]
    tag = f'{{ name = "X", reference = 40006, type = "{value_type}", scale = 2, offset = 1 }}'
    site = f'{DEVICE}word_order = "{order}"\ntag = [{tag}]'
    assert decoded(plant, site, Talk().read(5, words)) == {"X": 2 * value + 1}


def test_identical_stations_keep_their_tags_apart(plant):
    tag = 'tag = [{ name = "Level", reference = "40001" }]\n'
    site = f'{DEVICE}name = "North"\n{tag}[[device]]\naddress = "10.0.0.6"\n{tag}'
    records = Talk().read(0, [1]).records + Talk(server="10.0.0.6").read(0, [2]).records
    assert decoded(plant, site, records) == {"North/Level": 1, "10.0.0.6/Level": 2}


def test_another_port(plant):
    assert decoded(plant, "[modbus]\nports = [5020]", Talk(server_port=5020).read(0, [4])) == {
        f"{PLC}/1/holding/0": 4
    }


@pytest.mark.parametrize(
    "saved",
    [
        MAP.replace("\n", "\r\n").encode("cp1252"),
        MAP.encode("utf-16"),
        MAP.encode("utf-8-sig"),
        MAP.replace(",", ";").replace("2.5", "2,5").encode(),
        ("Station 4\n\n" + MAP.replace("000008", "8") + ",,,\n").encode(),
        MAP.replace("Tag Name,Address", " tag name , ADDRESS").encode(),
    ],
)
def test_a_map_as_people_save_it(tmp_path, saved):
    (tmp_path / "clean.csv").write_text(MAP)
    (tmp_path / "saved.csv").write_bytes(saved)
    assert read_register_map(tmp_path / "saved.csv") == read_register_map(tmp_path / "clean.csv")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("400001", "500001", "line 2: '500001' is not a Modbus reference"),
        ("400001", "40000", "line 2: '40000' is not a Modbus reference"),
        ("Float", "Flaot", "line 3: unknown data type 'Flaot'"),
        ("4000,0", '"4,000",0', "line 2: Raw High '4,000' could have"),
        ("Tank.Flow", "Tank.Level", "line 3: the name 'Tank.Level' is given to two"),
        ("Address", "Place", "no header with the columns"),
    ],
)
def test_a_wrong_map_names_the_line(tmp_path, old, new, cause):
    (tmp_path / "map.csv").write_text(MAP.replace(old, new))
    with pytest.raises(InputError, match=f"map.csv: {cause}"):
        read_register_map(tmp_path / "map.csv")


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        ("windw = 1", "windw: unknown key"),
        ("window = ", "not a TOML site file"),
        ('[[device]]\naddress = "10.0.0.500"', "device 1, address: .* does not appear to be"),
        (
            DEVICE + 'tag = [{ name = "A", reference = "00001", type = "float32" }]',
            "single bits only",
        ),
        (
            DEVICE + 'tag = [{ name = "A", reference = 40001, type = "int32" }]',
            "give its device a word_order",
        ),
        (DEVICE + 'tag = [{ name = "A", reference = 40001 }]', "fits 2 units"),
    ],
)
def test_a_wrong_site_file_names_the_cause(plant, site, cause):
    with pytest.raises(InputError, match=cause):
        decoded(plant, site, Talk().read(0, [1, 2]).ask(b"\3\0\0\0\1", b"\3\2\0\1", unit=2))
