"""The Python API: its pages, and frames in and out."""

import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import loopwarden
from tests.scripted import routine, tank

DOCS = Path(__file__).parents[1] / "docs"


def run_page(page, folder, after=""):
    """All its examples as one script, in a Python that cannot import PyArrow."""
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    script = "\n".join(["import sys; sys.modules['pyarrow'] = None", *examples, after])
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_python_page(tmp_path):
    checks = """
assert evaluation.scores_frame().row(0, named=True)["attacks_found"] == 1
assert evaluation.attacks_frame().filter(detector="all")["found"].to_list() == [True]
assert "frozen" in findings["kind"] and len(gaps) == 5 and gaps["measured"].max() > 0.5
assert len(in_pandas) == 3600 and str(in_pandas["time"].dt.tz) == "UTC"
"""
    assert "it normally changes every second" in run_page("python.md", tmp_path, checks)
    assert (tmp_path / "today.html").exists()


def test_the_example_of_a_detector(tmp_path):
    checks = """
from loopwarden.pipeline.detection import judge
from loopwarden.capture.captures import Captures
model, whole = evaluation.detection.model, evaluation.detection.incidents
assert judge(model, Captures(run.today, chunk_bytes=90_000)).incidents == whole
assert not judge(model, Captures(run.normal)).findings_frame().filter(detector="step").height
"""
    assert "at once; in training it was at most" in run_page("extending.md", tmp_path, checks)
    detection = loopwarden.detect(tmp_path / "plant.model", tmp_path / "plant" / "today.pcap")
    assert "`step` did not run" in detection.reading.notes[-1]


def day(seconds, seed=0):
    times = pd.date_range("2026-01-05", periods=seconds, freq="s", tz="UTC", name="time")
    level, pump = tank(seconds, seed)[:, :2].T
    return pd.DataFrame({"level": level.round(), "pump": np.where(pump, "On", "Off")}, times)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A model, a day with a frozen level and a hole, and the incidents that its CSV gives."""
    folder = tmp_path_factory.mktemp("frames")
    day(2400).to_csv(folder / "normal.csv")
    loopwarden.learn(folder / "normal.csv", folder / "model")
    today = day(900, seed=1)
    today.iloc[300:400, 0] = today.iloc[300, 0]
    today.iloc[50:53] = None
    today.to_csv(folder / "today.csv")
    detection = loopwarden.detect(folder / "model", folder / "today.csv")
    assert detection.incidents
    return folder / "model", today, detection


def in_polars(frame):
    return pl.read_csv(frame.to_csv().encode(), try_parse_dates=True)


FORMS = {
    "index": lambda frame: frame,
    "unnamed index": lambda frame: frame.rename_axis(None),
    "index and column": lambda frame: frame.assign(time=frame.index),
    "column": lambda frame: frame.reset_index(),
    "shuffled": lambda frame: frame.reset_index().sample(frac=1, random_state=1),
    "other zone": lambda frame: frame.tz_convert("Asia/Kolkata"),
    "no zone, seconds": lambda frame: frame.set_axis(frame.index.tz_localize(None).as_unit("s")),
    "epoch": lambda frame: frame.set_axis(pd.Index(frame.index.as_unit("ns").asi8, name="time")),
    "nullable": lambda frame: frame.astype({"level": "Int64", "pump": "category"}),
    "objects": lambda frame: frame.reset_index().astype(object),
    "long": lambda frame: frame.reset_index().melt("time", var_name="tag"),
    "long index": lambda frame: frame.rename_axis(columns="tag").stack().to_frame("value"),
    "polars": in_polars,
    "lazy": lambda frame: in_polars(frame).lazy(),
    "polars enum": lambda frame: in_polars(frame).cast({"pump": pl.Enum(["On", "Off"])}),
    "several": lambda frame: iter([in_polars(frame[500:]), frame[:500]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_gives_what_its_file_gives(scene, form):
    model, today, from_file = scene
    detection = loopwarden.detect(model, FORMS[form](today))
    assert detection.incidents == from_file.incidents
    assert (detection.coverage, detection.reading.skipped) == (from_file.coverage, {})


def test_a_frame_teaches_what_its_file_teaches(scene, tmp_path):
    loopwarden.learn(day(2400), tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == scene[0].read_bytes()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (day(9).reset_index(drop=True), "frame 1: .* no column holds dates"),
        (day(0), "frame 1: "),
        (pl.DataFrame(), "frame 1: "),
        (day(9).set_axis(["a", "a"], axis=1), "several columns are named 'a'"),
        (in_polars(day(9)).with_columns(pl.concat_list("level")), "frame 1: .*List"),
        (day(9)["level"], "give paths, or Polars or pandas frames"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_export_is_refused(scene, given, cause):
    with pytest.raises(loopwarden.InputError, match=cause):
        loopwarden.detect(scene[0], given)


def test_frames_of_incidents_have_their_types_even_without_rows(scene):
    model, _, detection = scene
    quiet, first = loopwarden.detect(model, day(600)), detection.incidents[0]
    assert quiet.incidents_frame().is_empty()
    assert quiet.incidents_frame().schema == detection.incidents_frame().schema
    assert quiet.findings_frame().schema == detection.findings_frame().schema
    assert detection.incidents_frame().select("id", "start", "tags").row(0) == (
        first.id,
        datetime.fromtimestamp(first.start / 1e9, UTC),
        first.tags,
    )


def test_tables_in_memory_are_those_of_the_files(plant, tmp_path):
    capture = plant.capture("day.pcap", routine(200))
    files = {name: tmp_path / f"{name}.parquet" for name in ("messages", "samples")}
    written = loopwarden.decode(capture, **files)
    kept = loopwarden.decode(capture, messages=True, samples=True)
    assert kept.messages_frame().equals(pl.read_parquet(files["messages"]))
    assert kept.samples_frame().equals(pl.read_parquet(files["samples"]))
    with pytest.raises(ValueError, match="samples=True"):
        written.samples_frame()
    with pytest.raises(loopwarden.InputError, match="captures and frames"):
        loopwarden.decode([capture, day(9)])
