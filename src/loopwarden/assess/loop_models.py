"""The control loops that `learn` found, each as a Markov model that `verify` reads."""

import re
from dataclasses import dataclass
from pathlib import Path

from loopwarden import markov
from loopwarden.base.files import PathName, refuse_to_overwrite
from loopwarden.core.plant import Plant
from loopwarden.detectors import observer
from loopwarden.detectors.observer.dynamics import Dynamics, dynamics_of
from loopwarden.detectors.observer.export import markov_model
from loopwarden.detectors.observer.loops import MEASUREMENT, actuators, stop_tags
from loopwarden.model.file import load_model

_LONGEST_FILE_STEM = 100


@dataclass(frozen=True)
class Loop:
    """A measurement, the actuators that it switches or that move it, and their Markov model."""

    measurement: str
    switches: list[str]  # The actuators that the measurement turns on and off.
    moved_by: list[str]  # Other actuators that move it.
    stop_tags: list[str]  # Together they show that the plant is stopped.
    cycle: float  # Seconds.
    model: markov.Model
    file: Path | None

    def record(self) -> dict[str, object]:
        return {
            "measurement": self.measurement,
            "switches": self.switches,
            "moved_by": self.moved_by,
            "stop_tags": self.stop_tags,
            "cycle": self.cycle,
            "states": len(self.model.states),
        } | ({"file": str(self.file)} if self.file else {})


def loops(model: PathName, output: PathName | None = None) -> list[Loop]:
    """The loops in the model file `model`. With `output`, write each to that folder as TOML."""
    loaded, folder = load_model(Path(model)), Path(output) if output else None
    found = [
        _described(each, number, loaded.plant, folder)
        for number, each in enumerate(dynamics_of(loaded.state_of(observer.NAME)), start=1)
    ]
    for loop in found:
        if loop.file:
            loop.file.parent.mkdir(parents=True, exist_ok=True)
            refuse_to_overwrite(loop.file, [Path(model)])
            markov.write_model(loop.model, loop.file)
    return found


def _described(dynamics: Dynamics, number: int, plant: Plant, folder: Path | None) -> Loop:
    loop = dynamics.loop
    name = plant.tags[loop["tags"][MEASUREMENT]].name
    senses = dict(zip(actuators(loop), loop["sense"], strict=False))
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name)[-_LONGEST_FILE_STEM:]
    return Loop(
        name,
        [plant.tags[tag].name for tag, sense in senses.items() if sense],
        [plant.tags[tag].name for tag, sense in senses.items() if not sense],
        [plant.tags[tag].name for tag in stop_tags(loop)],
        dynamics.cycle * plant.description.window_seconds,
        markov_model(dynamics, plant),
        folder / f"{number}-{stem}.toml" if folder else None,
    )
