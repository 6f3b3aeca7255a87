"""Messages and samples as CSV, Parquet or frames, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.files import replacing
from loopwarden.base.keys import KeyTable
from loopwarden.base.text import inert
from loopwarden.core.hosts import Hosts
from loopwarden.core.plant import Tag
from loopwarden.core.tables import SAMPLE, Access, Action, Batch, Role
from loopwarden.protocols import registry

Target = Path | list[pl.DataFrame]

_NUMBERS = (
    "subcode",
    "unit",
    "transaction",
    "address",
    "count",
    "exception",
    "command",
    "connection",
)
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.6fZ"


class MessageTable:
    """Writes a row for each message."""

    def __init__(self, target: Target, hosts: Hosts, stack: ExitStack) -> None:
        self._hosts, self._is_text = hosts, _is_csv(target)
        self._write = stack.enter_context(_table(target))
        self.add(Batch.empty())  # An empty table has its columns too.

    def add(self, batch: Batch) -> None:
        messages = batch.messages.take(np.flatnonzero(~batch.messages["inner"]))
        packets = batch.packets.take(messages["packet"])
        roles = _words(Role, messages["role"])
        columns = {
            "time": _times(packets["time"], self._is_text),
            "frame": batch.first_frame + messages["packet"].astype(np.int64),
            "protocol": _named(
                {each.id: each.name for each in registry.protocols()}, packets["protocol"]
            ),
            "client": self._addresses(packets["client"]),
            "server": self._addresses(packets["server"]),
            "direction": roles.set(pl.Series(messages["action"] == Action.IO.value), "io"),
            "code": messages["code"].copy(),
            "action": _words(Action, messages["action"]),
            **{name: messages[name].astype(np.int64) for name in _NUMBERS},
            "path": self._paths(batch.words, messages["path"].copy(), packets),
            "malformed": messages["malformed"].copy(),
        }
        blanks = _blanks(messages, packets).items()
        self._write(
            pl.DataFrame(columns).with_columns(
                pl.when(pl.Series(~rows)).then(name).alias(name) for name, rows in blanks
            )
        )

    def _paths(self, words: Array, starts: Array, packets: Array) -> pl.Series:
        texts: list[str | None] = [None]
        numbers = np.zeros(len(starts), np.int64)
        for protocol in registry.among(packets):
            rows = (packets["protocol"] == protocol.id) & (starts != NONE)
            paths, own = protocol.paths(words, starts[rows])
            numbers[rows] = len(texts) + own
            texts += map(inert, paths) if self._is_text else paths
        return pl.Series(texts, dtype=pl.String).gather(numbers)

    def _addresses(self, keys: Array) -> pl.Series:
        distinct = KeyTable(1, len(keys))
        numbers = distinct.add(keys)
        names = [self._hosts.address(key) for key in distinct.keys[:, 0].tolist()]
        return pl.Series(names, dtype=pl.String).gather(numbers)


class SampleTable:
    """Writes a row for each value that was read or written."""

    def __init__(self, target: Target, tags: Sequence[Tag], stack: ExitStack) -> None:
        self._is_text = _is_csv(target)
        names = [inert(tag.name) if self._is_text else tag.name for tag in tags]
        self._names = pl.Series(names, dtype=pl.String)
        self._write = stack.enter_context(_table(target))
        self.add(np.empty(0, np.int64), np.empty(0, SAMPLE))

    def add(self, times: Array, samples: Array) -> None:
        columns = {
            # Spelling out a time is slow, and a packet's samples share theirs.
            "time": _times(times, self._is_text).gather(samples["record"].copy()),
            "tag": self._names.gather(samples["tag"].copy()),
            "value": samples["value"].copy(),
            "access": _words(Access, samples["access"]),
        }
        self._write(pl.DataFrame(columns))


def _is_csv(target: Target) -> bool:
    return isinstance(target, Path) and target.suffix.lower() == ".csv"


def _times(times: Array, as_text: bool) -> pl.Series:
    series = pl.Series(times.copy()).cast(pl.Datetime("ns", "UTC"))
    return series.dt.strftime(_TIME_FORMAT) if as_text else series


def _blanks(messages: Array, packets: Array) -> dict[str, Array]:
    """For each column that may not apply, the rows in which it does not."""
    blanks = {name: messages[name] == NONE for name in ("subcode", "address", "exception")}
    blanks["count"] = blanks["address"] & (messages["action"] != Action.BUNDLE.value)
    blanks["connection"] = messages["connection"] == 0
    for protocol in registry.among(packets):
        is_own = packets["protocol"] == protocol.id
        for name, rows in protocol.blanks(messages).items():
            blanks[name] = blanks.get(name, False) | (is_own & rows)
    return blanks


def _words(members: type[IntEnum], values: Array) -> pl.Series:
    return _named({member.value: member.name.lower() for member in members}, values)


def _named(names: dict[int, str], numbers: Array) -> pl.Series:
    return pl.Series(list(map(names.get, range(max(names) + 1)))).gather(numbers.copy())


@contextmanager
def _table(target: Target) -> Iterator[Callable[[pl.DataFrame], object]]:
    if isinstance(target, list):
        yield target.append
        return
    with replacing(target) as file:
        if _is_csv(target):
            yield lambda frame: frame.write_csv(file, include_header=file.tell() == 0)
            return
        # Polars cannot append to a Parquet file, but it can stream many into one.
        with TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            parts: list[Path] = []

            def add(frame: pl.DataFrame) -> None:
                parts.append(Path(folder) / f"{len(parts)}.parquet")
                frame.write_parquet(parts[-1], compression="lz4", statistics=False)

            yield add
            pl.scan_parquet(parts, glob=False).sink_parquet(file)
