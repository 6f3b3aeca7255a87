"""What a decoy shows: made-up devices and points. `disguise` writes it, and `decoy` reads it."""

from pathlib import Path
from typing import Annotated, Final, Literal, Self

from pydantic import Field, ValidationError, model_validator

from loopwarden.base.errors import InputError
from loopwarden.base.files import read_text
from loopwarden.base.records import Record, explain
from loopwarden.core.location import WordOrder

FORMAT: Final = "loopwarden-disguise"
QUICK_SECONDS = 30  # A measurement that crosses its range sooner is like a flow, not a level.
MAX_DEVICES = 247  # The unit numbers of Modbus, so that one address can serve them all.
MAX_POINTS = 30_000  # Keeps Logix instance numbers within 16 bits, and a second's work small.
LAST_ADDRESS = 0xFFFF - 3  # At which the longest value still fits.
HOLD_SECONDS = 900  # How long a decoy keeps a value that a visitor wrote.
_MAX_FILE_BYTES = 32 << 20

BIT_TABLES = ("coil", "discrete")
PointTable = Literal["coil", "discrete", "input", "holding"]
PointType = Literal["bool", "uint16", "int16", "uint32", "int32", "float32", "float64"]
LogixType = Literal["bool", "int16", "int32", "float32"]
Behaviour = Literal["measurement", "actuator", "switch", "setting", "counter", "constant"]
_Number = Annotated[float, Field(ge=-1e12, le=1e12)]


class Point(Record):
    """One value, which is both a Modbus register or bit and a Logix tag."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$")]
    device: Annotated[int, Field(ge=0, lt=MAX_DEVICES)]
    table: PointTable
    address: Annotated[int, Field(ge=0, le=LAST_ADDRESS)]
    type: PointType
    word_order: WordOrder = "high_first"
    role: Behaviour = "constant"  # Logic sets an actuator, and a person a switch or a setting.
    low: _Number = 0.0
    high: _Number = 1.0
    seconds: Annotated[float, Field(ge=0.01, le=1e6)] = 60.0  # To cross its range, or to count one.

    @property
    def logix_type(self) -> LogixType:
        """The controllers that the decoy imitates have no unsigned types and no long floats."""
        if self.type == "bool" or self.type == "int16":
            return self.type
        return "float32" if self.type.startswith("float") else "int32"

    def declarations(self, instance: int) -> list[dict[str, object]]:
        """The places in which a decoy shows it, as a site file would declare them.

        `instance` is its number among the points, from 1, by which Logix clients can ask for it.
        """
        register = self.model_dump(include={"table", "address", "word_order"})
        return [
            register | {"unit": self.device},
            {"path": self.name},
            {"path": f"@0x6b/{instance}"},
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.table in BIT_TABLES) != (self.type == "bool"):
            raise ValueError("the type bool goes with the tables coil and discrete, and only there")
        if self.high <= self.low:
            raise ValueError("high must be above low")
        return self


class LookAlike(Record):
    """The made-up plant that a decoy shows."""

    format: Literal["loopwarden-disguise"]
    id: Annotated[str, Field(max_length=64)] | None  # Marks its spool. The built-in plant has none.
    devices: Annotated[int, Field(ge=1, le=MAX_DEVICES)]
    points: Annotated[tuple[Point, ...], Field(max_length=MAX_POINTS)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(point.device >= self.devices for point in self.points):
            raise ValueError(f"a point is on none of the {self.devices} devices")
        if len({point.name.lower() for point in self.points}) < len(self.points):
            raise ValueError("two points have the same name")
        return self


class Origin(Record):
    """The tag that a point stands for, and its values at the two ends of the point's range."""

    tag: int
    low: float
    high: float


class Disguise(Record):
    """A look-alike with its way back to the plant. This stays in the model."""

    lookalike: LookAlike
    devices: tuple[int, ...]  # For each of its devices, the position of the plant's.
    origins: tuple[Origin, ...]  # For each point.


def seat(device: int, addresses: int) -> tuple[int, int]:
    """Which of a decoy's addresses serves a device, and as which Modbus unit.

    >>> [seat(device, addresses=2) for device in range(3)]
    [(0, 1), (1, 1), (0, 2)]
    """
    return device % addresses, device // addresses + 1


def read_lookalike(path: Path) -> LookAlike:
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            raise InputError(
                f"{path}: a model reveals the plant, and must not be on a decoy's host. Remove it, "
                "and bring only the file that `loopwarden disguise MODEL -o FILE` writes"
            )
    try:
        return LookAlike.model_validate_json(read_text(path, _MAX_FILE_BYTES))
    except ValidationError as error:
        raise InputError(
            f"{path}: not a disguise ({explain(error)}); `loopwarden disguise` makes one"
        ) from error
