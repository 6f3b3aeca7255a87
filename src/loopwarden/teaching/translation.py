"""Maps a decoy's traffic onto the plant that it stands for.

Only what visitors do is carried over. The decoy's process is made up, so a value that is read
counts only where the reader had written it: the decoy then holds it, as in a replay.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.errors import InputError
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import KeyTable
from loopwarden.base.times import SECOND
from loopwarden.capture.mark import Mark
from loopwarden.core.location import Location
from loopwarden.core.lookalike import HOLD_SECONDS, MAX_DEVICES, Disguise
from loopwarden.core.plant import Plant, Tag
from loopwarden.core.tables import Access, Batch
from loopwarden.model.contents import Model
from loopwarden.protocols import registry
from loopwarden.tags.values import TagMap

_DECOY = "0.0.0.0"  # All of its addresses as one, with each device's number as its unit.
_NO_DEVICE = MAX_DEVICES
_OWN_UNITS = 0, 255  # Both mean the first device at an address.
_HOLD = np.dtype([("client", "i8"), ("until", "i8")])


class _Twin(NamedTuple):
    """A place in the decoy, and the plant's tag that it stands for."""

    location: Location
    tag: int


class Translation(TagMap):
    """Reads the plant's tags, in the plant's units, out of batches that it has readdressed."""

    def __init__(self, plant: Plant, mark: Mark, devices: list[int], twins: list[_Twin]) -> None:
        hosts = plant.hosts
        super().__init__([Tag(name="", device=_DECOY, location=at) for at, _ in twins], hosts)
        self._tags = np.array([twin.tag for twin in twins], np.int64)
        self._holds = np.zeros(len(plant.tags), _HOLD)
        self._decoy = hosts.key(_DECOY)
        keys = np.array([hosts.key(address) for address in plant.devices])
        self._servers = keys[devices]
        self._seats = _table([hosts.key(each) for each in dict.fromkeys(mark.addresses)])
        named = [twin for twin in twins if registry.space_of(twin.location).is_named]
        owners = {registry.area_of(at, hosts) or 0: plant.tag_devices[tag] for at, tag in named}
        self._paths, self._path_servers = _table(list(owners)), keys[list(owners.values())]

    @classmethod
    def of(cls, model: Model, mark: Mark) -> Self:
        plant = model.plant
        if mark.disguise is None:
            return cls(plant, mark, list(range(len(plant.devices))), list(_namesakes(plant)))
        for disguise in model.disguises:
            if disguise.lookalike.id == mark.disguise:
                return cls(plant, mark, list(disguise.devices), list(_twins(disguise)))
        raise InputError(
            f"from a decoy in the disguise {mark.disguise!r}, which was not made from this model"
        )

    def readdressed(self, batch: Batch) -> Batch:
        """The batch, with each packet's server the device of the plant that it was meant for."""
        packets, spans = batch.packets.copy(), batch.spans.copy()
        seats = np.maximum(self._seats.find(packets["server"]), 0)

        def device_at(rows: Array, units: Array) -> Array:
            """The reverse of `lookalike.seat`."""
            turns = np.where(np.isin(units, _OWN_UNITS), 0, units.astype(np.int64) - 1)
            devices = turns * max(len(self._seats), 1) + seats[rows]
            return np.where(devices < min(len(self._servers), _NO_DEVICE), devices, _NO_DEVICE)

        packets["server"] = self._servers[seats % len(self._servers)]
        by_unit = [
            each.id
            for each in registry.protocols()
            if not all(space.is_named for space in each.spaces)
        ]
        seated = batch.messages[np.isin(packets["protocol"][batch.messages["packet"]], by_unit)]
        devices = device_at(seated["packet"], seated["unit"])
        is_there = devices != _NO_DEVICE
        packets["server"][seated["packet"][is_there]] = self._servers[devices[is_there]]

        is_named = registry.of_spaces("is_named")[spans["space"]]
        paths = np.where(is_named, self._paths.find(spans["area"]), NONE)
        packets["server"][spans["packet"][paths != NONE]] = self._path_servers[paths[paths != NONE]]
        spans["area"][~is_named] = device_at(spans["packet"][~is_named], spans["area"][~is_named])
        return replace(batch, packets=packets, spans=spans)

    def samples(self, batch: Batch) -> Array:
        packets = batch.packets.copy()
        packets["server"] = self._decoy
        samples = super().samples(replace(batch, packets=packets))
        samples["tag"] = self._tags[samples["tag"]]
        copies = np.empty(len(samples), np.int64)
        _count_copies(samples, packets, self._holds, copies)
        samples = np.repeat(samples, copies)
        samples["access"][np.cumsum(copies)[copies > 0] - 1] = Access.READ
        return samples


@stream_kernel
def _count_copies(samples: Array, packets: Array, holds: Array, copies: Array) -> None:
    """A write counts twice: as itself, and as the reading that the plant would show next."""
    for row in range(len(samples)):
        packet, hold = packets[samples[row]["record"]], holds[samples[row]["tag"]]
        if samples[row]["access"] == Access.WRITE:
            hold["client"], hold["until"] = packet["client"], packet["time"] + HOLD_SECONDS * SECOND
            copies[row] = 2
        else:
            copies[row] = hold["client"] == packet["client"] and packet["time"] < hold["until"]


def _table(keys: list[int]) -> KeyTable:
    return KeyTable.of(np.array(keys, np.int64).reshape(-1, 1))


def _declared(fields: Mapping[str, object]) -> Location:
    return Location.model_validate(registry.locate(fields))


def _twins(disguise: Disguise) -> Iterator[_Twin]:
    pairs = zip(disguise.lookalike.points, disguise.origins, strict=True)
    for instance, (point, origin) in enumerate(pairs, 1):
        scale = (origin.high - origin.low) / (point.high - point.low)
        reading = {"type": point.type, "scale": scale, "offset": origin.low - scale * point.low}
        for place in point.declarations(instance):
            yield _Twin(_declared(place | reading), origin.tag)


def _namesakes(plant: Plant) -> Iterator[_Twin]:
    """Without a disguise, devices go by their order, and addresses and names stand as they are."""
    for number, (tag, device) in enumerate(zip(plant.tags, plant.tag_devices, strict=True)):
        if registry.space_of(tag.location).is_named:
            yield _Twin(tag.location, number)
        elif device < _NO_DEVICE:
            yield _Twin(tag.location.model_copy(update={"unit": int(device)}), number)
            if tag.name.isidentifier() and tag.name.isascii():
                yield _Twin(_declared({"path": tag.name}), number)
