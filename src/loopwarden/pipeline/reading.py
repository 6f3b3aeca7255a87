"""What every job that reads captures or exports has to say about them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from loopwarden.base.errors import InputError
from loopwarden.base.text import counted, duration, listed
from loopwarden.base.times import SECOND, iso_seconds
from loopwarden.capture.captures import Captures
from loopwarden.pipeline.census import Totals
from loopwarden.protocols import registry
from loopwarden.windows.clock import ClockJump, ClockReport

if TYPE_CHECKING:
    from loopwarden.historian.exports import Exports

_NOTED_JUMPS = 5
_COPIES = "packets that another file holds too"


@dataclass(frozen=True)
class Reading:
    """How much an input held, and what of it could not be used."""

    source: str
    packets: int
    messages: int
    start: int | None  # The times of the first and the last packet.
    end: int | None
    skipped: dict[str, int]  # By cause.
    notes: list[str]  # Files that were cut short, and jumps of the clock.
    unreadable: list[str]  # Files that gave nothing, each with the cause.
    is_cut_short: bool = False
    rows: int = 0  # Of exports: the distinct times, and the values, usable or not.
    values: int = 0
    gaps: int = 0  # Stretches with no record at all, which could not be judged.
    gap_seconds: float = 0

    @property
    def size(self) -> int:
        return self.values or self.messages

    @property
    def unit(self) -> str:
        return "value" if self.values else "message"

    def omissions(self) -> list[str]:
        return [
            *(f"Skipped, {cause}: {count:,}" for cause, count in self.skipped.items()),
            *(f"Note: {line}" for line in self.notes),
            *(f"Unreadable: {line}" for line in self.unreadable),
        ]


def reading_of(captures: Captures, totals: Totals, clock: ClockReport | None = None) -> Reading:
    return Reading(
        str(captures),
        totals.packets,
        totals.messages,
        totals.first_time,
        totals.last_time,
        totals.skipped() | ({_COPIES: captures.copies} if captures.copies else {}),
        [*captures.cut_short.values(), *totals.tally().faults(), *_clock_notes(clock, "packet")],
        list(captures.unreadable.values()),
        is_cut_short=bool(captures.cut_short),
        gaps=clock.gaps if clock else 0,
        gap_seconds=clock.gap_seconds if clock else 0,
    )


def reading_of_exports(exports: "Exports", clock: ClockReport | None = None) -> Reading:
    """After a pass over them."""
    return Reading(
        str(exports),
        0,
        0,
        *exports.span,
        dict(exports.skipped),
        [*exports.notes, *_clock_notes(clock, "row")],
        list(exports.unreadable.values()),
        rows=exports.row_count,
        values=exports.value_count,
        gaps=clock.gaps if clock else 0,
        gap_seconds=clock.gap_seconds if clock else 0,
    )


def jump_note(jump: ClockJump) -> str:
    before, after = jump
    size = duration(abs(after - before) / SECOND)
    what = f"A gap of {size}" if after > before else f"The clock went back by {size}"
    return f"{what}, from {iso_seconds(before)} to {iso_seconds(after)}"


def _clock_notes(clock: ClockReport | None, record: str) -> list[str]:
    if clock is None:
        return []
    notes = list(map(jump_note, clock.jumps[:_NOTED_JUMPS]))
    if clock.jump_count > _NOTED_JUMPS:
        notes.append(f"Further gaps and clock jumps: {clock.jump_count - _NOTED_JUMPS:,}")
    for count, what in ((clock.late, f"late {record}"), (clock.strays, "stray time")):
        if count:
            notes.append(f"{counted(count, what)}, judged with the neighbouring {record}s")
    return notes


def no_messages(
    captures: Captures, totals: Totals, ports: Mapping[str, Iterable[int]]
) -> InputError:
    causes = [f"{count:,} {cause}" for cause, count in totals.skipped().items()]
    titles = " or ".join(registry.by_name(name).title for name in ports)
    numbers = [str(port) for own in ports.values() for port in own]
    sections = " or ".join(f"[{name}]" for name in ports)
    return InputError(
        f"{captures}: no {titles} message on ports {listed(numbers)} among "
        f"{counted(totals.packets, 'packet')}{f' ({listed(causes)})' if causes else ''}. "
        f"For another port, set `ports` under {sections} in the site file"
    )
