"""What the owner declares in the site file, and a model keeps."""

from collections.abc import Mapping
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, ValidationError, model_validator

from loopwarden.base.errors import InputError
from loopwarden.base.records import Record, explain

KindName = Literal["measurement", "state", "counter", "setting", "constant", "ignored"]
Address = Annotated[str, AfterValidator(lambda text: str(ip_address(text.strip())))]
Name = Annotated[str, Field(min_length=1, max_length=256)]
Ports = tuple[Annotated[int, Field(ge=1, le=0xFFFF)], ...]
WindowSeconds = Annotated[float, Field(ge=0.1, le=86_400)]


class Allowance(Record):
    """A dangerous operation that is routine here. A missing address means any."""

    operation: Literal[
        "restart", "listen_only", "stop", "reset", "mode_change", "program_download",
        "firmware_update", "network_change",
        "program_upload", "tag_listing", "identity_scan",
    ]  # fmt: skip
    client: Address | None = None
    server: Address | None = None


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin or UTC") from None


class Conventions(Record):
    """How historian exports are written, where they do not show it."""

    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["comma", "point"] | None = None

    def with_those_of(self, given: Mapping[str, object]) -> "Conventions":
        merged = {name: given.get(name) or getattr(self, name) for name in Conventions.model_fields}
        try:
            return Conventions.model_validate(merged)
        except ValidationError as error:
            raise InputError(explain(error)) from error


class Maintenance(Record):
    """A time in which findings on some devices or tags are kept, but not raised."""

    start: datetime
    end: datetime
    devices: tuple[Name, ...] = ()  # Addresses or names.
    tags: tuple[Name, ...] = ()
    name: Name = "maintenance"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.devices or self.tags):
            raise ValueError("name the devices or the tags that are worked on")
        if self.end.replace(tzinfo=self.end.tzinfo or UTC) <= self.start.replace(
            tzinfo=self.start.tzinfo or UTC
        ):
            raise ValueError("it must end after it starts")
        return self

    def placed_in(self, time_zone: str | None) -> Self:
        zone = ZoneInfo(time_zone) if time_zone else UTC
        ends = {"start": self.start, "end": self.end}
        return self.model_copy(
            update={name: end.replace(tzinfo=end.tzinfo or zone) for name, end in ends.items()}
        )
