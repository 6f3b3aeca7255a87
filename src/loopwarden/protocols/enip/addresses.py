"""The address spaces of EtherNet/IP, and places in them as text."""

import re
from typing import Any

from loopwarden.base.arrays import Row
from loopwarden.core.location import Location
from loopwarden.core.tables import Batch
from loopwarden.protocols.contract import Encoding, Space
from loopwarden.protocols.enip.paths import INDEXED_AT, indexed, path_at, path_key, split_index

ELEMENTS, BITS, BYTES, IO_BYTES = 4, 5, 6, 7
SPACES = (
    # The elements of a Logix tag, whose type comes with their values.
    Space(ELEMENTS, "tag", "element", Encoding.POINTS, is_named=True),
    # Single bits of those, as they are written.
    Space(BITS, "bit", "bit", Encoding.POINTS, is_named=True),
    # Of a structure, an attribute or a vendor's reply.
    Space(BYTES, "bytes", "byte", Encoding.BYTES, is_named=True),
    Space(IO_BYTES, "io", "byte", Encoding.BYTES, is_named=True, is_writable=False, is_io=True),
)
BITS_PER_ELEMENT = 64  # The addresses that each element of a tag has in the space of bits.
_PLACE = re.compile(
    r"(?P<path>.+?)(\+(?P<byte>\d{1,9}))?(\.(?P<bit>\d{1,2}))?", re.ASCII | re.DOTALL
)


def parse_place(text: str) -> dict[str, Any]:
    """The fields of a `Location` from its text.

    >>> parse_place("Row[3]")
    {'table': 'tag', 'path': 'Row', 'address': 3}
    >>> parse_place("Pump+4.1")
    {'table': 'bytes', 'path': 'Pump', 'address': 4, 'bit': 1}
    """
    if not (parts := _PLACE.fullmatch(text.strip())):
        raise ValueError("the path is empty")
    path, bit = parts["path"], {"bit": int(parts["bit"])} if parts["bit"] else {}
    if path.startswith("io/") or parts["byte"] or ("@" in path and "@0x6b" not in path.lower()):
        table = "io" if path.startswith("io/") else "bytes"
        return {"table": table, "path": path, "address": int(parts["byte"] or 0)} | bit
    path, index = split_index(path)
    return {"table": "tag", "path": path, "address": index or 0} | bit


def place_text(location: Location, is_array: bool) -> str:
    """The reverse of `parse_place`.

    >>> place_text(Location(protocol="enip", **parse_place("io/multicast/36+4.2")), False)
    'io/multicast/36+4.2'
    """
    index, bit = location.address, location.bit
    if location.table == "bit":
        index, bit = divmod(index, BITS_PER_ELEMENT)
    if location.table in ("bytes", "io"):
        text = f"{location.path}+{index}"
    else:
        text = indexed(location.path, index) if is_array or index else location.path
    return text if bit is None else f"{text}.{bit}"


def span_text(batch: Batch, span: Row) -> str:
    """As in the name of the first tag that the span of a request could hold."""
    path, index, bit = path_at(batch.words, span["path"]), int(span["address"]), ""
    is_array = batch.words[span["path"] + INDEXED_AT]
    if span["space"] == BYTES:
        index = span["area"] - path_key(path)
    elif span["space"] == BITS:
        index, bit = index // BITS_PER_ELEMENT, f".{index % BITS_PER_ELEMENT}"
    else:
        is_array = is_array or span["count"] > 1
    return (indexed(path, index) if is_array or index else path) + bit
