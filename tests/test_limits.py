"""Input past a limit, and what fuzzing has found. `benchmarks.limits` times every refusal."""

import io
import zipfile
from datetime import datetime

import polars as pl
import pytest

import loopwarden
from benchmarks import limits
from loopwarden import InputError, markov
from loopwarden.base.toml import MAX_KEY_PARTS, parse_toml
from loopwarden.historian.sheets import MAX_COLUMNS
from loopwarden.model.file import load_model
from loopwarden.site import kepware
from loopwarden.site.file import read_site
from tests.pipeline.forgery import resealed
from tests.scripted import inputs, routine


@pytest.mark.parametrize("read", [read_site, markov.read_model])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n" + "a . 'b'.\"c\"." * 11 + "d = 1", "line 2: a key is past the limit"),
        ("a = " + "[" * 9999, "nested too deeply"),
        ("window = " + "9" * 5000, "digits"),
    ],
    ids=["key", "nesting", "number"],
)
def test_toml(tmp_path, read, text, cause):
    (tmp_path / "given.toml").write_text(text)
    with pytest.raises(InputError, match=rf"given\.toml: .*{cause}"):
        read(tmp_path / "given.toml")


def test_toml_within_the_limit():
    assert parse_toml(".".join("a" * MAX_KEY_PARTS) + f" = {[0.5] * 99}", "")


def test_register_maps_count_together(tmp_path, monkeypatch):
    monkeypatch.setattr(kepware, "MAX_TAGS", 30)
    (tmp_path / "map.csv").write_text("Tag Name,Address,Data Type\nA,40001[20],Word Array\n")
    device = "[[device]]\naddress = '10.0.0.{}'\nregister_map = 'map.csv'\n"
    (tmp_path / "site.toml").write_text(device.format(1) + device.format(2))
    with pytest.raises(InputError, match=r"map\.csv: line 2: .* limit of 30 tags"):
        kepware.load_site(tmp_path / "site.toml")


def test_columns(tmp_path):
    titles = ",".join(map("T{}".format, range(MAX_COLUMNS)))
    (tmp_path / "wide.csv").write_text(f"time,{titles}\n2026-01-05 00:00:00,1\n")
    with pytest.raises(InputError, match="more columns than the limit"):
        loopwarden.decode(tmp_path / "wide.csv")


def test_a_stray_cell_in_a_workbook(tmp_path):
    limits.far_cell(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="column 16,384 and row 1,048,576"):
        loopwarden.decode(tmp_path / "book.xlsx")


def test_the_largest_floats_are_no_readings():
    times = [datetime(2026, 1, 5, 0, 0, second) for second in range(4)]
    frame = pl.DataFrame({"time": times, "level": [1.0, 1.1e308, -3.4028235e38, 2.0]})
    decoded = loopwarden.decode(frame, samples=True)
    assert decoded.samples_frame()["value"].to_list() == [1, 2]
    assert sum(decoded.reading.skipped.values()) == 2


def test_a_library_that_panics_costs_one_file(tmp_path):
    times = [datetime(2026, 1, 5, 0, 0, second) for second in range(12)]
    whole = io.BytesIO()
    pl.DataFrame({"time": times, "mode": "Auto"}).write_parquet(whole, compression="uncompressed")
    (tmp_path / "whole").write_bytes(content := whole.getvalue())
    # The run that says which of a page's values are present gets another kind and length.
    (tmp_path / "damaged").write_bytes(content.replace(b"\2\0\0\0\x18\1", b"\2\0\0\0\x05\1"))
    assert loopwarden.decode(tmp_path).reading.unreadable == [
        f"{tmp_path / 'damaged'}: the file is damaged or truncated"
    ]


@pytest.mark.parametrize(
    ("member", "old", "new"),
    [
        ("profiles.npy", b"}", b" "),
        ("profiles.npy", b"'low'", b"'wol'"),
        ("profiles.npy", b"'shape': (", b"'shape': (99999999999,"),
        ("profiles.npy", b"'shape': (", b"'shape': (9999999999999999999,"),
        ("baseline/streams.npy", b"(1,)", b"(0,)"),
        ("plant.json", b'"io/10.0.0.5/4","p', b'"io/10.0.0.5/,","p'),
    ],
)
def test_a_model_that_was_changed_and_given_a_new_digest(plant, member, old, new):
    plant.learn(routine(4), inputs(2))
    content = zipfile.ZipFile(plant.model).read(member)
    assert old in content
    plant.model.write_bytes(resealed(plant.model.read_bytes(), {member: content.replace(old, new)}))
    with pytest.raises(InputError, match="damaged"):
        load_model(plant.model)


def test_a_model_that_could_not_be_loaded_replaces_none(plant, monkeypatch):
    plant.learn(routine(4))
    before = plant.model.read_bytes()
    monkeypatch.setattr("loopwarden.model.file.MAX_UNPACKED_BYTES", 2000)
    with pytest.raises(InputError, match="would pass the limit"):
        plant.learn(routine(5))
    assert plant.model.read_bytes() == before


def test_a_control_loop_takes_little_room(plant):
    state = plant.learn(routine(2200)).model.states["observer"]
    assert len(state["loops"]) == 1
    assert sum(array.nbytes for array in state.values()) < 20_000
