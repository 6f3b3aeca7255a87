"""The protocols that Loopwarden decodes. This is the only module that imports their packages."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.core.hosts import Hosts
from loopwarden.core.location import Location
from loopwarden.core.tables import NO_PROTOCOL
from loopwarden.protocols.contract import Protocol, Space
from loopwarden.protocols.enip.protocol import EtherNetIp
from loopwarden.protocols.modbus.protocol import Modbus

_MOST_SPACES = 128

_BY_ID: dict[int, Protocol] = {}
_SPACES: dict[int, Space] = {}


def register(protocol: Protocol) -> None:
    """From now on, every command knows `protocol`."""
    if protocol.id in _BY_ID or not 0 < protocol.id < 256 or protocol.name in default_ports():
        raise ValueError(f"{protocol.title} needs an id and a name of its own")
    spaces = {space.id: space for space in protocol.spaces if 0 <= space.id < _MOST_SPACES}
    if len(spaces.keys() - _SPACES.keys()) < len(protocol.spaces):
        raise ValueError(f"each address space of {protocol.title} needs an id of its own")
    _BY_ID[protocol.id] = protocol
    _SPACES.update(spaces)
    of_spaces.cache_clear()


def protocols() -> list[Protocol]:
    return list(_BY_ID.values())


def default_ports() -> dict[str, tuple[int, ...]]:
    return {protocol.name: protocol.ports for protocol in protocols()}


def by_id(number: int) -> Protocol:
    return _BY_ID[int(number)]


def by_name(name: str) -> Protocol:
    return {protocol.name: protocol for protocol in protocols()}[name]


def among(packets: Array) -> list[Protocol]:
    """The protocols of some packets."""
    present = np.flatnonzero(np.bincount(packets["protocol"])).tolist()
    return [by_id(number) for number in present if number != NO_PROTOCOL]


def space_by_id(number: int) -> Space:
    return _SPACES[int(number)]


def owner_of(space: int) -> Protocol:
    """The protocol that has the space with this id."""
    return next(protocol for protocol in protocols() if space_by_id(space) in protocol.spaces)


def space_of(location: Location) -> Space:
    return by_name(location.protocol).space_named(location.table)


def check(location: Location) -> None:
    """Raise ValueError if no value can lie there, or LookupError if there is no such space."""
    space_of(location)
    by_name(location.protocol).check(location)


def area_of(location: Location, hosts: Hosts) -> int | None:
    return by_name(location.protocol).area_of(location, hosts)


@cache
def of_spaces(attribute: str) -> Array:
    """One attribute of every space, by id."""
    values = np.array([getattr(space, attribute) for space in _SPACES.values()])
    table = np.zeros(_MOST_SPACES, values.dtype)
    table[list(_SPACES)] = values
    return table


def locate(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a tag in a site file, with its place as those of a `Location`.

    >>> locate({"reference": "30002"})
    {'table': 'input', 'address': 1, 'protocol': 'modbus'}
    """
    for protocol in protocols():
        is_wanted = given.get("protocol", protocol.name) == protocol.name
        if is_wanted and (found := protocol.locate(given)) is not None:
            return found | {"protocol": protocol.name}
    tables = [space.name for space in _SPACES.values() if not space.is_named]
    raise ValueError(
        f"give a path, a reference, or an address and a table, which is one of {', '.join(tables)}"
    )


register(Modbus())
register(EtherNetIp())
