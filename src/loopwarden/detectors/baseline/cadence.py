"""Follows each I/O stream of a plant: its senders, its sequence numbers, its rate and its pauses.

Captures of real plants lose datagrams, deliver them in bursts and show some twice. So a rate is
taken over a stretch, and only a repetition that comes late or with other content is a fault.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import KeyTable, mix
from loopwarden.base.times import SECOND
from loopwarden.core.plant import Plant
from loopwarden.core.tables import Action
from loopwarden.protocols import registry
from loopwarden.windows.timeline import Block

_STRETCH, _STRETCH_DATAGRAMS = SECOND, 16  # A stretch has at least both.
_ECHO = SECOND // 20  # Translation ports and redundant networks deliver a copy sooner than this.
_REMEMBERED = 16  # Datagrams of each stream.
_SEQUENCE_SPACE = 1 << 32
_ID_SLOTS = 1 << 14


class Breach(IntEnum):
    """The ways in which a datagram can break the order of its stream."""

    NONE = 0
    REPEAT = 1
    REVERSAL = 2
    SECOND_MAC = 3
    SECOND_HOST = 4


# What is found out about each datagram.
DATAGRAM = np.dtype(
    [
        ("packet", "i8"),
        ("span", "i8"),  # Or NONE, if the decoder could not follow it.
        ("stream", "i8"),  # A position among the plant's streams, or NONE.
        ("connection", "i8"),
        ("sequence", "i8"),
        ("breach", "i8"),
        ("before", "i8"),  # The sequence number, MAC or stream that the breach is against.
        ("pause", "i8"),  # Since the datagram before it.
        # If it ends a stretch, the mean intervals of that and of the one before. Otherwise 0.
        ("intervals", "f8", 2),
        ("sent_interval", "f8"),  # Of that stretch, by sequence numbers: lost datagrams count.
    ]
)
_TRACK = np.dtype(
    [
        ("seen", "i8"),
        ("heard", "i8"),  # Whether a datagram came since the recording last began.
        ("destination", "i8"),
        ("connection", "i8"),
        ("sequence", "i8"),
        ("mac", "i8"),
        ("former_mac", "i8"),
        ("former_seen", "i8"),
        ("began", "i8"),  # This and the next two are of the stretch.
        ("arrived", "i8"),
        ("sent", "i8"),
        ("interval", "f8"),
        ("recent", [("sequence", "i8"), ("digest", "u8"), ("time", "i8")], _REMEMBERED),
    ]
)


class _State(NamedTuple):
    tracks: Array
    timeouts: Array
    by_id: Array  # The stream that a destination and an ID last led to, in the slot they select.
    run: Array  # The lap, and the number of windows that gaps have left out.


class Cadence:
    """Follows the I/O streams from block to block, for the learner and the scorer alike."""

    def __init__(self, plant: Plant, timeouts: Array) -> None:
        """After a pause as long as its timeout, a stream may start anew in any way."""
        hosts, streams = plant.hosts, plant.description.streams
        keys = [
            (hosts.key(each.producer), registry.area_of(each.location, hosts)) for each in streams
        ]
        self._streams = KeyTable.of(np.array(keys, np.int64).reshape(-1, 2))
        self._window = plant.window
        self._state = _State(
            np.zeros(len(streams), _TRACK), timeouts, np.full(_ID_SLOTS, NONE), np.full(2, NONE)
        )

    def advance(self, block: Block) -> tuple[Array, Array]:
        """The datagrams, and how long each stream was silent before each window that it missed."""
        batch, datagrams = block.batch, self._datagrams(block)
        silences = np.zeros((len(block.windows), len(self._streams)), np.int64)
        if len(self._streams):
            wire = batch.packets, batch.spans, batch.words, block.stamps
            _follow(self._state, datagrams, wire, block.windows, self._window, silences)
        return datagrams, silences

    def _datagrams(self, block: Block) -> Array:
        batch = block.batch
        if not batch.packets["is_io"].any():
            return np.zeros(0, DATAGRAM)
        is_io = batch.messages["action"] == Action.IO.value
        messages = batch.messages.take(np.flatnonzero(is_io))
        datagrams = np.zeros(len(messages), DATAGRAM)
        datagrams["packet"], datagrams["span"], datagrams["stream"] = messages["packet"], NONE, NONE
        datagrams["connection"] = messages["connection"]
        datagrams["sequence"] = messages["transaction"]
        spans = np.flatnonzero(registry.of_spaces("is_io")[batch.spans["space"]])
        packets = batch.spans["packet"][spans]
        rows = np.searchsorted(messages["packet"], packets)
        datagrams["span"][rows] = spans
        producers = batch.packets["server"][packets]
        datagrams["stream"][rows] = self._streams.find(producers, batch.spans["area"][spans])
        return datagrams


@stream_kernel
def _follow(
    state: _State,
    datagrams: Array,
    wire: tuple[Array, Array, Array, Array],
    windows: Array,
    width: int,
    silences: Array,
) -> None:
    packets, spans, words, stamps = wire
    row = 0
    for closed in range(len(windows) + 1):
        while row < len(datagrams):
            datagram = datagrams[row]
            stamp, packet = stamps[datagram["packet"]], packets[datagram["packet"]]
            if closed < len(windows) and stamp["window"] > windows[closed]["window"]:
                break
            _notice_gap(state, stamp, width)
            if datagram["stream"] == NONE:
                _find_owner(state, datagram, packet, stamp["time"])
            else:
                span = spans[datagram["span"]]
                payload = words[span["values"] :][: span["count"]]
                _take(state, datagram, packet, _digest(payload), stamp["time"])
            row += 1
        if closed < len(windows):
            _notice_gap(state, windows[closed], width)
            for stream in range(len(state.tracks)):
                silence = windows[closed]["time"] - state.tracks[stream]["seen"]
                silences[closed, stream] = max(silence, 0)


@stream_kernel
def _notice_gap(state: _State, stamp: Row, width: int) -> None:
    left_out = stamp["time"] // width - stamp["window"]
    if state.run[0] != stamp["lap"] or state.run[1] != left_out:
        state.run[0], state.run[1] = stamp["lap"], left_out
        for stream in range(len(state.tracks)):
            track = state.tracks[stream]
            track["seen"], track["heard"] = (stamp["time"] // width + 1) * width, False


@stream_kernel
def _digest(payload: Array) -> int:
    digest = np.uint64(0)
    for index in range(len(payload)):
        digest = digest * np.uint64(0x100000001B3) + np.uint64(payload[index])
    return digest  # type: ignore[return-value]


@stream_kernel
def _id_slot(packet: Row, datagram: Row) -> int:
    return mix(packet["client"] << 1, datagram["connection"] << 30) % _ID_SLOTS


@stream_kernel
def _find_owner(state: _State, datagram: Row, packet: Row, time: int) -> None:
    """A consumer knows a stream by its ID alone, so it would take this datagram for that one's."""
    owner = state.by_id[_id_slot(packet, datagram)]
    if owner != NONE and datagram["span"] != NONE:
        track = state.tracks[owner]
        is_same = track["destination"] == packet["client"]
        is_same = is_same and track["connection"] == datagram["connection"]
        if is_same and track["heard"] and time - track["seen"] <= state.timeouts[owner]:
            datagram["breach"], datagram["before"] = Breach.SECOND_HOST.value, owner


@stream_kernel
def _take(state: _State, datagram: Row, packet: Row, digest: int, time: int) -> None:
    stream, sequence = datagram["stream"], datagram["sequence"]
    track, timeout = state.tracks[stream], state.timeouts[stream]
    datagram["pause"] = pause = time - track["seen"] if track["heard"] else 0
    like = track["recent"][sequence % _REMEMBERED]
    half = _SEQUENCE_SPACE // 2
    step = (sequence - track["sequence"] + half) % _SEQUENCE_SPACE - half
    if not track["heard"] or track["connection"] != datagram["connection"] or pause > timeout:
        _begin(track, datagram, packet, time)
        state.by_id[_id_slot(packet, datagram)] = stream
    elif step > 0:
        _count(track, datagram, step, time)
    elif like["sequence"] == sequence and like["digest"] == digest and time - like["time"] <= _ECHO:
        return
    elif like["sequence"] != sequence and -step < _REMEMBERED and pause <= _ECHO:
        sequence = track["sequence"]  # It was overtaken.
        track["arrived"] += 1
    else:
        datagram["breach"] = Breach.REVERSAL.value if step else Breach.REPEAT.value
        datagram["before"] = track["sequence"]
        _end_stretch(track, time, 0.0)
    if packet["mac"] != track["mac"]:
        if packet["mac"] == track["former_mac"] and time - track["former_seen"] <= timeout:
            datagram["breach"], datagram["before"] = Breach.SECOND_MAC.value, track["mac"]
        track["former_mac"], track["former_seen"] = track["mac"], track["seen"]
    track["mac"], track["sequence"], track["seen"] = packet["mac"], sequence, time
    if like["sequence"] != datagram["sequence"] or like["digest"] != digest:
        like["sequence"], like["digest"], like["time"] = datagram["sequence"], digest, time


@stream_kernel
def _begin(track: Row, datagram: Row, packet: Row, time: int) -> None:
    track["heard"], track["connection"] = True, datagram["connection"]
    track["destination"] = packet["client"]
    track["mac"] = track["former_mac"] = packet["mac"]
    for slot in range(_REMEMBERED):
        track["recent"][slot]["sequence"] = NONE
    _end_stretch(track, time, 0.0)


@stream_kernel
def _count(track: Row, datagram: Row, step: int, time: int) -> None:
    track["arrived"] += 1
    track["sent"] += step
    length = time - track["began"]
    if length >= _STRETCH and track["arrived"] >= _STRETCH_DATAGRAMS:
        interval = length / track["arrived"]
        if track["interval"]:
            datagram["intervals"][0], datagram["intervals"][1] = interval, track["interval"]
            datagram["sent_interval"] = length / track["sent"]
        _end_stretch(track, time, interval)


@stream_kernel
def _end_stretch(track: Row, time: int, interval: float) -> None:
    track["began"], track["interval"] = time, interval
    track["arrived"] = track["sent"] = 0
