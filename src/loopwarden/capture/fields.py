"""What the headers of one frame say, filled in layer by layer."""

import numpy as np

from loopwarden.base.arrays import Row
from loopwarden.base.jit import stream_kernel
from loopwarden.core.tables import Fault

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10

HEADERS = np.dtype(
    [
        ("source", "i8"),
        ("destination", "i8"),
        ("mac", "i8"),
        ("transport", "i8"),
        ("source_port", "i8"),
        ("destination_port", "i8"),
        ("sequence", "i8"),
        ("acknowledged", "i8"),
        ("flags", "i8"),
        ("start", "i8"),  # What is left of the frame after the headers that have been read.
        ("end", "i8"),
        ("fault", "i8"),
        ("tunnel_source", "i8"),  # Of the outermost tunnel, or NONE.
        ("tunnel_destination", "i8"),
        # Of a fragment: the number of its datagram, its place in that, and where its bytes start.
        ("datagram", "i8"),
        ("offset", "i8"),
        ("is_last", "i8"),
        ("fragment_start", "i8"),
    ]
)


@stream_kernel
def holds(found: Row, size: int) -> bool:
    if found["end"] - found["start"] < size:
        found["fault"] = Fault.CUT_SHORT.value
        return False
    return True
