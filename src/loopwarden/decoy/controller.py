"""What answers at one address: an identity, a mode, and some of the look-alike's devices."""

import time
from dataclasses import dataclass

import numpy as np

from loopwarden.core.lookalike import HOLD_SECONDS, seat
from loopwarden.decoy.memory import Memory

VENDOR, VENDOR_ID, FAMILY = "Rockwell Automation/Allen-Bradley", 1, "CompactLogix"
# One family of controllers that have Ethernet built in and are often given Modbus/TCP as well.
_PRODUCTS = (
    (106, "1769-L30ER/A", "LOGIX5330ER"),
    (107, "1769-L33ER/A", "LOGIX5333ER"),
    (108, "1769-L36ERM/A", "LOGIX5336ERM"),
)
_MAJOR_VERSIONS, _MINOR_VERSIONS = (24, 28, 30, 31, 32, 33), (11, 12, 13)
_SERIAL_NUMBERS = 0x6030_0000, 0x60F0_0000
_SITES = ("WTP", "WWTP", "PS", "Plant", "Booster", "Filter", "Process", "Bank", "Station", "CP")
_PROGRAMS = (
    "{site}{area}_CLX{n}",
    "{site}_{area}{n:02}",
    "PLC{n:02}_{site}",
    "{site}_LCP{area}{n}",
)


@dataclass(frozen=True)
class Identity:
    """What a made-up controller says of itself when it is asked."""

    product_code: int
    catalogue_number: str
    model: str
    major: int
    minor: int
    serial: int
    program: str

    @property
    def product_name(self) -> str:
        return f"{self.catalogue_number} {self.model}"

    @property
    def revision(self) -> str:
        return f"{self.major}.{self.minor:03}"


def identity_of(installation: int, position: int) -> Identity:
    """The controllers of one installation look as if they were bought and named together."""
    site = np.random.default_rng(installation)
    own = np.random.default_rng([installation, position + 1])
    program = str(site.choice(_PROGRAMS)).format(
        site=site.choice(_SITES), area=site.integers(1, 10), n=position + 1
    )
    return Identity(
        *_PRODUCTS[own.integers(len(_PRODUCTS))],
        major=int(site.choice(_MAJOR_VERSIONS)),
        minor=int(site.choice(_MINOR_VERSIONS)),
        serial=int(site.integers(*_SERIAL_NUMBERS) + own.integers(1 << 16)),
        program=program,
    )


class Controller:
    """One made-up controller, which visitors can stop and start."""

    def __init__(self, memory: Memory, identity: Identity, position: int, addresses: int) -> None:
        self.memory, self.identity = memory, identity
        seats = [seat(device, addresses) for device in range(len(memory.areas))]
        self.units = {
            unit: areas
            for (at, unit), areas in zip(seats, memory.areas, strict=True)
            if at == position
        }
        self.units[0] = self.units[255] = self.units[1]  # Both mean the server itself.
        self.points = [
            number for number, each in enumerate(memory.points) if seats[each.device][0] == position
        ]
        self.by_name = {memory.points[each].name.lower().encode(): each for each in self.points}
        self._outputs = [each for each in self.points if memory.points[each].role == "actuator"]
        self._stopped_until = 0.0

    @property
    def is_running(self) -> bool:
        return time.monotonic() >= self._stopped_until

    def stop(self) -> None:
        """Go to program mode, in which the outputs are off."""
        if self.is_running:
            self._stopped_until = time.monotonic() + HOLD_SECONDS
            for number in self._outputs:
                self.memory.write_point(number, 0)

    def start(self) -> None:
        if not self.is_running:
            self._stopped_until = 0.0
            for number in self._outputs:
                self.memory.release(number)
