"""What people call the functions of Modbus."""

from loopwarden.base.arrays import NONE
from loopwarden.protocols.modbus.codes import MASK_WRITE

_FUNCTIONS = {
    1: "read coils",
    2: "read discrete inputs",
    3: "read holding registers",
    4: "read input registers",
    5: "write coil",
    6: "write register",
    7: "read exception status",
    8: "diagnostics",
    11: "get event counter",
    12: "get event log",
    15: "write coils",
    16: "write registers",
    17: "report server ID",
    20: "read file record",
    21: "write file record",
    22: "mask write register",
    23: "read and write registers",
    24: "read FIFO queue",
    43: "device identification",
    90: "UMAS",
}


def function_name(code: int, subcode: int = NONE) -> str:
    """
    >>> function_name(6), function_name(8, 10), function_name(99)
    ('function 6 (write register)', 'function 8/10 (diagnostics)', 'function 99')
    """
    if code == MASK_WRITE and subcode != NONE:
        return f"function {code} ({_FUNCTIONS[code]}) for the bits 0x{subcode:04X}"
    name = f"function {code}" if subcode == NONE else f"function {code}/{subcode}"
    return f"{name} ({_FUNCTIONS[code]})" if code in _FUNCTIONS else name
