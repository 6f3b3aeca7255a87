"""What `detect` and `watch` do with each block.

Every detector scores it. Findings that an acceptance or a maintenance window excuses are set apart,
and the correlator gathers the rest into incidents.
"""

from dataclasses import replace

from loopwarden.core.acceptance import FROZEN
from loopwarden.core.incidents import Finding, Incident
from loopwarden.core.plant import Edges
from loopwarden.detectors import DETECTORS, detectors_for, incremental, physics
from loopwarden.model.contents import Model
from loopwarden.pipeline.correlation import END, Correlator
from loopwarden.pipeline.excuses import Excuses
from loopwarden.pipeline.open_incident import OpenIncident
from loopwarden.windows.timeline import Block


class Judge:
    """Turns blocks into incidents: runs each detector, and gathers what they find."""

    def __init__(self, model: Model, has_traffic: bool) -> None:
        self._plant = plant = replace(model.plant, edges=Edges())
        self.scorers = {
            name: detector.scorer(plant, model.states[name])
            for name, detector in detectors_for(has_traffic).items()
            if name in model.states
        }
        self._excuses = Excuses(plant, model.accepted)
        self._excuses.mark(plant.edges)
        self._neighbours = physics.PhysicsScorer(plant, model.relations).neighbours()
        # What is excused is gathered apart, by its excuse, so that it can hide nothing else.
        self._correlators: dict[str | None, Correlator] = {}
        self._waiting: list[Finding] = []

    def revise(self, model: Model) -> list[Incident]:
        """Go on with other lessons, acceptances or maintenance windows, of the same plant.

        An incident that has been accepted is closed and returned, so that whatever goes beyond
        its rules opens another.
        """
        self._excuses.revise(model.plant, model.accepted)
        self._excuses.mark(self._plant.edges)
        if (name := incremental.NAME) in self.scorers:
            self.scorers[name] = DETECTORS[name].scorer(self._plant, model.states[name])
        return self._correlator(None).close({each.incident for each in model.accepted})

    def advance(self, block: Block) -> list[Incident]:
        """The incidents that closed."""
        for scorer in self.scorers.values():
            self._waiting += scorer.score(block)
        return self._gather(block.horizon)

    def finish(self) -> list[Incident]:
        return self._gather(END)

    def open(self) -> list[tuple[str | None, OpenIncident]]:
        """The open incidents, each with its excuse."""
        return [(name, each) for name, own in self._correlators.items() for each in own.open]

    def _correlator(self, excuse: str | None) -> Correlator:
        if excuse not in self._correlators:
            plant = self._plant
            devices = {tag.name: tag.device for tag in plant.tags}
            self._correlators[excuse] = Correlator(
                plant.window, self._neighbours, plant.lead, devices
            )
        return self._correlators[excuse]

    def _gather(self, horizon: tuple[int, int]) -> list[Incident]:
        """No finding will follow that starts before `horizon`, so those can be put in order."""
        due = [each for each in self._waiting if (each.lap, each.start) < horizon]
        self._waiting = [each for each in self._waiting if (each.lap, each.start) >= horizon]
        findings: dict[str | None, list[Finding]] = {name: [] for name in self._correlators}
        for finding in sorted(due, key=_order):
            findings.setdefault(self._excuses.for_finding(finding), []).append(finding)
        return [
            replace(incident, maintenance=name)
            for name, own in findings.items()
            for incident in self._correlator(name).advance(own, horizon)
        ]


def _order(finding: Finding) -> tuple[object, ...]:
    """Of findings that start together, a cause comes before its effects."""
    is_effect = not finding.actor, finding.kind != FROZEN
    return finding.lap, finding.start, is_effect, finding.key, finding.extent
