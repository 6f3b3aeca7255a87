"""Takes the lessons in a decoy's spool as its files arrive."""

from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.base.text import counted
from loopwarden.monitor.revisions import Revisions
from loopwarden.monitor.sources.folder import Folder
from loopwarden.monitor.store.database import Store
from loopwarden.monitor.store.visits import add_visit
from loopwarden.teaching.lessons import classifier_of
from loopwarden.teaching.teach import teach_model
from loopwarden.teaching.visits import Visit, visits

# Whoever visits the decoy decides how much there is, and the plant must not wait for it.
_BYTES_AT_ONCE, _VISITS_AT_ONCE = 4 << 20, 1000


class SpoolFollower:
    """Stores the visits in each new file of a spool, and teaches the model from it."""

    def __init__(self, spool: Path, store: Store, revisions: Revisions) -> None:
        classifier_of(revisions.model)
        self.folder, self._revisions = Folder(spool, store.note("spool", {})), revisions
        self._visits: list[Visit] = []
        self._listed: set[str] = set()  # Files whose visits are stored, but whose lessons are due.

    def start_over(self) -> None:
        self._listed, self.folder.done = self._listed | self.folder.done.keys(), {}

    def study(self) -> bool:
        """Whether there was anything new."""
        names, size = [], 0
        for name in self.folder.changed():
            if size < _BYTES_AT_ONCE:
                names.append(name)
                size += self.folder.size_of(name)
        if names:
            self._take(names)
        return bool(names)

    def _take(self, names: list[str]) -> None:
        paths = [self.folder.path / name for name in names]
        try:
            taught = teach_model(self._revisions.model, paths, approved=False)
            unlisted = [self.folder.path / name for name in names if name not in self._listed]
            self._visits += visits(unlisted)[:_VISITS_AT_ONCE] if unlisted else []
        except (InputError, OSError) as error:
            if len(names) == 1:
                self.folder.fail(names[0], error)
            else:  # One that does not belong must not cost the lessons of the others.
                for name in names:
                    self._take([name])
            return
        if taught.lessons:
            reason = f"Took {counted(len(taught.lessons), 'lesson')} from the decoy"
            self._revisions.revise(taught.model, reason)
        for name, path in zip(names, paths, strict=True):
            failures = (each for each in taught.reading.unreadable if each.startswith(f"{path}: "))
            if failure := next(failures, None):
                self.folder.fail(name, failure)
            else:
                self.folder.finish(name)
            self._listed.discard(name)

    def save(self, store: Store, age: float) -> None:
        for visit in self._visits:
            add_visit(store, visit, age)
        store.set_note("spool", self.folder.done)

    def saved(self) -> None:
        self._visits = []
