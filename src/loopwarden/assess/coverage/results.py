"""What `coverage` finds. Times are in seconds, and a figure that does not exist has a reason."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from loopwarden.assess.coverage.advice import Verdict
from loopwarden.assess.coverage.attacks import Attack
from loopwarden.base.text import counted, duration
from loopwarden.markov.figures import Figure, Undefined, as_json
from loopwarden.pipeline.reading import Reading

if TYPE_CHECKING:
    import polars as pl

CAVEAT = (
    "Injection changes one tag in a recording, so it cannot show how the process would react. Only "
    "the closed-loop figures do, and they cover the observer detector alone."
)
# What matters most to the process comes first.
_KINDS = ("measurement", "state", "setting", "constant", "counter")


@dataclass(frozen=True)
class Pair:
    """One attack on one tag. A delay is a mean over the attacks that are caught while they last."""

    tag: str
    attack: Attack
    kind: str
    units: str
    duration: float  # The mean.
    verdict: Verdict | Undefined
    measured: Figure
    measured_delay: Figure
    verified: Figure
    verified_delay: Figure
    verified_closed_loop: Figure
    verified_closed_loop_delay: Figure
    applies: bool = True
    trials: int | None = None
    measured_interval: tuple[float, float] | None = None  # 95%.
    first_by: dict[str, int] | None = None
    smallest_offset: Figure | None = None
    missed_error: float | None = None  # How far off a missed attack typically was.
    loop: str | None = None  # The measurement of the loop that gave `verified`.
    misfits: list[str] | None = None  # Of that loop's model.
    observer: float | None = None  # The share that it alone caught, which `verified` predicts.
    observer_delay: Figure | None = None
    reason: str | None = None
    remedy: str | None = None

    def record(self) -> dict[str, Any]:
        return dict(as_json(self))


@dataclass(frozen=True)
class Coverage:
    """The result of `coverage`: a verdict for each pair of a tag and an attack."""

    pairs: list[Pair]  # By tag, then by attack.
    reading: Reading
    seconds: float  # Of the input, that trials were drawn from.
    is_cut: bool  # There was more than was needed.

    @property
    def blind_spots(self) -> list[Pair]:
        gaps = (each for each in self.pairs if each.verdict in (Verdict.BLIND, Verdict.DOUBTFUL))
        return sorted(gaps, key=lambda pair: _KINDS.index(pair.kind))

    @property
    def unmeasured(self) -> dict[str, list[Pair]]:
        """The attacks that apply and could not be tried on this input, by the reason."""
        by_reason: dict[str, list[Pair]] = {}
        for pair in self.pairs:
            if pair.applies and isinstance(pair.measured, Undefined):
                by_reason.setdefault(pair.measured.reason, []).append(pair)
        return by_reason

    @property
    def misfits(self) -> dict[str, list[str]]:
        """The loops whose model fits badly, by their measurement."""
        return {each.loop: each.misfits for each in self.pairs if each.loop and each.misfits}

    @property
    def summary(self) -> str:
        pairs = [pair for pair in self.pairs if pair.applies]
        verdicts = [pair.verdict for pair in pairs]
        counts = {str(verdict): verdicts.count(verdict) for verdict in Verdict}
        counts["not measured"] = len(pairs) - sum(counts.values())
        tags = counted(len({pair.tag for pair in pairs}), "tag")
        shown = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        return f"{counted(len(pairs), 'attack')} on {tags}: {shown}."

    @property
    def basis(self) -> str:
        first = "the first " if self.is_cut else ""
        return f"Trials were drawn from {first}{duration(self.seconds)} of input."

    def records(self) -> list[dict[str, Any]]:
        return [pair.record() for pair in self.pairs]

    def frame(self) -> "pl.DataFrame":
        from loopwarden.assess.frames import COVERAGE
        from loopwarden.pipeline.frames import frame_of

        return frame_of(self.records(), COVERAGE)
