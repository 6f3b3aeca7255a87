"""The monitor's own numbered copies of the model: the user's file, then each change to it."""

import hashlib
import json
import operator
from dataclasses import replace
from pathlib import Path

from loopwarden.base.arrays import Array
from loopwarden.base.errors import InputError
from loopwarden.base.text import counted, listed
from loopwarden.core.acceptance import Acceptance
from loopwarden.detectors import incremental
from loopwarden.model.contents import Model
from loopwarden.model.file import load_model, save_model
from loopwarden.model.members import dump_array
from loopwarden.monitor.store import actions
from loopwarden.monitor.store.actions import DONE, VERBS
from loopwarden.monitor.store.database import Store
from loopwarden.monitor.store.revisions import add_revision, latest_revision
from loopwarden.pipeline.excuses import amended
from loopwarden.pipeline.inputs import Options
from loopwarden.site.file import Site
from loopwarden.teaching import lessons

_KEPT_FILES = 20
_SETTINGS = "maintenance", "conventions"  # These say nothing of what is normal.


class Revisions:
    """Changes are made in memory, and written by `save` in the transaction of a checkpoint."""

    def __init__(self, store: Store, base: Path, site: Site | None, options: Options) -> None:
        self._store, self._base, self._site, self._options = store, base, site, options
        self._folder = store.folder / "models"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._origin: str = store.note("origin", [""])[0]  # A digest of the user's file.
        self._base_lessons: dict[str, str] = store.note("base_lessons", {})  # With their status.
        self._mark: tuple[int, ...] = ()
        self._reasons: list[str] = []
        self._outcomes: dict[int, tuple[actions.Entry, str]] = {}
        self.trouble: str | None = None  # Why the user's file is not in use.
        self.notices: list[str] = []  # What a new file has cost. Whoever reports them clears them.
        self.number = latest_revision(store)
        accepted = tuple(map(Acceptance.model_validate, store.note("acceptances", [])))
        self.model = replace(self._latest(), accepted=accepted)
        self.stored = None if self._reasons else self.model  # That of the stored checkpoint.
        self._load_base(is_running=False)

    def _latest(self) -> Model:
        """A revision that is damaged gives way to the user's file."""
        if not self.number:
            return load_model(self._base)
        try:
            return load_model(self._path(self.number))
        except (InputError, OSError):
            self._origin = ""
            self.revise(load_model(self._base), f"Revision {self.number} could not be read")
            return self.model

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
        """The monitor's acceptances and lessons carry over."""
        self._mark, origin = (
            _mark_of(self._base),
            hashlib.sha256(self._base.read_bytes()).hexdigest(),
        )
        base, old = load_model(self._base), self.model
        if is_running and base.plant.has_traffic != old.plant.has_traffic:
            raise InputError(f"{self._base}: now for another kind of input; restart the monitor")
        description = amended(base.plant.description, self._site, self._options)
        before, self._base_lessons = (
            self._base_lessons,
            {each.id: each.status for each in base.lessons},
        )
        if origin == self._origin:
            if description == old.plant.description:
                return False
            model, reason = old, "Took the site's new settings"
        else:
            model, reason = self._with_own_lessons(base, before), f"Loaded {self._base.name}"
        if _is_same_training(model, old):
            # With the very same objects, judging can go on where it is.
            settings = {name: getattr(description, name) for name in _SETTINGS}
            description = old.plant.description.model_copy(update=settings)
            taught = {name: own for name, own in model.states.items() if name == incremental.NAME}
            model = replace(model, plant=old.plant, states=old.states | taught)
        self._origin, plant = origin, replace(model.plant, description=description)
        self.revise(replace(model, plant=plant, accepted=old.accepted), reason)
        return True

    def _with_own_lessons(self, base: Model, before: dict[str, str]) -> Model:
        """The user's file has the last word only on those lessons that were changed in it."""
        now = self._base_lessons
        own = [
            each
            for each in self.model.lessons
            if before.get(each.id) == now.get(each.id) and each.status != now.get(each.id)
        ]
        model = lessons.with_lessons(base, own, self.model.plant)
        in_force = {each.id for each in model.lessons if not each.undone}
        if lost := [
            each.id for each in own if each.status == "approved" and each.id not in in_force
        ]:
            self.notices.append(
                f"The new model cannot take {counted(len(lost), 'approved lesson')} "
                f"({listed(lost)}), since it lacks their tags or counts what they taught as normal."
            )
        return model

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
                    self.revise(self._after(action), reason)
                except InputError as error:
                    outcome = str(error)
                self._outcomes[action["number"]] = action, outcome

    def _after(self, action: actions.Entry) -> Model:
        kind, target = action["kind"], action["target"]
        if VERBS[kind].target == "lesson":
            return (lessons.approve if kind == "approve" else lessons.undo)(self.model, target)
        accepted = [each for each in self.model.accepted if each.incident != target]
        if kind == "accept":
            if not (rules := json.loads(action["rules"] or "[]")):
                raise InputError("the incident has nothing that can be accepted")
            accepted += map(Acceptance.model_validate, rules)
        return replace(self.model, accepted=tuple(accepted))

    def save(self) -> None:
        store = self._store
        store.set_note("base_lessons", self._base_lessons)
        if self._reasons:
            save_model(self.model, self._path(self.number))
            reason = "; ".join(self._reasons)
            add_revision(store, self.number, reason)
            store.set_note("origin", [self._origin])
            store.set_note("lessons", [each.record() for each in self.model.lessons])
            store.set_note("accepted", sorted({each.incident for each in self.model.accepted}))
            store.set_note("acceptances", [each.model_dump() for each in self.model.accepted])
        for action, outcome in self._outcomes.values():
            actions.conclude(store, action, outcome)

    def saved(self) -> None:
        """Call this once the transaction of `save` is committed."""
        self._reasons, self._outcomes = [], {}
        self._path(self.number - _KEPT_FILES).unlink(missing_ok=True)


def _is_same_training(one: Model, other: Model) -> bool:
    def arrays(model: Model) -> dict[tuple[str, str], Array]:
        states = ((name, own) for name, own in model.states.items() if name != incremental.NAME)
        return {(name, key): each for name, own in states for key, each in own.items()} | {
            ("", ""): model.plant.profiles
        }

    ours, theirs = arrays(one), arrays(other)
    plants = (dict(each.plant.description) | dict.fromkeys(_SETTINGS) for each in (one, other))
    return (
        operator.eq(*plants)
        and one.states.keys() == other.states.keys()
        and ours.keys() == theirs.keys()
        and all(dump_array(ours[key]) == dump_array(theirs[key]) for key in ours)
    )


def _mark_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
