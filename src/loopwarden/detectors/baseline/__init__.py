"""Who says what to whom, and how much. Anything that training did not show is a finding."""

from collections.abc import Iterator

from loopwarden.core.incidents import Finding
from loopwarden.core.plant import Plant
from loopwarden.detectors.baseline.allow_lists import AllowListLearner, AllowLists
from loopwarden.detectors.baseline.novelty import Novelty
from loopwarden.detectors.baseline.rates import RateScorer, RatesLearner, peak
from loopwarden.detectors.baseline.reporter import NAME, Reporter
from loopwarden.detectors.baseline.streams import StreamScorer, StreamsLearner
from loopwarden.detectors.contract import Earlier, State
from loopwarden.windows.timeline import Block

__all__ = ["NAME", "BaselineLearner", "BaselineScorer", "peak"]


class BaselineLearner:
    """Learns the allow-lists, the rates and the I/O streams of a plant."""

    def __init__(self, plant: Plant, earlier: Earlier | None = None) -> None:
        state = earlier.state if earlier else None
        self._allowed, self._rates = AllowListLearner(plant, state), RatesLearner(plant, state)
        self._streams = StreamsLearner(plant, state)

    def observe(self, block: Block) -> None:
        self._allowed.observe(block)
        self._rates.observe(block)
        self._streams.observe(block)

    def finish(self) -> State:
        return self._allowed.finish() | self._rates.finish() | self._streams.finish()


class BaselineScorer:
    """Reports traffic that is outside what its learner saw."""

    def __init__(self, plant: Plant, state: State) -> None:
        reporter = Reporter(plant)
        self._novelty = Novelty(plant, AllowLists(state), reporter)
        self._rates = RateScorer(plant, state, reporter)
        self._streams = StreamScorer(plant, state, reporter)

    def score(self, block: Block) -> Iterator[Finding]:
        yield from self._novelty.score(block)
        yield from self._rates.score(block)
        yield from self._streams.score(block)
