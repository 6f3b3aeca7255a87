"""Folders of rotated captures, as they are found on a real disk."""

import gzip
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings, strategies

import loopwarden
from loopwarden.base import snapshots
from loopwarden.capture.captures import Captures
from loopwarden.model.file import load_model
from loopwarden.pipeline import checkpoints
from loopwarden.pipeline.detection import judge
from tests.frames import Talk, pcap
from tests.support import batches_of


def pieces_of(capture, count):
    """The bytes of a pcap file's header, and of its records in about equal parts."""
    raw, edges = capture.read_bytes(), [24]
    while edges[-1] < len(raw):
        edges.append(edges[-1] + 16 + int.from_bytes(raw[edges[-1] + 8 : edges[-1] + 12], "little"))
    edges = [*edges[: -1 : len(edges) // count], len(raw)]
    return raw[:24], [raw[start:end] for start, end in pairwise(edges)]


def records(incidents):
    return [incident.record() for incident in incidents]


def test_a_thousand_files_give_the_incidents_of_the_whole(simulation, tmp_path):
    run, model = simulation
    (header, pieces), draw = pieces_of(run.today, 1000), random.Random(1)
    for number, piece in enumerate(pieces):
        content = header + (pieces[number - 1] if number % 50 == 7 else b"") + piece
        packed = gzip.compress(content, 1) if number % 5 == 0 else content
        (tmp_path / f"{draw.getrandbits(40):x}.log").write_bytes(packed)
    (tmp_path / "notes.txt").write_text("Rotated each minute.")
    whole, cut = loopwarden.detect(model, run.today), loopwarden.detect(model, tmp_path)
    assert records(cut.incidents) == records(whole.incidents)
    assert cut.reading.packets == whole.reading.packets
    assert cut.reading.skipped["packets that another file holds too"] > 1000
    assert cut.reading.unreadable == [f"{tmp_path / 'notes.txt'}: not a pcap or pcapng capture"]


# Each request shares its time with its reply, as under a coarse clock.
TALK = [(round(time, 1), frame) for time, frame in Talk().poll([[n] for n in range(40)]).records]


@settings(max_examples=40)
@given(
    strategies.lists(strategies.tuples(*[strategies.integers(0, 39)] * 2), max_size=4),
    strategies.integers(50, 3000),
)
def test_overlapping_files_give_each_packet_once(tmp_path_factory, copies, chunk_bytes):
    folder = tmp_path_factory.mktemp("overlap")
    (folder / "all").write_bytes(pcap(TALK))
    for number, (first, size) in enumerate(copies):
        (folder / f"copy{number}").write_bytes(pcap(TALK[2 * first :][: size + 1]))
    batches = list(batches_of(Captures(folder, chunk_bytes=chunk_bytes)))
    assert sum(len(batch.packets) for batch in batches) == len(TALK)
    assert [word for batch in batches for word in batch.words.tolist()] == list(range(40))


def test_two_taps_are_merged(tmp_path):
    for name, first in ("requests", 0), ("replies", 1):
        (tmp_path / name).write_bytes(pcap(Talk().poll([[n] for n in range(40)]).records[first::2]))
    batches = batches_of(Captures(tmp_path, chunk_bytes=500))
    assert [word for batch in batches for word in batch.words.tolist()] == list(range(40))


def test_a_run_that_is_stopped_again_and_again_resumes(simulation, tmp_path, monkeypatch):
    run, model = simulation
    monkeypatch.setattr(checkpoints.Pace, "is_due", True)
    windows, stops = [], []

    def stop_now_and_then(block):
        if len(block.windows) > 1:
            windows.append(int(block.windows["window"][0]))
            if len(windows) % 3 == 0:
                raise KeyboardInterrupt

    while True:
        loaded = load_model(model)
        source = Captures(run.today, loaded.plant.hosts, run.today.stat().st_size // 12)
        kept = checkpoints.Checkpoint(tmp_path / "place", loaded, source.files)
        try:
            detection = judge(loaded, source, observe=stop_now_and_then, checkpoint=kept)
            break
        except KeyboardInterrupt:
            stops.append(windows[-1])
            assert stops == sorted(set(stops))
    assert len(stops) > 3
    assert records(detection.incidents) == records(loopwarden.detect(model, run.today).incidents)


def test_a_checkpoint_replaces_no_other_file(simulation):
    run, model = simulation
    with pytest.raises(loopwarden.InputError, match="not a checkpoint"):
        loopwarden.detect(model, run.today, checkpoint=model)


def test_a_snapshot_holds_only_our_own_classes():
    with pytest.raises(TypeError, match="Random"):
        snapshots.take([random.Random()])
