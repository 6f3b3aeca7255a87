"""The protocols that Loopwarden decodes. This is the only module that imports their packages."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.text import listed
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
    wanted = [each for each in protocols() if given.get("protocol", each.name) == each.name]
    places = {each.name: found for each in wanted if (found := each.locate(given)) is not None}
    if len(places) > 1:
        raise ValueError(f"it fits {listed(list(places))}; say which with the key protocol")
    for name, found in places.items():
        return found | {"protocol": name}
    if not wanted:
        raise ValueError(f"protocol: it is one of {', '.join(default_ports())}")
    tables = ", ".join(own.name for each in wanted for own in each.spaces if not own.is_named)
    if "table" in given:
        raise ValueError(f"table: it is one of {tables}, not {given['table']!r}")
    raise ValueError("give a path, a reference, or a table and an address")


register(Modbus())
register(EtherNetIp())
