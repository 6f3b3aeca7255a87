"""Reads a Linux interface through a TPACKET_V3 ring (see linux/if_packet.h). It never sends."""

import mmap
import socket
import struct
import sys
import time
from collections.abc import Iterator

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.errors import InputError
from loopwarden.base.jit import stream_kernel
from loopwarden.base.times import SECOND, iso_seconds
from loopwarden.capture.containers import FRAME
from loopwarden.capture.merging import CHUNK_BYTES, Chunk
from loopwarden.core.plant import Plant
from loopwarden.monitor.sources.contract import Item, Tick
from loopwarden.monitor.store.database import Store

_SOL_PACKET, _ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _VERSION = 263, 1, 5, 6, 10
_IGNORE_OUTGOING, _TPACKET_V3, _PROMISCUOUS, _ALL_PROTOCOLS = 23, 2, 1, 3
_HARDWARE_ETHERNET, _HARDWARE_LOOPBACK, _LINK_ETHERNET, _LINK_RAW = 1, 772, 1, 101
# Two seconds of 200,000 small packets a second. A block holds the largest offloaded segment.
_BLOCK_BYTES, _BLOCKS, _FRAME_BYTES = 1 << 18, 256, 2048
_BLOCK_MILLISECONDS = 50  # After this the kernel hands over a block that is not full.
_LAG = SECOND // 4  # By then it has surely done so.
# Positions in tpacket_block_desc and tpacket3_hdr, in 32-bit words.
_STATUS, _PACKETS, _FIRST_AT, _USED = 2, 3, 4, 5
_NEXT_AT, _SECONDS, _NANOSECONDS, _CAPTURED, _LENGTH, _LINK_AT = 0, 1, 2, 3, 4, 6
_WORD, _OURS = 4, 1


class Interface:
    """Gives the packets that a network interface receives."""

    is_live, out_of_view = True, None

    def __init__(self, name: str) -> None:
        if sys.platform != "linux":
            raise InputError(
                "--interface needs Linux; elsewhere, capture to a folder and --follow it"
            )
        self.name, self.drops = name, 0
        self.troubles: dict[str, str] = {}
        self.notices: list[str] = []
        self._last_read = time.time_ns()
        self._open()

    def _open(self) -> None:
        try:
            self._index = socket.if_nametoindex(self.name)
        except OSError as error:
            names = ", ".join(name for _, name in socket.if_nameindex())
            raise InputError(f"there is no interface {self.name}; there are {names}") from error
        try:
            self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        except PermissionError as error:
            raise InputError(f"reading {self.name} needs the capability CAP_NET_RAW") from error
        frames = _BLOCKS * _BLOCK_BYTES // _FRAME_BYTES
        ring = struct.pack(
            "7I", _BLOCK_BYTES, _BLOCKS, _FRAME_BYTES, frames, _BLOCK_MILLISECONDS, 0, 0
        )
        self._socket.bind((self.name, 0))
        hardware = self._socket.getsockname()[3]
        is_ethernet = hardware in (_HARDWARE_ETHERNET, _HARDWARE_LOOPBACK)
        self._link = _LINK_ETHERNET if is_ethernet else _LINK_RAW
        # Loopback shows each packet going out and coming in.
        self._socket.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, hardware == _HARDWARE_LOOPBACK)
        self._socket.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
        self._socket.setsockopt(_SOL_PACKET, _RX_RING, ring)
        membership = struct.pack("iHH8s", self._index, _PROMISCUOUS, 0, b"")
        self._socket.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)
        memory = mmap.mmap(self._socket.fileno(), _BLOCKS * _BLOCK_BYTES)
        self._ring, self._next = np.frombuffer(memory, np.uint32).reshape(_BLOCKS, -1), 0
        self._socket.bind((self.name, _ALL_PROTOCOLS))

    def __str__(self) -> str:
        return f"interface {self.name}"

    def poll(self) -> Iterator[Item]:
        started, blocks, size = time.time_ns(), [], 0
        while size < CHUNK_BYTES and (block := self._ring[self._next])[_STATUS] & _OURS:
            blocks.append(block[: block[_USED] // _WORD + 1].copy())
            block[_STATUS] = 0
            size, self._next = size + blocks[-1].nbytes, (self._next + 1) % _BLOCKS
        self.drops += struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))[1]
        if count := sum(int(block[_PACKETS]) for block in blocks):
            words, frames = np.concatenate(blocks), np.empty(count, FRAME)
            _find_frames(words, np.cumsum([0, *map(len, blocks[:-1])]), frames)
            frames["link"], self._last_read = self._link, started
            yield Chunk(words.view(np.uint8), frames)
        else:
            self._reopen_if_replaced()
        if size < CHUNK_BYTES:
            yield Tick(started - _LAG)

    def _reopen_if_replaced(self) -> None:
        """An adapter that was unplugged comes back under its name, with another number."""
        index = {name: index for index, name in socket.if_nameindex()}.get(self.name)
        self.troubles = {} if index else {self.name: f"The interface {self.name} is gone"}
        if index and index != self._index:
            self.close()
            self._open()
            self.notices.append(
                f"The interface {self.name} was made anew. Nothing was seen of it from "
                f"{iso_seconds(self._last_read)} to {iso_seconds(time.time_ns())}."
            )

    def replay(self) -> Iterator[Item]:
        return iter(())

    def revise(self, plant: Plant) -> None:
        """It gives all packets, whatever the model."""

    def save(self, store: Store) -> None:
        """There is no position to go back to."""

    def saved(self) -> None:
        """As `save`."""

    def close(self) -> None:
        del self._ring
        self._socket.close()


def compile_kernels() -> None:
    _find_frames(np.zeros(0, np.uint32), np.zeros(0, np.int64), np.empty(0, FRAME))


@stream_kernel
def _find_frames(words: Array, blocks: Array, frames: Array) -> None:
    row = 0
    for number in range(len(blocks)):
        block = blocks[number]
        at = block + np.int64(words[block + _FIRST_AT]) // _WORD
        for _ in range(words[block + _PACKETS]):
            frame = frames[row]
            frame["time"] = np.int64(words[at + _SECONDS]) * SECOND + words[at + _NANOSECONDS]
            frame["start"] = at * _WORD + (np.int64(words[at + _LINK_AT]) & 0xFFFF)
            frame["captured"], frame["length"] = words[at + _CAPTURED], words[at + _LENGTH]
            row, at = row + 1, at + np.int64(words[at + _NEXT_AT]) // _WORD
