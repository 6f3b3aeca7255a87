"""Hosts as 64-bit keys, so that no table grows with the addresses that an attacker invents.

An IPv4 address is its own key. An IPv6 address is hashed: whoever can forge a collision could more
easily forge the address.
"""

from ipaddress import IPv4Address, IPv6Address, ip_address

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import mix

IPV6_BYTES = 16
_IPV6_MARK = 1 << 62
_IPV4_GROUPS, _IPV4_GROUP_SHIFT = 0xE, 28
# The addresses of recent IPv6 hosts, each in the slot that its key selects.
_IPV6_SLOTS = 1 << 16
_IPV6_HOST = np.dtype([("key", "i8"), ("address", "u1", IPV6_BYTES)])


class Hosts:
    """Turns addresses into keys and keys back into text."""

    def __init__(self) -> None:
        self.ipv6 = np.zeros(_IPV6_SLOTS, _IPV6_HOST)
        self._named: dict[int, str] = {}

    def key(self, address: str) -> int:
        parsed = ip_address(address)
        if isinstance(parsed, IPv4Address):
            return int(parsed)
        key = note_ipv6(self.ipv6, np.frombuffer(parsed.packed, np.uint8), 0)
        self._named[key] = str(parsed)
        return key

    def address(self, key: int) -> str:
        if key < _IPV6_MARK:
            return str(IPv4Address(int(key)))
        if key in self._named:
            return self._named[key]
        slot = self.ipv6[key % _IPV6_SLOTS]
        if slot["key"] != key:
            return f"IPv6 host {key:x}"
        return str(IPv6Address(slot["address"].tobytes()))


@stream_kernel
def note_ipv6(known: Array, data: Array, start: int) -> int:
    """The key of the address at `start`, which is remembered in `known`."""
    key = 1
    for offset in range(IPV6_BYTES):
        key = mix(key, data[start + offset])
    key |= _IPV6_MARK
    slot = known[key % _IPV6_SLOTS]
    if slot["key"] != key:
        slot["key"] = key
        for offset in range(IPV6_BYTES):
            slot["address"][offset] = data[start + offset]
    return key


@stream_kernel
def is_multicast(key: int) -> bool:
    """EtherNet/IP has no multicast over IPv6."""
    return key >> _IPV4_GROUP_SHIFT == _IPV4_GROUPS


def mac_text(mac: int) -> str:
    """
    >>> mac_text(0x0200C0A80101)
    '02:00:c0:a8:01:01'
    """
    return "none" if mac == NONE else int(mac).to_bytes(6).hex(":")
