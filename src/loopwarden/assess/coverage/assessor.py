"""Verifies and measures every attack on one tag."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from loopwarden.assess.coverage import advice
from loopwarden.assess.coverage.advice import Verdict
from loopwarden.assess.coverage.attacks import Attack, why_not_applicable
from loopwarden.assess.coverage.measurement import Bench
from loopwarden.assess.coverage.recording import Recording
from loopwarden.assess.coverage.results import Pair
from loopwarden.assess.coverage.verification import TagVerifier, Verified
from loopwarden.base.arrays import Array
from loopwarden.core.plant import Kind
from loopwarden.detectors import PROCESS_DETECTORS, one_class
from loopwarden.detectors.observer.dynamics import Dynamics
from loopwarden.detectors.observer.loops import MEASUREMENT, actuators, stop_tags
from loopwarden.markov.figures import Figure, Undefined
from loopwarden.markov.timed.threshold import proportion
from loopwarden.model.contents import Model

_CYCLES = 3
_WINDOWS_WITHOUT_LOOPS = 100
_NEVER = Undefined("it is never caught")


@dataclass(frozen=True)
class Settings:
    """How long the attacks last, how many are tried, and the seed that places them."""

    duration: float | None  # In windows.
    trials: int
    seed: int


class Assessor:
    """Finds out which attacks on one tag would be caught."""

    def __init__(self, model: Model, loops: list[Dynamics], tag: int, settings: Settings) -> None:
        self._plant, self._tag, self._settings = model.plant, tag, settings
        self._seconds = model.plant.description.window_seconds
        self.loops = [
            each for each in loops if tag in (each.loop["tags"][MEASUREMENT], *actuators(each.loop))
        ]
        self.duration = settings.duration or _CYCLES * self._cycle(loops)
        self._verifier = TagVerifier(loops, tag, self.duration)
        focuses = {
            name: detector.focus(model.plant, model.states[name], tag)
            for name, detector in PROCESS_DETECTORS.items()
            if name in model.states
        }
        self._focuses = {name: focus for name, focus in focuses.items() if len(focus.tags)}
        self.tags = {int(each) for focus in focuses.values() for each in focus.tags}

    def _cycle(self, loops: list[Dynamics]) -> float:
        """That of the loop which switches the tag, or else the median of the nearest there are."""
        switching = [
            each
            for each in self.loops
            if dict(zip(actuators(each.loop), each.loop["sense"], strict=False)).get(self._tag)
        ]
        cycles = [each.cycle for each in switching or self.loops or loops]
        return float(np.median(cycles)) if cycles else _WINDOWS_WITHOUT_LOOPS / _CYCLES

    def assess(self, recording: Recording) -> list[Pair]:
        bench, pairs = Bench(self._tag, self._focuses, recording, self.duration), []
        for attack in Attack:
            if reason := why_not_applicable(self._plant, self._tag, attack):
                pairs.append(replace(self._blank(attack, Undefined(reason)), applies=False))
            else:
                pairs.append(self._judged(self._verified(self._measured(attack, bench))))
        return pairs

    def _blank(self, attack: Attack, lack: Undefined) -> Pair:
        tag, kind = self._plant.tags[self._tag], Kind(self._plant.profiles["kind"][self._tag])
        return Pair(
            tag.name, attack, kind.name.lower(), tag.units, self.duration * self._seconds,
            verdict=lack, measured=lack, measured_delay=lack, verified=lack, verified_delay=lack,
            verified_closed_loop=lack, verified_closed_loop_delay=lack,
        )  # fmt: skip

    def _measured(self, attack: Attack, bench: Bench) -> Pair:
        # Seeded by name, so that a pair's figures do not depend on which others are asked for.
        name = f"{self._plant.tags[self._tag].name} {attack}".encode(errors="replace")
        random = np.random.default_rng([self._settings.seed, zlib.crc32(name)])
        trials = bench.draw(attack, self._settings.trials, random)
        if isinstance(trials, Undefined):
            return self._blank(attack, trials)
        result = bench.measure(attack, trials)
        share = proportion(int(np.isfinite(result.delays).sum()), 0, len(trials))
        return replace(
            self._blank(attack, _NEVER),
            measured=share.estimate,
            measured_interval=(share.low, share.high),
            measured_delay=self._mean_delay(result.delays),
            trials=len(trials),
            first_by=result.first_by,
            missed_error=result.falsehood if share.estimate < 1 else None,
            smallest_offset=bench.smallest_offset(trials) if attack == Attack.OFFSET else None,
            observer=float(np.isfinite(result.observer_delays).mean()) if self.loops else None,
            observer_delay=self._mean_delay(result.observer_delays) if self.loops else None,
        )

    def _mean_delay(self, delays: Array) -> Figure:
        caught = delays[np.isfinite(delays)]
        return float(caught.mean()) * self._seconds if len(caught) else _NEVER

    def _verified(self, pair: Pair) -> Pair:
        monitor, closed = (
            self._verifier.verify(pair.attack, closed_loop) for closed_loop in (False, True)
        )
        if isinstance(monitor, Verified):
            pair = replace(pair, loop=self._plant.tags[monitor.loop.loop["tags"][MEASUREMENT]].name)
        (probability, delay), (closed_probability, closed_delay) = map(
            self._figures, (monitor, closed)
        )
        return replace(
            pair,
            verified=probability,
            verified_delay=delay,
            verified_closed_loop=closed_probability,
            verified_closed_loop_delay=closed_delay,
        )

    def _figures(self, result: Verified | Undefined) -> tuple[Figure, Figure]:
        if isinstance(result, Undefined):
            return result, result
        return result.probability, result.delay * self._seconds if result.probability else _NEVER

    def _judged(self, pair: Pair) -> Pair:
        figures = pair.measured, pair.verified_closed_loop
        verdict = advice.verdict_on(
            *(None if isinstance(each, Undefined) else each for each in figures)
        )
        if verdict in (None, Verdict.COVERED):
            return replace(pair, verdict=verdict or pair.verdict)
        if verdict == Verdict.DOUBTFUL:
            reason, remedy = advice.in_closed_loop(self._plant, self._tag)
        else:
            reason, remedy = advice.advise(
                self._plant, self._tag, self._witnesses(), self.duration, pair.missed_error or 0
            )
        return replace(pair, verdict=verdict, reason=reason, remedy=remedy)

    def _witnesses(self) -> list[int]:
        shared = [focus.tags for name, focus in self._focuses.items() if name != one_class.NAME]
        asleep = {tag for each in self.loops for tag in stop_tags(each.loop)}
        return sorted({int(tag) for tags in shared for tag in tags} - asleep - {self._tag})
