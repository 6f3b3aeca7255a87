"""The list of a plant's tags: those that the site file declares, and a tag for all else."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.base.errors import InputError
from loopwarden.core.hosts import Hosts
from loopwarden.core.location import Location, WordOrder
from loopwarden.core.plant import Tag
from loopwarden.core.tables import Type
from loopwarden.protocols import registry
from loopwarden.protocols.contract import Encoding, Space
from loopwarden.site.file import DeclaredDevice, DeclaredTag, Site
from loopwarden.tags import inference
from loopwarden.tags.opaque import Field, infer_fields
from loopwarden.tags.survey import REGISTER, Area, Survey

_Key = tuple[str, Space, int | None]  # A device, a space and an area, or None for any unit.


def list_tags(
    survey: Survey, site: Site, hosts: Hosts, infer: bool, earlier: Sequence[Tag] = ()
) -> tuple[list[Tag], list[str]]:
    """The tags that were seen, and the names of the declared ones that were not.

    Without `infer`, each register or byte that is not declared is a tag of its own, as on the wire.
    The `earlier` tags come first and stay as they are, seen or not, unless the site file declares
    something else in their place or under their name.
    """
    declared = _declared(site, hosts)
    kept: dict[_Key, list[Tag]] = defaultdict(list)
    for tag in earlier:
        kept[_key(tag.device, tag.location, hosts)].append(tag)
    units: dict[tuple[str, str, int | None], list[Area]] = defaultdict(list)
    for area in survey.areas():
        units[hosts.address(area.server), area.protocol.name, area.place.unit].append(area)

    new: list[Tag] = []
    displaced: set[Tag] = set()
    for (address, *_), areas in units.items():
        placed = [list(_place(declared, address, area)) for area in areas]
        order = _word_order(areas, placed)
        for area, found in zip(areas, placed, strict=True):
            tags = [_declared_tag(address, area, position, tag, order) for position, tag in found]
            before = kept[address, area.space, area.key]
            displaced.update(_overlapped(before, tags))
            others = [*tags, *(tag for tag in before if tag not in displaced)]
            tags += (_plain_tag(address, area, *each) for each in _rest(area, others, order, infer))
            new += sorted(tags, key=lambda tag: (tag.location.address, tag.location.bit or 0))

    found_names = Counter(tag.name for tag in new)
    for name, count in found_names.items():
        if count > 1:
            raise InputError(
                f"the site file's tag {name!r} fits {count} units or devices in the capture; "
                "give its device a `unit`, and each device a name of its own"
            )
    by_name = {tag.name: tag for tag in earlier if tag not in displaced or tag.name in found_names}
    by_name |= {tag.name: tag for tag in new}
    names = dict.fromkeys(tag.name for own in declared.values() for tag in own)
    return list(by_name.values()), [name for name in names if name not in by_name]


def _key(device: str, location: Location, hosts: Hosts) -> _Key:
    return device, registry.space_of(location), registry.area_of(location, hosts)


def _declared(site: Site, hosts: Hosts) -> dict[_Key, list[DeclaredTag]]:
    uses = Counter(tag.name for device in site.device for tag in device.tag)
    declared = defaultdict(list)
    for device in site.device:
        for tag in device.tag:
            # Identical stations share one register map.
            name = tag.name if uses[tag.name] == 1 else f"{_device_name(device)}/{tag.name}"
            tag = _inherit(tag, device, name)
            declared[_key(device.address, tag, hosts)].append(tag)
    return declared


def _device_name(device: DeclaredDevice) -> str:
    return device.name or device.address + ("" if device.unit is None else f"/{device.unit}")


def _inherit(tag: DeclaredTag, device: DeclaredDevice, name: str) -> DeclaredTag:
    if registry.space_of(tag).is_named:
        return tag.model_copy(update={"name": name})
    unit = device.unit if tag.unit is None else tag.unit
    order = tag.word_order or device.word_order
    return tag.model_copy(update={"name": name, "unit": unit, "word_order": order})


def _place(
    declared: dict[_Key, list[DeclaredTag]], address: str, area: Area
) -> Iterator[tuple[int, DeclaredTag]]:
    """The declared tags whose addresses were all seen in `area`, with their positions."""
    tags = [tag for key in (area.key, None) for tag in declared.get((address, area.space, key), ())]
    positions = {
        at: position for position, at in enumerate(area.addresses.tolist() if tags else ())
    }
    for tag in tags:
        if all(
            each in positions
            for each in range(tag.address, tag.address + area.space.size_of(tag.type))
        ):
            yield positions[tag.address], tag


def _word_order(
    areas: Sequence[Area], placed: Sequence[Sequence[tuple[int, DeclaredTag]]]
) -> WordOrder | None:
    floats = [
        area.registers[position]
        for area, found in zip(areas, placed, strict=True)
        for position, tag in found
        if tag.type == "float32"
        and not tag.word_order
        and area.space.encoding == Encoding.REGISTERS
    ]
    areas = [area for area in areas if area.space.encoding == Encoding.REGISTERS]
    return inference.declared_float_order(np.array(floats, REGISTER)) or inference.word_order(areas)


def _parts(location: Location) -> set[tuple[int, int]]:
    """The addresses that a location takes, with the bits of each where they are tags apart."""
    space = registry.space_of(location)
    is_bit = space.encoding == Encoding.BYTES and location.bit is not None
    bits = [location.bit or 0] if is_bit else range(8)
    return {
        (location.address + step, bit)
        for step in range(space.size_of(location.type))
        for bit in bits
    }


def _overlapped(earlier: Sequence[Tag], declared: Sequence[Tag]) -> Iterator[Tag]:
    taken = {part for tag in declared for part in _parts(tag.location)} if earlier else set()
    return (tag for tag in earlier if taken and not taken.isdisjoint(_parts(tag.location)))


def _rest(
    area: Area, tags: Sequence[Tag], order: WordOrder | None, infer: bool
) -> list[tuple[Field, WordOrder | None]]:
    """The fields in what `tags` leave of an area."""
    parts = {part for tag in tags for part in _parts(tag.location)}
    taken: Array = np.isin(area.addresses, [address for address, _ in parts])
    free = np.flatnonzero(~taken).tolist()
    if area.space.encoding == Encoding.BYTES:
        fields = [
            Field(position, "bool", bit)
            for position in np.flatnonzero(taken).tolist()
            for bit in range(8)
            if (area.addresses[position], bit) not in parts
        ]
        if infer and free:
            fields += infer_fields(area.registers, area.addresses, ~taken, not area.space.is_io)
        else:
            fields += [Field(position, "uint8") for position in free]
    elif area.space.encoding == Encoding.POINTS:
        fields = [Field(at, Type(area.registers["type"][at]).name.lower()) for at in free]  # type: ignore[arg-type]
    elif area.space.encoding == Encoding.BITS:
        fields = [Field(position, "bool") for position in free]
    elif infer:
        types = inference.infer_types(area, order, taken)
        return [(Field(position, kind), order) for position, (kind, order) in types.items()]
    else:
        fields = [Field(position, "uint16") for position in free]
    return [(field, None) for field in fields]


def _declared_tag(
    address: str, area: Area, position: int, tag: DeclaredTag, order: WordOrder | None
) -> Tag:
    fields = tag.model_dump(include=set(Location.model_fields))
    if area.space.encoding == Encoding.POINTS and tag.bit is None:
        fields["type"] = Type(area.registers["type"][position]).name.lower()
    elif area.space.encoding in (Encoding.BITS, Encoding.REGISTERS):
        if area.space.size_of(tag.type) > 1 and not (tag.word_order or order):
            raise InputError(
                f"the capture does not show in which order {address} sends the words of "
                f'{tag.name!r}; give its device a word_order of "high_first" or "low_first" in the '
                "site file"
            )
        fields["word_order"] = tag.word_order or order
    return Tag(
        name=tag.name,
        device=address,
        location=Location.model_validate(fields | {"unit": area.place.unit}),
        units=tag.units,
        declared_kind=tag.kind,
        polled=bool(area.registers["reads"][position]),
        held=area.space.is_on_change,
    )


def _plain_tag(address: str, area: Area, field: Field, order: WordOrder | None) -> Tag:
    location = Location(
        protocol=area.protocol.name,
        table=area.space.name,
        address=int(area.addresses[field.position]),
        path=area.place.path,
        unit=area.place.unit,
        type=field.type,
        bit=field.bit,
        word_order=order,
    )
    name = area.protocol.tag_name(location, area.place, int(area.addresses[-1]))
    return Tag(
        name=f"{address}/{name}",
        device=address,
        location=location,
        polled=bool(area.registers["reads"][field.position]),
        held=area.space.is_on_change,
    )
