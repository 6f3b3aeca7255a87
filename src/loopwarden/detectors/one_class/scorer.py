"""Judges each tag by its SVM, and says in which way it is outside."""

from collections.abc import Iterator

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row
from loopwarden.base.jit import stream_kernel
from loopwarden.base.text import duration
from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Explanation, Finding, Severity
from loopwarden.core.plant import RANGE_SIDES, Kind, Plant
from loopwarden.detectors import boundary
from loopwarden.detectors.contract import State
from loopwarden.detectors.episodes import episodes
from loopwarden.detectors.one_class.features import QUIET_WINDOWS, Sign, features_of
from loopwarden.windows.cells import TREND_WINDOWS
from loopwarden.windows.timeline import Block

NAME = "one_class"

_SIDES = {
    Sign.UNUSUAL_READING: RANGE_SIDES,
    Sign.CHANGED_CONSTANT: RANGE_SIDES,
    Sign.SUDDEN_CHANGE: (" downward", " upward"),
    Sign.FROZEN: (" when low", " when high"),
}
_COARSER, _NARROW = 100, 0.02  # Times the finest step in training; of a tag's size.
# What a window outside the boundary adds. One inside clears it all. A tag that is within all its
# limits may be passing through, so it must stay outside for longer than its trend remembers.
_FAR_EVIDENCE, _NEAR_EVIDENCE, _PASSING_EVIDENCE, _ENOUGH_EVIDENCE = 6, 4, 1, 12


class OneClassScorer:
    """Reports a tag that stays outside its boundary."""

    def __init__(self, plant: Plant, state: State) -> None:
        self._plant, self._models = plant, state["models"]
        self._vectors, self._weights = state["vectors"], state["weights"]
        self._evidence = np.zeros(len(self._models), np.int64)
        self._constants, self._digits = _constants(plant), _digits(plant, self._models["tag"])
        self._holds = np.ceil(plant.profiles["interval"]).astype(np.int64)
        self._model_of = np.full(len(plant.tags), NONE)
        self._model_of[self._models["tag"]] = np.arange(len(self._models))

    def in_alarm(self, block: Block) -> Array:
        alarms: Array = (self._signs(block) != NONE).any(axis=1)
        return alarms

    def _signs(self, block: Block) -> Array:
        """By window and tag, what is wrong, or NONE."""
        signs = np.full(block.cells.shape, NONE, np.int8)
        cells = block.cells.take(self._models["tag"], axis=1)
        _excuse_rounding(cells, self._digits)
        features = features_of(cells, self._models)
        _judge(cells, features, self._models, self._vectors, self._weights, self._evidence, signs)
        _compare(block.cells, self._constants, signs)
        return signs

    def score(self, block: Block) -> Iterator[Finding]:
        if not len(block.windows):
            return
        signs = self._signs(block)
        rows, tags = np.nonzero(signs != NONE)
        signs, cells = signs[rows, tags], block.cells[rows, tags]
        profiles = self._plant.profiles[tags]
        miss = np.maximum(profiles["low"] - cells["value"], cells["value"] - profiles["high"])
        scores = np.select(
            [signs == Sign.FROZEN, signs == Sign.SUDDEN_CHANGE],
            [cells["quiet"], np.abs(cells["trend"])],
            miss,
        )
        is_high = np.where(
            signs == Sign.SUDDEN_CHANGE,
            cells["trend"] > 0,
            2 * cells["value"] > profiles["low"] + profiles["high"],
        )
        is_reading = np.isin(signs, (Sign.UNUSUAL_READING, Sign.CHANGED_CONSTANT))
        is_held = (signs == Sign.FROZEN) & (profiles["kind"] == Kind.STATE)
        sides = np.where(is_high, 1, -1) * (is_reading | is_held | (signs == Sign.SUDDEN_CHANGE))
        extents = np.where(is_reading, sides * cells["value"], scores)
        subjects, laps = (tags * len(Sign) + signs) * 3 + sides, block.windows["lap"][rows]
        for episode in episodes(
            subjects, laps, cells["time"], scores, self._plant, self._holds[tags], extents
        ):
            number, sign = int(tags[episode.peak]), Sign(signs[episode.peak])
            tag, side = self._plant.tags[number], int(sides[episode.peak])
            sentence = f"{tag.name} {self._explain(number, sign, cells[episode.peak])}"
            yield episode.finding(
                NAME,
                sign.name.lower(),
                tag.name + (_SIDES[sign][side > 0] if side else ""),
                self._severity(number, sign),
                tuple(filter(None, [tag.device])),
                Explanation(sentence, (tag.name,), self._reach(number, sign, side, episode.limit)),
                related=(tag.name,),
                is_still=sign == Sign.FROZEN and not side,
            )

    def _reach(self, number: int, sign: Sign, side: int, limit: float) -> str:
        tag = self._plant.tags[number]
        if sign == Sign.FROZEN:
            period = self._plant.profiles["interval"][number] * self._plant.window / SECOND
            return f"for up to {duration(limit * period)}"
        if sign == Sign.SUDDEN_CHANGE:
            return f"by up to {tag.show(limit)}"
        return tag.show_limit(side, limit) if side else ""

    def _severity(self, number: int, sign: Sign) -> Severity:
        profile = self._plant.profiles[number]
        is_grave = profile["kind"] == Kind.MEASUREMENT and sign != Sign.NOT_A_NUMBER
        return min(Severity.HIGH if is_grave else Severity.MEDIUM, self._plant.gravest_for(number))

    def _explain(self, number: int, sign: Sign, cell: Row) -> str:
        tag, profile = self._plant.tags[number], self._plant.profiles[number]
        value, usual = tag.show(cell["value"]), tag.show_range(profile["low"], profile["high"])
        period = profile["interval"] * self._plant.window / SECOND
        if sign == Sign.NOT_A_NUMBER:
            return f"is not a number; in training it was {usual}"
        if sign == Sign.FROZEN:
            held = f"has read {value} for {duration(cell['quiet'] * period)}"
            if profile["kind"] == Kind.STATE:
                longest = duration(self._usual_stay(number, cell["value"]) * period)
                return f"{held}; in training it stayed so for about {longest} at most"
            every = duration(self._plant.seconds_between_changes(number))
            return f"{held}; it normally changes every {'second' if every == '1 s' else every}"
        if sign == Sign.SUDDEN_CHANGE:
            return (
                f"{'rose' if cell['trend'] > 0 else 'fell'} to {value}, "
                f"{tag.show(abs(cell['trend']))} from its mean of the last "
                f"{duration(TREND_WINDOWS * period)}; it never moved like that in training"
            )
        if sign == Sign.UNUSUAL_COURSE:
            return f"lingers near {value}, as it never did in training"
        if sign == Sign.CHANGED_CONSTANT and cell["value"] == profile["low"]:
            return f"changed for a moment; in training it was {usual}"
        return f"reads {value}; in training it was {usual}"

    def _usual_stay(self, number: int, value: float) -> float:
        model = self._models[self._model_of[number]]
        vectors = self._vectors[model["first"] : model["end"]]
        position = (value - model["origin"]) * model["per_unit"][Sign.UNUSUAL_READING]
        doublings = _longest_stay(vectors, position) / model["per_unit"][Sign.FROZEN]
        return float(QUIET_WINDOWS * (2**doublings - 1))


_CONSTANT = np.dtype(
    [("value", "f8"), ("is_constant", "?"), ("takes_carries", "?"), ("is_numeric", "?")], align=True
)


def _constants(plant: Plant) -> Array:
    kinds = plant.profiles["kind"]
    constants = np.zeros(len(kinds), _CONSTANT)
    constants["value"], constants["is_constant"] = plant.profiles["low"], kinds == Kind.CONSTANT
    constants["is_numeric"] = (plant.profiles["invalid"] == 0) & (kinds != Kind.IGNORED)
    # The high word of a long counter looks constant until the low word wraps for the first time.
    is_counter = np.pad(kinds == Kind.COUNTER, 1)
    is_word = np.array([tag.location.type == "uint16" for tag in plant.tags], bool)
    constants["takes_carries"] = is_word & (is_counter[:-2] | is_counter[2:])
    return constants


_DIGITS = np.dtype([("value", "f8"), ("finest", "f8"), ("too_coarse", "f8")])


def _digits(plant: Plant, tags: Array) -> Array:
    profiles = plant.profiles[tags]
    usual_step = profiles["travel"] / np.maximum(profiles["rises"] + profiles["falls"], 1)
    digits = np.zeros(len(tags), _DIGITS)
    digits["value"] = np.nan
    digits["too_coarse"] = np.maximum(usual_step, _COARSER * profiles["resolution"])
    digits["too_coarse"][profiles["kind"] != Kind.MEASUREMENT] = np.inf
    # Until its first step, a tag is doubted only if all of its range could be rounded away.
    is_narrow = profiles["high"] - profiles["low"] < _NARROW * np.abs(profiles["high"])
    digits["finest"] = np.where(is_narrow, np.inf, np.nan)
    return digits


@stream_kernel
def _excuse_rounding(cells: Array, all_digits: Array) -> None:
    """A tag that is stored with fewer digits than in training stands still for no other reason."""
    for row in range(len(cells)):
        for number in range(len(all_digits)):
            cell, digits = cells[row, number], all_digits[number]
            step = abs(cell["value"] - digits["value"])
            if step > 0 and not step >= digits["finest"]:
                digits["finest"] = step
            if cell["samples"]:
                digits["value"] = cell["value"]
            if digits["finest"] > digits["too_coarse"]:
                cell["quiet"] = 0


@stream_kernel
def _judge(
    cells: Array,
    features: Array,
    models: Array,
    vectors: Array,
    weights: Array,
    evidence: Array,
    signs: Array,
) -> None:
    for number in range(len(models)):
        model = models[number]
        own, threshold = slice(model["first"], model["end"]), model["threshold"]
        for row in range(len(cells)):
            if not cells[row, number]["samples"]:
                continue
            point = features[row, number]
            outside = boundary.distance(point, vectors[own], weights[own], threshold)
            if outside <= threshold:
                evidence[number] = 0
                continue
            sign = _sign(point, vectors[own])
            if sign == Sign.UNUSUAL_COURSE and model["reads_mean"]:
                evidence[number] += _PASSING_EVIDENCE
            else:
                evidence[number] += _FAR_EVIDENCE if outside > 2 * threshold else _NEAR_EVIDENCE
            if evidence[number] >= _ENOUGH_EVIDENCE:
                signs[row, model["tag"]] = sign.value


@stream_kernel
def _sign(point: Array, vectors: Array) -> Sign:
    """The feature in which `point` lies furthest beyond all support vectors, if there is one."""
    value = _beyond(point, vectors, Sign.UNUSUAL_READING.value)
    trend = _beyond(point, vectors, Sign.SUDDEN_CHANGE.value)
    stay = point[Sign.FROZEN.value] - _longest_stay(vectors, point[Sign.UNUSUAL_READING.value])
    if max(value, trend, stay) < boundary.GRID:
        return Sign.UNUSUAL_COURSE
    if stay > max(value, trend):
        return Sign.FROZEN
    return Sign.UNUSUAL_READING if value >= trend else Sign.SUDDEN_CHANGE


@stream_kernel
def _beyond(point: Array, vectors: Array, axis: int) -> float:
    low = high = vectors[0, axis]
    for vector in range(len(vectors)):
        low, high = min(low, vectors[vector, axis]), max(high, vectors[vector, axis])
    return float(max(low - point[axis], point[axis] - high))


@stream_kernel
def _longest_stay(vectors: Array, value: float) -> float:
    """The most quiet among the support vectors of about this value. A closed valve may rest."""
    nearest, longest = np.inf, 0.0
    for vector in range(len(vectors)):
        nearest = min(nearest, abs(vectors[vector, Sign.UNUSUAL_READING.value] - value))
    for vector in range(len(vectors)):
        if abs(vectors[vector, Sign.UNUSUAL_READING.value] - value) <= nearest + 1:
            longest = max(longest, vectors[vector, Sign.FROZEN.value])
    return longest


@stream_kernel
def _compare(cells: Array, constants: Array, signs: Array) -> None:
    for row in range(len(cells)):
        for tag in range(len(constants)):
            cell, constant = cells[row, tag], constants[tag]
            if cell["invalid"] and constant["is_numeric"]:
                signs[row, tag] = Sign.NOT_A_NUMBER.value
            elif constant["is_constant"] and cell["samples"]:
                if constant["takes_carries"] and cell["value"] > constant["value"]:
                    continue
                if _differs(cell["value"], constant["value"]) or cell["variation"]:
                    signs[row, tag] = Sign.CHANGED_CONSTANT.value


@stream_kernel
def _differs(value: float, usual: float) -> bool:
    """An export spells a 32-bit float with fewer digits than a capture gives it."""
    return value != usual and (usual % 1 == 0 or bool(np.float32(value) != np.float32(usual)))
