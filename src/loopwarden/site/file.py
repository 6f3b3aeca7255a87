"""The site file: what the owner knows about the plant and the traffic cannot tell."""

from collections import Counter
from pathlib import Path
from typing import Any, Self

from pydantic import (
    ConfigDict,
    Field,
    model_validator,
)

from loopwarden.base.records import Record, read_toml
from loopwarden.core.declarations import (
    Address,
    Allowance,
    Conventions,
    KindName,
    Maintenance,
    Name,
    Ports,
    WindowSeconds,
)
from loopwarden.core.location import COLUMN, Location, Unit, WordOrder
from loopwarden.core.plant import Tag
from loopwarden.protocols import registry
from loopwarden.protocols.contract import Encoding

MAX_FILE_BYTES = 64 << 20  # Several times what 200,000 tags take.
_BITS_AT_AN_ADDRESS = {
    Encoding.BITS: 1,
    Encoding.BYTES: 8,
    Encoding.REGISTERS: 16,
    Encoding.POINTS: 64,
}


class DeclaredTag(Location):
    """A tag of a device, with the name and the units that operators know it by."""

    name: Name
    units: str = ""
    kind: KindName | None = None

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("table") == "column":
            raise ValueError("describe the column of an export under [[tag]], outside any device")
        fields = registry.locate(given)
        encoding = registry.by_name(fields["protocol"]).space_named(fields["table"]).encoding
        if encoding == Encoding.BYTES and not fields.keys() & {"type", "bit"}:
            raise ValueError("bytes have no type of their own: give a type or a bit")
        if encoding == Encoding.BITS or fields.get("bit") is not None:
            fields.setdefault("type", "bool")
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        registry.check(self)
        encoding = registry.space_of(self).encoding
        if encoding == Encoding.BITS and (self.type != "bool" or self.bit is not None):
            raise ValueError(f"the {self.table} table holds single bits only")
        if self.bit is not None and self.type != "bool":
            raise ValueError("a bit of a register has the type bool")
        if (self.bit or 0) >= (bits := _BITS_AT_AN_ADDRESS[encoding]):
            raise ValueError(f"the bits here are numbered from 0 to {bits - 1}")
        if encoding == Encoding.REGISTERS and self.type in ("uint8", "int8"):
            raise ValueError("a register holds 16 bits, so its type cannot be of 8")
        if self.scale == 0:
            raise ValueError("a scale of 0 would hide the value")
        return self


class DeclaredDevice(Record):
    """A host with its name and, if it is a controller, its tags."""

    address: Address
    name: Name | None = None
    unit: Unit | None = None
    word_order: WordOrder | None = None
    register_map: str | None = None
    tag: tuple[DeclaredTag, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.check_unit()
        return self

    def check_unit(self) -> None:
        for tag in {tag.protocol: tag for tag in self.tag}.values():
            registry.check(tag.model_copy(update={"unit": self.unit}))


class ProtocolSection(Record):
    """What stands under the name of a protocol, as in `[modbus]`."""

    ports: Ports | None = None


class DescribedTag(Record):
    """A tag of a historian export."""

    name: Name
    units: str = ""
    kind: KindName | None = None


class Outputs(Record):
    """Where the monitor sends its alerts. Paths start from the folder of the site file."""

    jsonl: str | None = None
    syslog: str | None = None
    cef: bool = False
    webhook: str | None = None
    webhook_token_file: str | None = None
    mail: str | None = None
    mail_from: str | None = None
    mail_to: tuple[str, ...] = ()
    mail_user: str | None = None
    mail_password_file: str | None = None
    ca_file: str | None = None
    certificate_file: str | None = None  # This monitor's own, for receivers that ask for one.
    key_file: str | None = None
    metrics: str | None = None


class Site(Conventions):
    """A whole site file. Each protocol of the registry may have a section."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, ProtocolSection] = Field(init=False)

    window: WindowSeconds | None = None
    device: tuple[DeclaredDevice, ...] = ()
    tag: tuple[DescribedTag, ...] = ()
    allow: tuple[Allowance, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    outputs: Outputs = Field(default_factory=Outputs)

    @property
    def ports(self) -> dict[str, tuple[int, ...]]:
        """By protocol."""
        sections = self.__pydantic_extra__.items()
        given = {name: each.ports for name, each in sections if each.ports is not None}
        return registry.default_ports() | given

    def columns(self) -> dict[str, Tag]:
        """By name, the tags that the columns of an export would be."""
        devices = {tag.name: device.address for device in self.device for tag in device.tag}
        declared: list[DeclaredTag | DescribedTag] = [
            tag for each in self.device for tag in each.tag
        ]
        return {
            tag.name: Tag(
                name=tag.name,
                device=devices.get(tag.name, ""),
                units=tag.units,
                declared_kind=tag.kind,
                location=COLUMN,
            )
            for tag in [*declared, *self.tag]
        }

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given:
            if key not in cls.model_fields and key not in registry.default_ports():
                raise ValueError(f"{key}: unknown key")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        owners: dict[int, str] = {}
        for name, ports in self.ports.items():
            for port in ports:
                if owners.setdefault(port, name) != name:
                    raise ValueError(f"port {port} is under both [{owners[port]}] and [{name}]")
        for device in self.device:
            for name, count in Counter(tag.name for tag in device.tag).items():
                if count > 1:
                    raise ValueError(f"device {device.address} has {count} tags named {name!r}")
        return self


def read_site(path: Path) -> Site:
    hint = " (name a register map in a site file's register_map)" * (path.suffix == ".csv")
    return read_toml(path, Site, f"site file{hint}", MAX_FILE_BYTES)
