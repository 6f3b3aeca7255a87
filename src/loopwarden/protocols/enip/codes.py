"""The numbers of EtherNet/IP and CIP. The decoy and the simulator speak by them too."""

import numpy as np

from loopwarden.core.tables import Type

ENIP_PORT, IO_PORT = 44818, 2222
HEADER = 24
MAX_MESSAGE = 6144  # The largest connection that Logix grants is of 4,002 bytes.
NOP, LIST_SERVICES, LIST_IDENTITY, LIST_INTERFACES = 0x00, 0x04, 0x63, 0x64
REGISTER_SESSION, UNREGISTER_SESSION, SEND_UNCONNECTED, SEND_CONNECTED = 0x65, 0x66, 0x6F, 0x70
CONNECTED_ADDRESS, CONNECTED_DATA, UNCONNECTED_DATA = 0xA1, 0xB1, 0xB2
SEQUENCED_ADDRESS = 0x8002

GET_ALL, SET_ALL, GET_LIST, SET_LIST, RESET, START, STOP, CREATE, DELETE = range(1, 10)
MULTIPLE, GET_SINGLE, SET_SINGLE, GET_MEMBER, SET_MEMBER = 0x0A, 0x0E, 0x10, 0x18, 0x19
FIRST_VENDOR_SERVICE = 0x32
# Beyond here, the class decides what a code means.
FIND_INSTANCES, READ, WRITE, MODIFY, READ_FRAGMENT, WRITE_FRAGMENT = (
    0x4B,
    0x4C,
    0x4D,
    0x4E,
    0x52,
    0x53,
)
LIST_INSTANCES = 0x55
FORWARD_CLOSE, UNCONNECTED_SEND, FORWARD_OPEN, LARGE_FORWARD_OPEN = 0x4E, 0x52, 0x54, 0x5B
REPLY_BIT = 0x80
PARTIAL, EMBEDDED_ERROR = 0x06, 0x1E  # Statuses that come with data.

IDENTITY, ROUTER, ASSEMBLY, CONNECTION_MANAGER = 0x01, 0x02, 0x04, 0x06
FIRST_VENDOR_CLASS = 0x64
ROUTINE_CLASS = 0x6D  # Of Logix programs' code.
SYMBOL_CLASS = 0x6B  # Logix tags are its instances, whether they are asked for by name or number.
PCCC = 0x67

STRUCTURE = 0xA0
TYPE_CODES = {
    Type.BOOL: (0xC1,),
    Type.INT8: (0xC2,),
    Type.INT16: (0xC3, 0xD8),
    Type.INT32: (0xC4, 0xD6, 0xDB),
    Type.INT64: (0xC5, 0xC0, 0xCC, 0xD7, 0xDF),
    Type.UINT8: (0xC6, 0xD1),
    Type.UINT16: (0xC7, 0xCD, 0xD2),
    Type.UINT32: (0xC8, 0xCE, 0xD3),
    Type.UINT64: (0xC9, 0xD4),
    Type.FLOAT32: (0xCA,),
    Type.FLOAT64: (0xCB,),
}  # The first of each is the plain number. The others are times and strings of bits.
TYPES = np.full(256, Type.RAW, np.uint8)
for _type, _codes in TYPE_CODES.items():
    TYPES[list(_codes)] = _type
