"""What a CIP request is for, by its service and class.

The codes are those of CIP and of Rockwell's Logix 5000 Data Access manual. What Logix does with its
other classes is not published, and is taken from captures of its programming software.
"""

from loopwarden.base.arrays import Array
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import u8
from loopwarden.core.tables import Action
from loopwarden.protocols.enip.codes import (
    CONNECTION_MANAGER,
    CREATE,
    DELETE,
    FIND_INSTANCES,
    FIRST_VENDOR_CLASS,
    FIRST_VENDOR_SERVICE,
    FORWARD_CLOSE,
    FORWARD_OPEN,
    GET_ALL,
    GET_LIST,
    GET_MEMBER,
    GET_SINGLE,
    IDENTITY,
    LARGE_FORWARD_OPEN,
    LIST_INSTANCES,
    MODIFY,
    MULTIPLE,
    PCCC,
    READ,
    READ_FRAGMENT,
    RESET,
    ROUTINE_CLASS,
    SET_ALL,
    SET_LIST,
    SET_MEMBER,
    SET_SINGLE,
    STOP,
    SYMBOL_CLASS,
    WRITE,
    WRITE_FRAGMENT,
)

_FILE, _INITIATE_DOWNLOAD = 0x37, 0x4C
_FIRMWARE_CLASS, _FIRMWARE_SERVICES = 0xA1, (0x4B, 0x4D)  # Begin an update; a part of it.
_NETWORK_CLASSES = 0xF5, 0xF6  # TCP/IP Interface and Ethernet Link.
_EXECUTE_PCCC = 0x4B
_TEMPLATE = 0x6C
_CONTROLLER_CLASSES = (IDENTITY, 0x64, 0x8E)  # Trends and axes are started and stopped routinely.
_PROGRAM_CLASSES = (0x68, 0x69, 0x6A, SYMBOL_CLASS, _TEMPLATE, ROUTINE_CLASS, 0x70, 0x8D, 0x338)
_ROUTINE_READS = (READ, 0x4F, READ_FRAGMENT)

# PCCC is the protocol of PLC-5, SLC and MicroLogix controllers. Offsets are after the sender's ID.
_PCCC_FUNCTION_AT, _PCCC_COMMAND = 4, 0x0F
_PCCC_READS = (0x01, 0x04, 0x68, 0xA1, 0xA2, 0xA7)
_PCCC_WRITES = (0x00, 0x02, 0x03, 0x26, 0x67, 0x79, 0xA9, 0xAA, 0xAB, 0xAF)
_PCCC_MODES, _PCCC_DOWNLOADS, _PCCC_UPLOADS = (
    (0x3A, 0x80),
    (0x05, 0x11, 0x50, 0x52, 0x88, 0x8F),
    (0x06, 0x53),
)


@stream_kernel
def action_of(service: int, target: int, body: Array) -> Action:
    """`target` is the class that the request is addressed to."""
    if service < FIRST_VENDOR_SERVICE:
        return _common_action(service, target)
    if target == SYMBOL_CLASS:
        if service in (READ, READ_FRAGMENT):
            return Action.READ
        if service in (WRITE, WRITE_FRAGMENT, MODIFY):
            return Action.WRITE
        return Action.LIST_TAGS if service in (FIND_INSTANCES, LIST_INSTANCES) else Action.OTHER
    if target == CONNECTION_MANAGER:
        is_connection = service in (FORWARD_OPEN, LARGE_FORWARD_OPEN, FORWARD_CLOSE)
        return Action.CONNECT if is_connection else Action.OTHER
    if target == ROUTINE_CLASS and service in _ROUTINE_READS:
        return Action.READ
    if target == _FIRMWARE_CLASS and service in _FIRMWARE_SERVICES:
        return Action.FIRMWARE
    if target == _FILE and service == _INITIATE_DOWNLOAD:
        return Action.DOWNLOAD
    if target == PCCC and service == _EXECUTE_PCCC:
        return _pccc_action(body)
    return Action.READ if service == READ and target >= FIRST_VENDOR_CLASS else Action.OTHER


@stream_kernel
def _common_action(service: int, target: int) -> Action:
    if service == GET_ALL and target == IDENTITY:
        return Action.IDENTIFY
    if service in (GET_ALL, GET_LIST, GET_SINGLE, GET_MEMBER):
        return Action.READ
    if service in (SET_ALL, SET_LIST, SET_SINGLE, SET_MEMBER):
        return Action.NETWORK if target in _NETWORK_CLASSES else Action.WRITE
    if service == MULTIPLE:
        return Action.BUNDLE
    if service in (CREATE, DELETE) and target in _PROGRAM_CLASSES:
        return Action.DOWNLOAD
    if RESET <= service <= STOP and target in _CONTROLLER_CLASSES:
        if service == RESET:
            return Action.RESET
        return Action.STOP if service == STOP else Action.MODE_CHANGE
    return Action.OTHER


@stream_kernel
def _pccc_action(body: Array) -> Action:
    start = u8(body, 0) if len(body) else 0
    if start + _PCCC_FUNCTION_AT >= len(body) or u8(body, start) != _PCCC_COMMAND:
        return Action.OTHER
    function = u8(body, start + _PCCC_FUNCTION_AT)
    if function in _PCCC_READS:
        return Action.READ
    if function in _PCCC_WRITES:
        return Action.WRITE
    if function in _PCCC_MODES:
        return Action.MODE_CHANGE
    if function in _PCCC_DOWNLOADS:
        return Action.DOWNLOAD
    return Action.UPLOAD if function in _PCCC_UPLOADS else Action.OTHER


@stream_kernel
def describes_program(target: int) -> bool:
    """Whether a class's attributes are names and layouts, and so no process values."""
    return target in (SYMBOL_CLASS, _TEMPLATE, ROUTINE_CLASS)
