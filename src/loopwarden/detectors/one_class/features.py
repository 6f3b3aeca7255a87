"""What each tag's SVM sees, in units of its kernel's width."""

from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.core.plant import Kind, Plant

_ACCURACY = 0.005  # Of a reading's size. No industrial sensor is trusted further.
_UNITS_IN_RANGE = 6
_UNITS_BETWEEN_STATES = 4
_SETTING_SHARE = 0.1
_SWING_SHARE = 0.75
QUIET_WINDOWS = 4  # Each doubling of the quiet time, plus this, is one unit.
_STAY_UNIT = 1.4  # In doublings, for a pump or valve: how long it stays so depends on demand.
# A tag that is stored on change says nothing until it has been quiet for this many times as long as
# it ever was.
_HELD_PATIENCE = 1.5


class Sign(IntEnum):
    """What is wrong with a tag. The first three are also the axes of its SVM."""

    UNUSUAL_READING = 0
    SUDDEN_CHANGE = 1
    FROZEN = 2
    UNUSUAL_COURSE = 3  # Each feature is usual, but not together with the others.
    CHANGED_CONSTANT = 4
    NOT_A_NUMBER = 5


AXES = 3
TAG_MODEL = np.dtype(
    [
        ("tag", "i8"),
        ("origin", "f8"),
        ("per_unit", "f8", AXES),  # Zero for an axis that says nothing about this tag.
        ("reads_mean", "i8"),  # The mean of two states is no state.
        ("least_quiet", "f8"),
        ("wanders", "i8"),
        ("first", "i8"),  # Its support vectors.
        ("end", "i8"),
        ("threshold", "f8"),
    ]
)


def unfitted(plant: Plant) -> Array:
    """The tags that get an SVM, and the scale of their features."""
    tags = np.flatnonzero(~np.isin(plant.profiles["kind"], (Kind.CONSTANT, Kind.IGNORED)))
    profiles = plant.profiles[tags]
    kinds, span = profiles["kind"], profiles["high"] - profiles["low"]
    size = np.maximum(-profiles["low"], profiles["high"])
    size = np.where(size > 0, size, 1)
    step = np.where(span > 0, profiles["resolution"], size)
    floor = np.maximum(_ACCURACY * size, 2 * profiles["resolution"])
    measured = np.maximum(span / _UNITS_IN_RANGE, floor)
    value_unit = np.select(
        [kinds == Kind.MEASUREMENT, kinds == Kind.STATE, kinds == Kind.SETTING],
        [
            measured,
            np.maximum(step, span / 16) / _UNITS_BETWEEN_STATES,
            np.maximum(span, _SETTING_SHARE * size),
        ],
        np.inf,
    )
    trend_unit = np.maximum(np.minimum(_SWING_SHARE * profiles["swing"], measured), floor)
    models = np.zeros(len(tags), TAG_MODEL)
    models["tag"], models["origin"] = tags, profiles["low"]
    models["reads_mean"] = kinds == Kind.MEASUREMENT
    models["per_unit"][:, Sign.UNUSUAL_READING] = 1 / value_unit
    models["per_unit"][:, Sign.SUDDEN_CHANGE] = (kinds == Kind.MEASUREMENT) / trend_unit
    models["per_unit"][:, Sign.FROZEN] = plant.has_rhythm[tags] / np.where(
        kinds == Kind.STATE, _STAY_UNIT, 1
    )
    is_held = np.array([plant.tags[tag].held for tag in tags], bool)
    models["least_quiet"] = is_held * _HELD_PATIENCE * (profiles["longest_quiet"] + QUIET_WINDOWS)
    return models


def features_of(cells: Array, models: Array) -> Array:
    """By window, tag and axis. `cells` are those of the models' tags."""
    values = np.where(models["reads_mean"], cells["mean"], cells["value"]) - models["origin"]
    quiet = np.log2(1 + np.maximum(cells["quiet"], models["least_quiet"]) / QUIET_WINDOWS)
    features = np.stack([values, cells["trend"], quiet], axis=-1)
    # A value may be too large for a window's 32-bit columns.
    scaled: Array = np.clip(features, -1e38, 1e38) * models["per_unit"]
    return scaled
