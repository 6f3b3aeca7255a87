"""Binary search, for kernels."""

from loopwarden.base.arrays import Array
from loopwarden.base.jit import stream_kernel


@stream_kernel
def lower_bound(keys: Array, key: int) -> int:
    """The index of the first of the sorted `keys` that is not below `key`."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low
