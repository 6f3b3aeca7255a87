"""Feeds mutated files to each of our readers, and keeps those that bring anything but a message.

    python -m benchmarks.fuzz [CPU SECONDS FOR EACH READER] [SEED] [READER...]

Finds go to build/fuzz, one for each place in the code. The exit status is 1 if there is any.
"""

import gzip
import io
import json
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

import loopwarden
from loopwarden import InputError, markov
from loopwarden.core.declarations import Conventions
from loopwarden.core.lookalike import read_lookalike
from loopwarden.historian.timetable import read_timetable
from loopwarden.model.file import load_model
from loopwarden.site.kepware import read_register_map
from tests import cip, frames, scripted
from tests.markov.formats import test_models as texts
from tests.pipeline.forgery import resealed
from tests.protocols import test_enip, test_modbus
from tests.tags.test_site import MAP
from tests.test_docs import ROOT, example

FINDS = ROOT / "build" / "fuzz"
PATIENCE = 20  # CPU seconds for one small file.
OCTETS = b"\0\1\2\x7f\x80\xfe\xff"
WORDS = (
    *b"0 -1 1e-320 1e308 1e999 nan inf 65536 4294967296 [] {} \"\" '' , ; = . : \" < >".split(),
    *b"0001-01-01 9999-12-31T23:59:59 1970-01-01 2026-03-29 true 25:61 +99:00 1,5 \\u0000".split(),
    b"9" * 19, b"9" * 400, b"9" * 5000, b"[" * 2000, b"", b"\n", b"\t", b"\0", b"\xff",
    "\N{SUPERSCRIPT TWO}".encode(), "\N{ARABIC-INDIC DIGIT ONE}".encode(),
)  # fmt: skip
Mutate = Callable[[bytes, random.Random], bytes]


def in_bytes(content: bytes, draw: random.Random) -> bytes:
    data = bytearray(content)
    for _ in range(draw.choice([1, 1, 2, 8])):
        at, size = draw.randrange(len(data) + 1), draw.choice([1, 1, 1, 2, 4])
        new = draw.choice([draw.randbytes(size), bytes([draw.choice(OCTETS)] * size)])
        data[at : at + draw.choice([size] * 9 + [0, 7])] = new
    return bytes(data)


def in_words(content: bytes, draw: random.Random) -> bytes:
    for _ in range(draw.choice([1, 1, 2, 4])):
        parts = re.split(draw.choice([rb"([\w.+-]+)", rb"(\d+)", rb"(\W)", rb"(.*\n)"]), content)
        if places := range(1, len(parts), 2):
            parts[draw.choice(places)] = draw.choice([*WORDS, *draw.choices(parts[1::2], k=20)])
        content = b"".join(parts)
    return content


def in_members(content: bytes, draw: random.Random) -> bytes:
    """Of a zip, whose checksums would stop any change to the whole."""
    archive, changed = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    chosen = draw.choice([name for name in archive.namelist() if "theme" not in name])
    with zipfile.ZipFile(changed, "w") as copy:
        for name in archive.namelist():
            member = archive.read(name)
            cut = member.find(b"\n") if name.endswith(".npy") else len(member)
            head = in_words(member[:cut], draw) if name == chosen else member[:cut]
            copy.writestr(name, head + member[cut:])
    return changed.getvalue()


class Reader(NamedTuple):
    suffix: str
    content: bytes
    mutate: Mutate
    read: Callable[[Path], object]


def judged(model: Path) -> Callable[[Path], object]:
    def read(path: Path) -> None:
        json.dumps(loopwarden.decode(path, messages=True, samples=True).record(), allow_nan=False)
        found = loopwarden.detect(model, path)
        json.dumps([each.record() for each in found.incidents], allow_nan=False)
        if sum(path.read_bytes()) % 4 == 0:
            loopwarden.write_report(found, path.with_name("report.html"))
            json.dumps(loopwarden.learn(path, path.with_name("other")).record(), allow_nan=False)

    return read


def payloads(exchanges: list[tuple[bytes, ...]], talk: type[frames.Talk]) -> Mutate:
    """Changes the messages and keeps their framing whole, to get deep into a decoder."""

    def mutate(content: bytes, draw: random.Random) -> bytes:
        spoken = talk().open()
        for exchange in draw.choices(exchanges, k=200):
            spoken.ask(
                *(in_bytes(each, draw) if draw.random() < 0.5 else each for each in exchange)
            )
        return frames.pcap(spoken.records)

    return mutate


def capture_readers(plant: scripted.ScriptedPlant) -> dict[str, Reader]:
    plant.learn(scripted.routine(4), scripted.cip_routine(4, port=40001), scripted.inputs(1))
    capture, read = plant.folder / "normal.pcap", judged(plant.model)
    pcapng = subprocess.check_output(["editcap", "-F", "pcapng", capture, "-"])
    modbus = [tuple(map(bytes.fromhex, each[:2])) for each in test_modbus.EXCHANGES.values()]
    services = [tuple(filter(None, each)) for each, _ in test_enip.EXCHANGES.values()]
    services += [cip.opening(1, 0x100, assembly=100), cip.bundle(*services[:3])]
    site = example("docs/site-file.md", "toml").replace("192.168.1.10", frames.PLC)
    loopwarden.disguise(plant.model, like := plant.folder / "like.json")
    return {
        "pcap": Reader(".pcap", capture.read_bytes(), in_bytes, read),
        "pcapng": Reader(".pcapng", pcapng, in_bytes, read),
        "gzip": Reader(".gz", gzip.compress(pcapng, mtime=0), in_bytes, read),
        "modbus": Reader(".pcap", b"", payloads(modbus, frames.Talk), read),
        "cip": Reader(".pcap", b"", payloads(services, cip.CipTalk), read),
        "model": Reader(".model", plant.model.read_bytes(), in_bytes, load_model),
        "resealed": Reader(
            ".model",
            plant.model.read_bytes(),
            lambda content, draw: resealed(in_members(content, draw)),
            load_model,
        ),
        "site": Reader(
            ".toml",
            site.encode(),
            in_words,
            lambda path: loopwarden.learn(capture, path.with_name("other"), path).record(),
        ),
        "map": Reader(".csv", MAP.encode(), in_words, read_register_map),
        "like": Reader(".json", like.read_bytes(), in_words, read_lookalike),
    }


def export_readers(folder: Path) -> dict[str, Reader]:
    times = pl.datetime_range(pl.datetime(2026, 1, 5), pl.datetime(2026, 1, 5, 0, 0, 11), "1s")
    wide = pl.DataFrame(scripted.tank(12)[:, :2].round(1), ["level", "pump"])
    wide = wide.select(times.alias("time"), pl.all(), mode=pl.lit("Auto"))
    long = wide.unpivot(index="time", variable_name="tag").with_columns(quality=192)
    loopwarden.learn(wide, folder / "process.model")
    read, parquet, workbook = judged(folder / "process.model"), io.BytesIO(), io.BytesIO()
    wide.write_parquet(parquet, compression="uncompressed")
    wide.write_excel(workbook)
    local = long.write_csv(separator=";", datetime_format="%d.%m.%Y %H:%M:%S")
    timetable = b"start,end,name\n2026-01-05T00:00:02Z,2026-01-05T00:00:05Z,first\n"
    return {
        "wide": Reader(".csv", wide.write_csv().encode(), in_words, read),
        "long": Reader(".csv", local.encode(), in_words, read),
        "parquet": Reader(".parquet", parquet.getvalue(), in_bytes, read),
        "xlsx": Reader(".xlsx", workbook.getvalue(), in_members, read),
        "timetable": Reader(
            ".csv", timetable, in_words, lambda path: read_timetable(path, Conventions())
        ),
    }


def markov_readers() -> dict[str, Reader]:
    examples = ROOT / "examples" / "markov"
    paper = markov.read_model(examples / "lefebvre-2020.toml")

    def verified(path: Path) -> None:
        json.dumps(markov.verify(markov.read_model(path)).to_json(), allow_nan=False)

    def estimated(path: Path) -> None:
        events, estimator = markov.read_events(path, paper), markov.Estimator(paper)
        estimator.check(events)
        estimator.update(events)

    events = (examples / "lefebvre-2020.events.csv").read_bytes()
    return {
        "toml": Reader(".toml", (examples / "tank.toml").read_bytes(), in_words, verified),
        "prism": Reader(".pexp", f"{texts.TRA}\n{texts.LAB}".encode(), in_words, verified),
        "umdes": Reader(".fsm", texts.FSM.encode(), in_words, verified),
        "faudes": Reader(".gen", texts.GEN.encode(), in_words, verified),
        "events": Reader(".csv", events, in_words, estimated),
    }


class Stuck(BaseException):
    pass


def _give_up(*signalled: object) -> None:
    raise Stuck


def fuzz(name: str, reader: Reader, seconds: float, draw: random.Random) -> int:
    path, places, tried, refused = FINDS / f"current{reader.suffix}", set(), 0, 0
    if reader.content:
        path.write_bytes(reader.content)
        reader.read(path)
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        path.write_bytes(reader.mutate(reader.content, draw))
        tried += 1
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        try:
            reader.read(path)
        except InputError:
            refused += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A library's panic is no Exception.
            stack = traceback.extract_tb(error.__traceback__)
            ours = [each for each in stack if "/loopwarden/" in each.filename] or stack
            place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
            if place not in places:
                places.add(place)
                kept = path.rename(FINDS / f"{name}-{len(places)}{reader.suffix}")
                print(f"  {kept.name}: {place}: {error!r:.150}", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{name}: {tried:,} files, {refused:,} refused, {len(places)} finds", flush=True)
    return len(places)


def main(seconds: str = "20", seed: str = "0", *names: str) -> None:
    FINDS.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGPROF, _give_up)
    with tempfile.TemporaryDirectory() as folder:
        plant = scripted.ScriptedPlant(Path(folder))
        readers = capture_readers(plant) | export_readers(plant.folder) | markov_readers()
        warnings.simplefilter("error", RuntimeWarning)
        finds = [
            fuzz(name, readers[name], float(seconds), random.Random(f"{seed} {name}"))
            for name in names or readers
        ]
    sys.exit(any(finds))


if __name__ == "__main__":
    main(*sys.argv[1:])
