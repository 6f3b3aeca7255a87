import bz2
import gzip
import lzma
import os
import subprocess

import lz4.frame
import numpy as np
import pytest
from backports import zstd

from loopwarden import InputError
from loopwarden.capture.captures import Captures
from tests.frames import START, Talk, pcap
from tests.support import batches_of, program, shared

RECORDS = Talk().poll([[number] for number in range(50)]).records
WHOLE = pcap(RECORDS)


def column(captures, name):
    return [value for batch in batches_of(captures) for value in batch.packets[name].tolist()]


def words(captures):
    return [word for batch in batches_of(captures) for word in batch.words.tolist()]


def written(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("form", ["pcapng", "nsecpcap"])
@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd.compress, lz4.frame.compress]
)
def test_formats_are_told_by_content(tmp_path, form, pack):
    plain, other = written(tmp_path / "a.pcap", WHOLE), tmp_path / "b.txt"
    subprocess.run([program("editcap"), "-F", form, plain, other], check=True)
    captures = Captures(written(other, pack(other.read_bytes())), chunk_bytes=37)
    assert words(captures) == list(range(50))
    assert column(captures, "time") == column(Captures(plain), "time")
    assert column(captures, "time")[0] == START * 10**9 + 100_000_000
    assert captures.cut_short == {}


def test_the_pcapng_format_tests():
    manifest = shared("data/captures/MANIFEST.tsv")
    rows = [
        line.split("\t") for line in manifest.read_text().splitlines() if line.startswith("pcapng")
    ]
    assert len(rows) == 48
    lengths = {}
    for name, packets, *_ in rows:
        captures = Captures(manifest.parent / name)
        lengths[name] = column(captures, "length")
        assert captures.cut_short == {}, name
        # tshark also lists custom blocks, which hold no packet.
        described = (manifest.parent / name).with_suffix(".txt").read_text().split("equence:")[-1]
        blocks = described.replace(",", " ").split()
        assert len(lengths[name]) == blocks.count("EPB") + blocks.count("SPB"), name
        assert len(lengths[name]) <= int(packets)
    assert all(lengths[name] == lengths[name.replace("/be/", "/le/")] for name in lengths)


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)])
def test_a_truncated_file_gives_what_it_holds_and_says_so(tmp_path, pack):
    path = written(tmp_path / "cut.pcap", pack(WHOLE)[:-20])
    captures = Captures(path)
    assert words(captures) == list(range(49))
    assert captures.cut_short == {path: f"{path}: truncated after 99 packets"}


@pytest.mark.parametrize("tail", [bytes(100), b"\xff" * 100])
def test_damage_ends_a_file_and_is_reported(tmp_path, tail):
    captures = Captures(written(tmp_path / "crash.pcap", WHOLE + tail))
    assert words(captures) == list(range(50))
    assert "damaged" in next(iter(captures.cut_short.values()))


def test_a_folder_is_read_in_time_order_as_one_stream(tmp_path):
    written(tmp_path / "z.pcap", pcap(RECORDS[:31]))
    written(tmp_path / "a.pcap", pcap(RECORDS[31:]))
    written(tmp_path / ".hidden", b"x")
    notes = written(tmp_path / "notes.txt", b"not a capture")
    captures = Captures([tmp_path, tmp_path / "a.pcap"])
    assert words(captures) == list(range(50))
    assert np.all(np.diff(column(captures, "time")) > 0)
    assert list(captures.unreadable) == [notes]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"\x00\x01\x02\x03\x04", "not a pcap or pcapng capture"),
        (WHOLE[:10], "truncated after 0 packets"),
        (b"\x1f\x8b" + bytes(30), "damaged compressed data"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"wrong.pcap: {cause}"):
        Captures(written(tmp_path / "wrong.pcap", content))


def test_what_is_no_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no files"):
        Captures(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        Captures(tmp_path / "absent")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        Captures(tmp_path / "pipe")
