"""Who says what to whom, and how much. Anything that training did not show is a finding."""

from collections.abc import Iterator

from loopwarden.core.incidents import Finding
from loopwarden.core.plant import Plant
from loopwarden.detectors.baseline.allow_lists import AllowListLearner, AllowLists
from loopwarden.detectors.baseline.clients import ClientScorer, ClientsLearner
from loopwarden.detectors.baseline.novelty import Novelty
from loopwarden.detectors.baseline.rates import RateScorer, RatesLearner, peak
from loopwarden.detectors.baseline.reporter import NAME, Reporter
from loopwarden.detectors.baseline.streams import StreamScorer, StreamsLearner
from loopwarden.detectors.baseline.units import UnitScorer, UnitsLearner
from loopwarden.detectors.contract import Earlier, Learner, Scorer, State
from loopwarden.windows.timeline import Block

__all__ = ["NAME", "BaselineLearner", "BaselineScorer", "peak"]


class BaselineLearner:
    """Learns the allow-lists, rates, I/O streams, units and clients of a plant."""

    def __init__(self, plant: Plant, earlier: Earlier | None = None) -> None:
        state = earlier.state if earlier else None
        parts = AllowListLearner, RatesLearner, StreamsLearner, UnitsLearner, ClientsLearner
        self._parts: list[Learner] = [part(plant, state) for part in parts]

    def observe(self, block: Block) -> None:
        for part in self._parts:
            part.observe(block)

    def finish(self) -> State:
        return {name: array for part in self._parts for name, array in part.finish().items()}


class BaselineScorer:
    """Reports traffic that is outside what its learner saw."""

    def __init__(self, plant: Plant, state: State) -> None:
        reporter = Reporter(plant)
        others = RateScorer, StreamScorer, UnitScorer, ClientScorer
        self._parts: list[Scorer] = [Novelty(plant, AllowLists(state), reporter)]
        self._parts += [part(plant, state, reporter) for part in others]

    def score(self, block: Block) -> Iterator[Finding]:
        for part in self._parts:
            yield from part.score(block)
