"""What a model holds."""

from dataclasses import dataclass

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.core.acceptance import Acceptance
from loopwarden.core.lookalike import Disguise
from loopwarden.core.plant import Plant
from loopwarden.detectors import DETECTORS, detectors_for, incremental, physics
from loopwarden.detectors.contract import State
from loopwarden.detectors.incremental.classifier import lessons_in
from loopwarden.detectors.incremental.lessons import Lesson

_HOW_TO_GAIN = "to gain it, run `loopwarden learn NORMAL --update MODEL -o MODEL` on normal data"


@dataclass(frozen=True)
class Model:
    """A plant, and what each detector learned of it."""

    plant: Plant
    states: dict[str, State]  # By detector. One that is newer than the model has none.
    disguises: tuple[Disguise, ...] = ()
    accepted: tuple[Acceptance, ...] = ()  # In the console. Only a monitor's revisions have any.

    @property
    def lessons(self) -> list[Lesson]:
        """In the order in which they were taught, with those that were undone."""
        state = self.states.get(incremental.NAME)
        return list(lessons_in(state)) if state else []

    @property
    def relations(self) -> State:
        """What `physics` learned, which is nothing if the model lacks that detector."""
        nothing = {
            name: np.empty(0, each) for name, each in DETECTORS[physics.NAME].records.items()
        }
        return self.states.get(physics.NAME, nothing)

    def state_of(self, detector: str) -> State:
        """For a job that cannot do without that detector."""
        if detector not in self.states:
            raise InputError(f"the model lacks the detector `{detector}`; {_HOW_TO_GAIN}")
        return self.states[detector]

    def notes(self) -> list[str]:
        """A sentence for each detector that does not run, because one side lacks it."""
        due = detectors_for(self.plant.has_traffic)
        return [
            *(
                f"The model lacks the detector `{name}`, so that did not run; {_HOW_TO_GAIN}"
                for name in due
                if name not in self.states
            ),
            *(
                f"The model's detector `{name}` did not run, since this program lacks it"
                for name in self.states
                if name not in due
            ),
        ]
