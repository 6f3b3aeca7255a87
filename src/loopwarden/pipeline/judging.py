"""What `detect` and `watch` do with each block.

Every detector scores it. Findings that an acceptance or a maintenance window excuses are set apart,
and the correlator gathers the rest into incidents.
"""

from collections import defaultdict
from dataclasses import replace

from loopwarden.core.incidents import Finding, Incident
from loopwarden.detectors import DETECTORS, detectors_for, incremental, physics
from loopwarden.model.contents import Model
from loopwarden.pipeline.correlation import END, Correlator
from loopwarden.pipeline.excuses import ACCEPTED, Excuses
from loopwarden.windows.timeline import Block


class Judge:
    """Turns blocks into incidents: runs each detector, and gathers what they find."""

    def __init__(self, model: Model, has_traffic: bool) -> None:
        plant = model.plant
        self.scorers = {
            name: detector.scorer(plant, model.states[name])
            for name, detector in detectors_for(has_traffic).items()
            if name in model.states
        }
        self._excuses = Excuses(plant, model.accepted)
        # What a maintenance window excuses is gathered apart, so that it can hide nothing else.
        names = [None, ACCEPTED, *(window.name for window in plant.description.maintenance)]
        neighbours = physics.PhysicsScorer(plant, model.relations).neighbours()
        self._correlators = {
            name: Correlator(plant.window, neighbours, plant.lead) for name in names
        }

    def revise(self, model: Model) -> None:
        """Go on with other lessons or acceptances, of the same plant."""
        self._excuses = Excuses(model.plant, model.accepted)
        if (name := incremental.NAME) in self.scorers:
            self.scorers[name] = DETECTORS[name].scorer(model.plant, model.states[name])

    def advance(self, block: Block) -> list[Incident]:
        """The incidents that closed."""
        findings = defaultdict(list)
        for scorer in self.scorers.values():
            for finding in scorer.score(block):
                findings[self._excuses.for_finding(finding)].append(finding)
        return self._gather(findings, block.horizon)

    def finish(self) -> list[Incident]:
        return self._gather({}, END)

    def outline(self) -> list[tuple[str, int, int]]:
        return [each for own in self._correlators.values() for each in own.outline()]

    def open_incidents(self) -> list[Incident]:
        return [
            replace(incident, maintenance=name)
            for name, correlator in self._correlators.items()
            for incident in correlator.open_incidents()
        ]

    def _gather(
        self, findings: dict[str | None, list[Finding]], horizon: tuple[int, int]
    ) -> list[Incident]:
        return [
            replace(incident, maintenance=name)
            for name, correlator in self._correlators.items()
            for incident in correlator.advance(findings.get(name, ()), horizon)
        ]
