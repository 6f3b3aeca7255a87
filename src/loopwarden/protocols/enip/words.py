"""What people call the commands of EtherNet/IP and the services of CIP."""

from loopwarden.base.arrays import NONE

_COMMANDS = {
    0x00: "NOP",
    0x04: "List Services",
    0x63: "List Identity",
    0x64: "List Interfaces",
    0x65: "Register Session",
    0x66: "Unregister Session",
}
_CIP_SERVICES = {
    0x01: "Get Attributes All",
    0x02: "Set Attributes All",
    0x03: "Get Attribute List",
    0x04: "Set Attribute List",
    0x05: "Reset",
    0x06: "Start",
    0x07: "Stop",
    0x08: "Create",
    0x09: "Delete",
    0x0A: "Multiple Service Packet",
    0x0D: "Apply Attributes",
    0x0E: "Get Attribute Single",
    0x10: "Set Attribute Single",
    0x15: "Restore",
    0x16: "Save",
}
_CLASS_SERVICES = {
    (0x67, 0x4B): "Execute PCCC",
    (0x6B, 0x4C): "Read Tag",
    (0x6B, 0x4D): "Write Tag",
    (0x6B, 0x4E): "Read Modify Write Tag",
    (0x6B, 0x52): "Read Tag Fragmented",
    (0x6B, 0x53): "Write Tag Fragmented",
    (0x6B, 0x55): "Get Instance Attribute List",
}


def cip_service_name(code: int, target: int) -> str:
    """
    >>> cip_service_name(0x4D, 0x6B), cip_service_name(0x4D, 0x6C)
    ('service 0x4d (Write Tag) of class 0x6b', 'service 0x4d of class 0x6c')
    >>> cip_service_name(0x63, NONE)
    'command 0x63 (List Identity)'
    """
    if target == NONE:
        return f"command {code:#04x}" + (f" ({_COMMANDS[code]})" if code in _COMMANDS else "")
    name = _CIP_SERVICES.get(code) or _CLASS_SERVICES.get((target, code))
    return f"service {code:#04x}{f' ({name})' if name else ''} of class {target:#04x}"
