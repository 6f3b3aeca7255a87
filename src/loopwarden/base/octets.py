"""Integers from bytes, for kernels."""

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.jit import bulk_kernel, stream_kernel


@stream_kernel
def u8(data: Array, start: int) -> int:
    # The index is unsigned, so that a negative one fails and does not count from the end. The
    # result is signed, because Numba makes a float of any sum of signed and unsigned ones.
    return np.int64(data[np.uint64(start)])  # type: ignore[return-value]


@stream_kernel
def u16(data: Array, start: int) -> int:
    return u8(data, start) << 8 | u8(data, start + 1)


@stream_kernel
def u32(data: Array, start: int) -> int:
    return u16(data, start) << 16 | u16(data, start + 2)


@stream_kernel
def u48(data: Array, start: int) -> int:
    return u16(data, start) << 32 | u32(data, start + 2)


@stream_kernel
def ordered_u16(data: Array, start: int, big_endian: bool) -> int:
    return u16(data, start) if big_endian else u8(data, start + 1) << 8 | u8(data, start)


@stream_kernel
def ordered_u32(data: Array, start: int, big_endian: bool) -> int:
    first, second = ordered_u16(data, start, big_endian), ordered_u16(data, start + 2, big_endian)
    return first << 16 | second if big_endian else second << 16 | first


@stream_kernel
def little_u16(data: Array, start: int) -> int:
    return u8(data, start + 1) << 8 | u8(data, start)


@stream_kernel
def little_u32(data: Array, start: int) -> int:
    return little_u16(data, start + 2) << 16 | little_u16(data, start)


@bulk_kernel
def copy(target: Array, source: Array) -> int:
    """Copy as much as both hold, and say how much."""
    size = min(len(target), len(source))
    for index in range(size):
        target[index] = source[index]
    return size


@bulk_kernel
def read_words(words: Array, data: Array) -> None:
    """Fill `words` from pairs of bytes, the high one first, for as long as there are any."""
    for index in range(min(len(words), len(data) // 2)):
        words[index] = data[2 * index] << 8 | data[2 * index + 1]


@bulk_kernel
def read_bits(words: Array, data: Array) -> None:
    """The same from bits, the lowest of each byte first."""
    for index in range(min(len(words), 8 * len(data))):
        words[index] = data[index >> 3] >> (index & 7) & 1


@bulk_kernel
def fill(target: Array, value: int) -> int:
    for index in range(len(target)):
        target[index] = value
    return len(target)
