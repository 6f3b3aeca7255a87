"""The monitor's own numbered copies of the model: the user's file, then each change to it."""

import hashlib
from dataclasses import replace
from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.core.acceptance import Acceptance
from loopwarden.model.contents import Model
from loopwarden.model.file import load_model, save_model
from loopwarden.monitor.store import actions
from loopwarden.monitor.store.actions import DONE, VERBS
from loopwarden.monitor.store.database import Store
from loopwarden.monitor.store.incidents import findings_of
from loopwarden.monitor.store.revisions import add_revision, latest_revision
from loopwarden.pipeline.excuses import amended
from loopwarden.pipeline.inputs import Options
from loopwarden.site.file import Site
from loopwarden.teaching import lessons

_KEPT_FILES = 20


class Revisions:
    """Changes are made in memory, and written by `save` in the transaction of a checkpoint."""

    def __init__(self, store: Store, base: Path, site: Site, options: Options) -> None:
        self._store, self._base, self._site, self._options = store, base, site, options
        self._folder = store.folder / "models"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._origin: list[str] = store.note("origin", [])  # Digests of the file and the settings.
        self._mark: tuple[int, ...] = ()
        self._reasons: list[str] = []
        self._outcomes: dict[int, tuple[actions.Entry, str]] = {}
        self.trouble: str | None = None  # Why the user's file is not in use.
        self.number = latest_revision(store)
        self.model = self._latest()
        self._load_base(is_running=False)

    def _latest(self) -> Model:
        """A revision that is damaged, or is of another release, gives way to the user's file."""
        if not self.number:
            return load_model(self._base)
        try:
            return load_model(self._path(self.number))
        except (InputError, OSError):
            accepted = tuple(map(Acceptance.model_validate, self._store.note("acceptances", [])))
            self._origin = []
            self.revise(load_model(self._base), f"Revision {self.number} could not be read")
            return replace(self.model, accepted=accepted)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.model"

    @property
    def is_changed(self) -> bool:
        return bool(self._reasons or self._outcomes)

    def take_base(self) -> bool:
        """Whether the user's file has changed, and is now in use."""
        try:
            if self._mark == _mark_of(self._base):
                return False
            self.trouble = None
            return self._load_base(is_running=True)
        except InputError as error:
            self.trouble = f"The revision in use is kept, because {error}."
        except OSError as error:
            self._mark = ()
            self.trouble = f"The revision in use is kept, because {self._base}: {error.strerror}."
        return False

    def _load_base(self, is_running: bool) -> bool:
        """Acceptances carry over, and lessons too if only the site's settings are new."""
        self._mark, content = _mark_of(self._base), self._base.read_bytes()
        model = load_model(self._base)
        if is_running and model.plant.has_traffic != self.model.plant.has_traffic:
            raise InputError(f"{self._base}: now for another kind of input; restart the monitor")
        description = amended(model.plant.description, self._site, self._options)
        parts = content, description.model_dump_json().encode()
        origin = [hashlib.sha256(part).hexdigest() for part in parts]
        if origin == self._origin:
            return False
        reason = f"Loaded {self._base.name}"
        if origin[:1] == self._origin[:1]:
            model, reason = self.model, "Took the site's new settings"
        self._origin, plant = origin, replace(model.plant, description=description)
        self.revise(replace(model, plant=plant, accepted=self.model.accepted), reason)
        return True

    def revise(self, model: Model, reason: str) -> None:
        self.number += not self._reasons
        self.model = model
        self._reasons.append(reason)

    def take_actions(self) -> None:
        for action in actions.pending(self._store):
            if action["number"] not in self._outcomes:
                kind, outcome = VERBS[action["kind"]], DONE
                try:
                    reason = f"{action['user']} {kind.deed} {kind.target} {action['target']}"
                    self.revise(self._after(action["kind"], action["target"]), reason)
                except InputError as error:
                    outcome = str(error)
                self._outcomes[action["number"]] = action, outcome

    def repeat_decision(self, lesson_id: str) -> None:
        """For a lesson that is taken again, after the user's file has changed."""
        if kind := actions.last_done(self._store, lesson_id):
            self.model = self._after(kind, lesson_id)

    def _after(self, kind: str, target: str) -> Model:
        if VERBS[kind].target == "lesson":
            return (lessons.approve if kind == "approve" else lessons.undo)(self.model, target)
        accepted = [each for each in self.model.accepted if each.incident != target]
        if kind == "accept":
            findings = findings_of(self._store, target)
            if findings is None:
                raise InputError("the incident is no longer stored")
            accepted += [Acceptance(incident=target, **each) for each in findings]
        return replace(self.model, accepted=tuple(accepted))

    def save(self) -> None:
        store = self._store
        if self._reasons:
            save_model(self.model, self._path(self.number))
            reason = "; ".join(self._reasons)
            add_revision(store, self.number, reason)
            store.set_note("origin", self._origin)
            store.set_note("lessons", [each.record() for each in self.model.lessons])
            store.set_note("accepted", sorted({each.incident for each in self.model.accepted}))
            store.set_note("acceptances", [each.model_dump() for each in self.model.accepted])
        for action, outcome in self._outcomes.values():
            actions.conclude(store, action, outcome)

    def saved(self) -> None:
        """Call this once the transaction of `save` is committed."""
        self._reasons, self._outcomes = [], {}
        self._path(self.number - _KEPT_FILES).unlink(missing_ok=True)


def _mark_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
