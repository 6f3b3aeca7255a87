"""Lets a long `detect` that was stopped go on from where it was."""

import hashlib
from pathlib import Path
from typing import Any

from loopwarden.base import snapshots
from loopwarden.base.errors import InputError
from loopwarden.base.files import replacing
from loopwarden.base.pace import Pace
from loopwarden.model.contents import Model

_MAGIC = b"loopwarden-checkpoint\n"


def constants_of(model: Model) -> list[object]:
    """What running state may refer to, and a snapshot need not hold."""
    plant = model.plant
    states = [model.states[name] for name in sorted(model.states)]
    arrays = [state[name] for state in states for name in sorted(state)]
    return [plant.description, plant.profiles, plant.tags, *plant.tags, *states, *arrays]


class Checkpoint:
    """A file that is used only if the model and the inputs are still the same."""

    def __init__(self, path: Path, model: Model, files: list[Path]) -> None:
        self._path, self._shared, self._pace = path, constants_of(model), Pace()
        job = hashlib.sha256(model.plant.description.model_dump_json().encode())
        for each in self._shared:
            job.update(getattr(each, "tobytes", bytes)())
        for file in files:
            job.update(repr((str(file), file.stat().st_size, file.stat().st_mtime_ns)).encode())
        self._header = _MAGIC + job.digest()

    def load(self) -> Any:
        if not self._path.exists():
            return None
        with self._path.open("rb") as file:
            header = file.read(len(self._header))
            if not header.startswith(_MAGIC):
                raise InputError(f"{self._path}: exists and is not a checkpoint; name another file")
            return snapshots.restore(file.read(), self._shared) if header == self._header else None

    def keep(self, state: object) -> None:
        if self._pace.is_due:
            with self._pace:
                self.write(state)

    def write(self, state: object) -> None:
        with replacing(self._path) as file:
            file.write(self._header + snapshots.take(state, self._shared))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
