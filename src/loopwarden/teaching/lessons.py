"""Lists, approves and undoes the lessons of a model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from loopwarden.base.arrays import NONE
from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName
from loopwarden.core.plant import Plant
from loopwarden.detectors.incremental import NAME
from loopwarden.detectors.incremental.classifier import Classifier
from loopwarden.detectors.incremental.features import Features
from loopwarden.detectors.incremental.lessons import Lesson
from loopwarden.model.contents import Model
from loopwarden.model.file import load_model, locked, save_model


def classifier_of(model: Model) -> Classifier:
    if not model.plant.has_traffic:
        raise InputError(
            "the model was learned from historian exports; lessons need one learned from captures"
        )
    return Classifier.of(model.plant, model.state_of(NAME))


def with_classifier(model: Model, classifier: Classifier) -> Model:
    return replace(model, states=model.states | {NAME: classifier.state()})


def approve(model: Model, lesson_id: str) -> Model:
    """The model with a lesson in full force, even one that was undone."""
    return with_classifier(model, classifier_of(model).approving(lesson_id))


def undo(model: Model, lesson_id: str) -> Model:
    """The model as if a lesson had not been taken."""
    return with_classifier(model, classifier_of(model).undoing(lesson_id))


def with_lessons(model: Model, lessons: Sequence[Lesson], earlier: Plant) -> Model:
    """`model` with lessons from an earlier one, but for those on a tag or device that it lacks."""
    if not lessons or NAME not in model.states:
        return model
    classifier = classifier_of(model)
    places = classifier.features.places_of(Features(earlier)).tolist()
    for lesson in sorted(lessons, key=lambda each: not each.approved):
        if places[lesson.peak[0][0]] != NONE:
            peak = tuple((places[at], amount) for at, amount in lesson.peak if places[at] != NONE)
            classifier = classifier.adopting(lesson.model_copy(update={"peak": peak}))
    return with_classifier(model, classifier)


def lessons(
    model: PathName, *, undone: Iterable[str] = (), approved: Iterable[str] = ()
) -> list[Lesson]:
    """The lessons of a model file, after undoing and approving those with these IDs."""
    path = Path(model)
    changes = [*((undo, each) for each in undone), *((approve, each) for each in approved)]
    if not changes:
        return load_model(path).lessons
    with locked(path):
        changed = load_model(path)
        for change, lesson_id in changes:
            changed = change(changed, lesson_id.strip().lower())
        save_model(changed, path)
    return changed.lessons
