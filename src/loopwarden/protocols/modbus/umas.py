"""UMAS, by which Modicon controllers are engineered. Its maker publishes no specification.

The codes are those on which public dissectors agree. They call a transfer to the controller an
upload; here, as for other controllers, it is a download.
"""

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.jit import stream_kernel
from loopwarden.base.octets import u8
from loopwarden.core.tables import Action
from loopwarden.protocols.modbus.codes import UMAS

_START, _STOP, _DOWNLOAD, _UPLOAD, _WRITES = (
    0x40,
    0x41,
    (0x30, 0x31, 0x32),
    (0x33, 0x34, 0x35),
    (0x21, 0x23, 0x25),
)
# With a password, a request is wrapped: session, this code, a byte, a hash, and the request.
_SIGNED, _SIGNED_REQUEST_AT = 0x38, 35


@stream_kernel
def operation_of(body: Array) -> int:
    """The code of a request that changes or copies something, or NONE."""
    inner = body[_SIGNED_REQUEST_AT:]
    if len(inner) > 2 and u8(body, 1) == _SIGNED and u8(inner, 0) == UMAS:
        body = inner[1:]
    code = u8(body, 1) if len(body) > 1 else NONE
    return NONE if action_of(code) == Action.OTHER else code


@stream_kernel
def action_of(code: int) -> Action:
    if code in (_START, _STOP):
        return Action.STOP if code == _STOP else Action.MODE_CHANGE
    if code in _DOWNLOAD or code in _UPLOAD:
        return Action.DOWNLOAD if code in _DOWNLOAD else Action.UPLOAD
    return Action.WRITE if code in _WRITES else Action.OTHER
