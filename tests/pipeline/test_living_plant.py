import polars as pl
import pytest

import loopwarden
from tests.frames import PLC, Talk
from tests.historian.reading import during, saved, waterworks
from tests.scripted import kinds, routine


@pytest.fixture
def model(tmp_path):
    loopwarden.learn(saved(waterworks(4000), tmp_path / "normal.csv"), tmp_path / "model")
    (tmp_path / "normal.csv").unlink()
    return tmp_path / "model"


def detect(model, frame, **options):
    return loopwarden.detect(model, saved(frame, model.with_name("today.csv")), **options)


def test_a_lasting_shift_is_one_incident_until_an_update(model):
    def shifted(seed):
        return waterworks(2000, seed, band=(2.0, 5.0))

    (lasting,) = detect(model, shifted(1)).incidents
    assert lasting.seconds > 0.8 * 2000 * 60
    assert "--update" not in lasting.summary, "it may be an attack"

    loopwarden.learn(model.with_name("today.csv"), model, update=model)
    assert detect(model, shifted(2)).incidents == []
    assert detect(model, waterworks(2000, seed=3)).incidents == []
    false_flow = shifted(2).with_columns(pl.col("inflow") * (1 - 0.3 * during(500, 600)))
    assert detect(model, false_flow).incidents[0].tags[0] == "inflow"


def test_maintenance_keeps_findings_without_raising_them(model, tmp_path):
    (tmp_path / "site.toml").write_text(
        '[[maintenance]]\nname = "calibration"\ntags = ["level"]\n'
        "start = 2026-01-13T04:55:00\nend = 2026-01-13T06:20:00\n"
    )
    offset = 3 * (during(300, 360) | during(900, 960))
    today = waterworks(1440, seed=1).with_columns(pl.col("level") + offset)
    detection = detect(model, today, site=tmp_path / "site.toml")
    assert {each.maintenance for each in detection.excused} == {"calibration"}
    beside, later = detection.incidents
    assert {each.blamed for each in detection.excused[0].findings} == {"level"}
    assert "level" not in {each.blamed for each in beside.findings}
    assert (later.record()["start"][11:13], later.tags[0]) == ("15", "level")


def test_the_site_file_that_is_given_replaces_the_windows_of_the_model(model, tmp_path):
    (site := tmp_path / "site.toml").write_text(
        '[[maintenance]]\ntags = ["level", "pump", "inflow"]\n'
        "start = 2026-01-13T04:55:00\nend = 2026-01-13T06:20:00\n"
    )
    loopwarden.learn(saved(waterworks(4000), tmp_path / "normal.csv"), model, site)
    today = waterworks(600, seed=1).with_columns(pl.col("level") + 3 * during(300, 360))
    assert detect(model, today).incidents == []
    site.write_text("")
    assert len(detect(model, today, site=site).incidents) == 1


def test_maintenance_does_not_excuse_a_stranger(plant):
    site = f"[[maintenance]]\ndevices = ['{PLC}']\n"
    site += "start = 2000-01-01T00:00:00\nend = 2100-01-01T00:00:00"
    plant.learn(routine(300), site=site)
    stranger = Talk(client="10.0.0.66").open().at(50).write(3, 800)
    assert "new_client" in kinds(plant.detect(routine(100, seed=1), stranger))
