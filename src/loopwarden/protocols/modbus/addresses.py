"""The tables of Modbus, and how engineers write their addresses."""

import re

from loopwarden.protocols.contract import Encoding, Space

COIL, DISCRETE, INPUT, HOLDING, ENRON = 0, 1, 2, 3, 8
SPACES = (
    Space(COIL, "coil", "coil", Encoding.BITS),
    Space(DISCRETE, "discrete", "discrete input", Encoding.BITS, is_writable=False),
    Space(INPUT, "input", "input register", Encoding.REGISTERS, is_writable=False),
    Space(HOLDING, "holding", "holding register", Encoding.REGISTERS),
    Space(ENRON, "enron", "32-bit register", Encoding.POINTS),
)
_REFERENCE_TABLES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}


def parse_reference(reference: str) -> tuple[str, int]:
    """The table and wire address of a traditional reference, which counts from 1.

    >>> parse_reference("40001"), parse_reference("300101")
    (('holding', 0), ('input', 100))
    """
    if not re.fullmatch(r"[0134][0-9]{4,5}", reference) or not 0 < int(reference[1:]) <= 0x10000:
        raise ValueError(
            f"{reference!r} is not a Modbus reference such as 40001 or 400001: "
            "0, 1, 3 or 4, then four or five digits that count from 1"
        )
    return _REFERENCE_TABLES[reference[0]], int(reference[1:]) - 1
