"""The SVM with all that it rests on, and the check that each change to it must pass.

There are two sets of weights: from the approved lessons, and from all. So what nobody has approved
can add findings, but can neither weaken nor strengthen the others.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from loopwarden.base.arrays import Array
from loopwarden.base.errors import InputError
from loopwarden.base.text import counted
from loopwarden.core.plant import Plant
from loopwarden.detectors.contract import State
from loopwarden.detectors.incremental import svm
from loopwarden.detectors.incremental.features import ENTRY, FAMILIES, Features, excess
from loopwarden.detectors.incremental.legend import Legend
from loopwarden.detectors.incremental.lessons import Lesson, Outcome, Reach

APPROVED, ALL = 0, 1
MAX_LESSONS = 256  # In force, of each of the two sorts. A person must be able to read them.
_MOST_TRIALS = 500  # In one course, so that no spool can keep the trainer busy.
_CLEAR = 0.5  # Half the SVM's margin. An example that is nearer the boundary is not safe.


class _HarmError(Exception):
    """Why an update is refused."""


@dataclass(frozen=True)
class Classifier:
    """The SVM's weights, with the limits, normal windows and lessons that they follow from."""

    features: Features
    limits: Array
    normal: Array  # Entries. Their excess is over the limits of the time before they were seen.
    lessons: tuple[Lesson, ...]
    weights: Array

    @classmethod
    def untaught(cls, features: Features, limits: Array, normal: Array) -> Self:
        return cls(features, limits, normal, (), np.stack([svm.untaught(features)] * 2))

    @classmethod
    def of(cls, plant: Plant, state: State) -> Self:
        features, legend = Features(plant), Legend.model_validate_json(state["legend"].tobytes())
        families, columns = legend.stored_families(), legend.columns(plant)
        stored = cls(
            features, state["limits"], state["normal"], lessons_in(state), state["weights"]
        )
        weights = [svm.moved(each, features, families, columns) for each in stored.weights]
        return replace(stored.moved(features, columns), weights=np.stack(weights))

    def moved(self, features: Features, places: Array) -> Self:
        """Its limits, normal windows and lessons in other columns, and without weights."""
        limits, normal = features.limits(np.full(features.width, -np.inf)), self.normal.copy()
        limits[places], normal["column"] = self.limits, places[normal["column"]]
        lessons = (
            lesson.model_copy(update={"peak": tuple((int(places[at]), x) for at, x in lesson.peak)})
            for lesson in self.lessons
        )
        return replace(self.untaught(features, limits, normal), lessons=tuple(lessons))

    def state(self) -> State:
        lessons = np.frombuffer(_as_json().dump_json(self.lessons), np.uint8)
        arrays = {"limits": self.limits, "normal": self.normal, "weights": self.weights}
        legend = np.frombuffer(Legend.present().model_dump_json().encode(), np.uint8)
        return arrays | {"lessons": lessons, "legend": legend}

    def family_of(self, lesson: Lesson) -> int:
        return int(self.features.families[lesson.peak[0][0]])

    def taught(self, offered: Iterable[Lesson]) -> tuple[Self, list[Outcome]]:
        """One step for each lesson that is new and harms nothing."""
        outcomes, trials = [], 0
        for lesson in offered:
            outcome = self._needless(lesson)
            if not outcome and (trials := trials + 1) > _MOST_TRIALS:
                outcome = Outcome(lesson, "refused", "there is too much at once; teach fewer files")
            if not outcome:
                self, outcome = self.step(lesson)
            outcomes.append(outcome)
        return self, outcomes

    def step(self, lesson: Lesson) -> tuple[Self, Outcome]:
        """Take a lesson with the widest reach that passes the check, in place of its namesake."""
        peers = [each for each in self.lessons if each.status == lesson.status]
        if len(peers) >= MAX_LESSONS:
            reason = f"{MAX_LESSONS} lessons are {lesson.status} already; undo some"
            return self, Outcome(lesson, "refused", reason)
        if not len(self._entries(lesson, Reach.ANY)):
            return self, Outcome(lesson, "refused", "it looks like normal operation")
        for reach in Reach:
            new = lesson.model_copy(update={"reach": reach, "effect": self._effect(lesson, reach)})
            try:
                return self._with(new, is_checked=True), Outcome(new, "taught")
            except _HarmError as harm:
                reason = str(harm)
        return self, Outcome(lesson, "refused", reason)

    def adopting(self, lesson: Lesson) -> Self:
        """With a lesson of another model. If it fails the check here, it is listed as undone."""
        listed = self._with(lesson.model_copy(update={"undone": True}), is_checked=False)
        return listed if lesson.undone else listed.step(lesson)[0]

    def approving(self, lesson_id: str) -> Self:
        """This also restores a lesson that was undone."""
        lesson = self._find(lesson_id)
        if lesson.status == "approved":
            return self
        new, outcome = self.step(lesson.model_copy(update={"approved": True, "undone": False}))
        if outcome.verdict != "taught":
            raise InputError(f"lesson {lesson_id} cannot be approved: {outcome.reason}")
        return new

    def undoing(self, lesson_id: str) -> Self:
        """The lesson stays listed, so that teaching from the same files does not bring it back."""
        undone = self._find(lesson_id).model_copy(update={"undone": True, "held": False})
        return self._with(undone, is_checked=False)

    def _find(self, lesson_id: str) -> Lesson:
        for lesson in self.lessons:
            if lesson.id == lesson_id:
                return lesson
        raise InputError(f"there is no lesson {lesson_id!r}; `loopwarden lessons` lists them")

    def _needless(self, lesson: Lesson) -> Outcome | None:
        family, sort = self.family_of(lesson), APPROVED if lesson.approved else ALL
        kin = [each for each in self.lessons if self.family_of(each) == family]
        for each in kin:
            if each.undone and each.is_of_same_visit(lesson):
                return Outcome(lesson, "refused", f"it repeats lesson {each.id}, which was undone")
        kin = _in_force(kin, sort)
        for each in kin:
            if each.id == lesson.id or each.reach == Reach.ANY:
                return Outcome(lesson, "known", f"lesson {each.id} covers it")
        peak = self._entries(lesson, Reach.SEEN)
        peak = peak[self.features.families[peak["column"]] == family]
        if kin and svm.examples_of(self.features, peak, 1).scores(self.weights[sort])[0] > _CLEAR:
            return Outcome(lesson, "known", "earlier lessons cover it")
        return None

    def _with(self, lesson: Lesson, is_checked: bool) -> Self:
        lessons = tuple(({each.id: each for each in self.lessons} | {lesson.id: lesson}).values())
        checked = lesson if is_checked else None
        weights = [self._fit(_in_force(lessons, sort), checked) for sort in (APPROVED, ALL)]
        return replace(self, lessons=lessons, weights=np.stack(weights))

    def _fit(self, lessons: Sequence[Lesson], new: Lesson | None) -> Array:
        """Raises _HarmError if the lesson `new` harms normal windows or other lessons."""
        parts, is_placed = [self.normal], [np.ones(len(self.normal), bool)]
        # The last normal example has no entries. It is every window in which nothing stands out.
        first = int(self.normal["example"].max(initial=-1)) + 2
        for number, lesson in enumerate(lessons, first):
            parts.append(self._entries(lesson, lesson.reach))
            parts[-1]["example"] = number
            is_placed.append(np.full(len(parts[-1]), lesson.reach == Reach.SEEN))
        count = first + len(lessons)
        entries = np.concatenate(parts)
        examples = svm.examples_of(self.features, entries, count, np.concatenate(is_placed))
        weights = svm.fit(self.features, examples, np.arange(count) >= first)
        if new in lessons:
            normal, hostile = np.split(examples.scores(weights), [first])
            if alarms := np.count_nonzero(normal > -_CLEAR):
                raise _HarmError(f"it would put {counted(int(alarms), 'normal window')} in doubt")
            for lesson, score in zip(lessons, hostile, strict=True):
                if score < _CLEAR and lesson is new:
                    raise _HarmError("it cannot be told from the normal windows that were kept")
                if score < _CLEAR:
                    raise _HarmError(f"it would weaken lesson {lesson.id}")
        return weights

    def _entries(self, lesson: Lesson, reach: Reach) -> Array:
        """The example that a lesson is taught by, of what still stands out in its peak."""
        entries = np.zeros(len(lesson.peak), ENTRY)
        entries["column"], entries["amount"] = zip(*lesson.peak, strict=True)
        entries["excess"] = excess(entries["amount"], self.limits[entries["column"]])
        entries = entries if reach == Reach.SEEN else entries[:1]
        entries = entries[entries["excess"] > 0]
        entries["excess"] *= reach != Reach.ANY
        return entries

    def _effect(self, lesson: Lesson, reach: Reach) -> str:
        phrase, subject = FAMILIES[self.family_of(lesson)]
        return {
            Reach.ANY: f"Reports {phrase} any {subject}",
            Reach.STRONG: f"Reports {phrase} any {subject}, where it is about as far from normal",
            Reach.SEEN: f"Reports {lesson.seen}, as it was seen",
        }[reach]


def lessons_in(state: State) -> tuple[Lesson, ...]:
    return _as_json().validate_json(state["lessons"].tobytes())


def _in_force(lessons: Iterable[Lesson], sort: int) -> list[Lesson]:
    return [each for each in lessons if not each.undone and (each.approved or sort == ALL)]


@cache
def _as_json() -> TypeAdapter[tuple[Lesson, ...]]:
    return TypeAdapter(tuple[Lesson, ...])
