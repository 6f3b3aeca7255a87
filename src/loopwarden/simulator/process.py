"""The water, the sensors and the control logic, a second at a time.

`real` is what the plant does, and `seen` what its controllers believe and report. A false reading
enters between the two, so the controllers act on it and the water follows.
"""

from enum import IntEnum

import numpy as np

from loopwarden.base.arrays import Array, Row
from loopwarden.base.jit import kernel
from loopwarden.simulator.points import POINTS, RUN, VALUES, Purpose

WARM_UP = 1800  # Seconds that run before the recording starts.

_RISE = 1000 / 3600 / 0.6  # mm a second for each m³/h, in a tank of 0.6 m².
_TANK_TOP, _DRY_LEVEL = 1200.0, 100.0
_INTAKE, _TRANSFER, _FILTRATE, _OSMOSIS_FEED, _DELIVERY, _BACKWASH = 3.6, 2.8, 2.3, 1.4, 2.0, 3.0
_RECOVERY = 0.6  # The share of the osmosis feed that becomes product.
_FLOW_LAG, _PRESSURE_LAG, _MIXING_LAG, _RAW_WATER_LAG = 3.0, 6.0, 150.0, 600.0
_FLOW_CUT_OFF = 0.05  # A flow meter shows less than this as exactly zero.
_RAW_PH, _ACID_PH, _PH_BAND = 8.2, 6.4, 0.15
_CLEAN_DROP, _BACKWASH_DROP, _FOULING, _BACKWASH_SECONDS = 18.0, 24.0, 0.005, 30
_OSMOSIS_PRESSURE = 250.0
_TURBIDITY, _TURBIDITY_STEP, _TURBIDITY_NOISE = 5.0, 0.03, 0.02


class Tampering(IntEnum):
    """The ways in which an attack falsifies a sensor or forces an actuator."""

    FROZEN = 0
    OFFSET = 1
    RAMP = 2
    REPLAY = 3
    ACTUATOR = 4


# `amount` is the offset, the rise per second, the age of the replayed reading or the forced state.
TAMPERING = np.dtype(
    [("kind", "i8"), ("column", "i8"), ("start", "i8"), ("end", "i8"), ("amount", "f8")]
)
COMMAND = np.dtype([("second", "i8"), ("column", "i8"), ("value", "f8")])
_HIDDEN = np.dtype([("fouling", "f8"), ("backwash_left", "i8")])

_START = np.array([point.start for point in POINTS], np.float64)
_NOISE = np.array([point.noise for point in POINTS])
_IS_FLOW = np.array([point.units == "m³/h" for point in POINTS])
_BEATS = np.array([point.role == Purpose.HEARTBEAT for point in POINTS])


def run(
    seconds: int,
    commands: Array,
    tamperings: Array,
    random: np.random.Generator,
    redundant_sensor: bool = False,
) -> Array:
    """What the controllers report, by second and point. `commands` are in order of time."""
    real, seen = _START.copy(), _START.copy()
    history = np.empty((WARM_UP + seconds, len(POINTS)))
    named = real.view(VALUES), seen.view(VALUES), np.zeros(1, _HIDDEN)
    senses, river = (_NOISE, _IS_FLOW, _BEATS), (redundant_sensor, random.spawn(1)[0])
    _run(real, seen, named, senses, river, commands, tamperings, random, history)
    return history[WARM_UP:]


class LivePlant:
    """The same plant without a script, for a decoy's visitors to interfere with."""

    def __init__(self, random: np.random.Generator) -> None:
        self._real, self._seen, self._random = _START.copy(), _START.copy(), random
        self._named = self._real.view(VALUES)[0], self._seen.view(VALUES)[0]
        self._hidden = np.zeros(1, _HIDDEN)[0]
        self._is_set_by_people = np.array(
            [
                point.role in (Purpose.SETPOINT, Purpose.VERSION) or point.name == RUN
                for point in POINTS
            ]
        )

    def step(self, is_forced: Array, forced: Array) -> Array:
        """A second passes, in which some points are held at the `forced` values."""
        real, seen = self._named
        np.copyto(self._seen, _START, where=self._is_set_by_people)
        _sense(self._real, self._seen, _NOISE, _IS_FLOW, _BEATS, self._random)
        _sense_turbidity(real, seen, False, self._random)
        np.copyto(self._seen, forced, where=is_forced)
        _control(seen, self._hidden)
        np.copyto(self._seen, forced, where=is_forced)
        _move_water(real, seen, self._hidden)
        _treat_water(real, seen, self._random)
        return self._seen


@kernel
def _run(
    real: Array,
    seen: Array,
    named: tuple[Array, Array, Array],
    senses: tuple[Array, Array, Array],
    river: tuple[bool, np.random.Generator],
    commands: Array,
    tamperings: Array,
    random: np.random.Generator,
    history: Array,
) -> None:
    real_by_name, seen_by_name, hidden = named[0][0], named[1][0], named[2][0]
    next_command = 0
    for row in range(len(history)):
        while next_command < len(commands) and commands[next_command]["second"] < row - WARM_UP:
            seen[commands[next_command]["column"]] = commands[next_command]["value"]
            next_command += 1
        _sense(real, seen, *senses, random)
        _sense_turbidity(real_by_name, seen_by_name, *river)
        _tamper(tamperings, False, row, history, seen)
        _control(seen_by_name, hidden)
        _tamper(tamperings, True, row, history, seen)
        _move_water(real_by_name, seen_by_name, hidden)
        _treat_water(real_by_name, seen_by_name, random)
        for column in range(len(seen)):
            history[row, column] = seen[column]


@kernel
def _sense(
    real: Array,
    seen: Array,
    noise: Array,
    is_flow: Array,
    beats: Array,
    random: np.random.Generator,
) -> None:
    for column in range(len(real)):
        if noise[column]:
            is_cut_off = is_flow[column] and real[column] < _FLOW_CUT_OFF
            seen[column] = 0 if is_cut_off else random.normal(real[column], noise[column])
        elif beats[column]:
            seen[column] = (seen[column] + 1) % 0x10000


@kernel
def _sense_turbidity(real: Row, seen: Row, twice: bool, random: np.random.Generator) -> None:
    """It has random numbers of its own, so that a second sensor changes nothing else in a run."""
    real.AIT101 = _towards(real.AIT101, _TURBIDITY, _RAW_WATER_LAG)
    real.AIT101 += random.normal(0, _TURBIDITY_STEP)
    seen.AIT101 = random.normal(real.AIT101, _TURBIDITY_NOISE)
    second = random.normal(real.AIT101, _TURBIDITY_NOISE)
    if twice:
        seen.AIT102 = second


@kernel
def _tamper(tamperings: Array, actuators: bool, row: int, history: Array, seen: Array) -> None:
    for attack in tamperings:
        kind, column, elapsed = attack["kind"], attack["column"], row - WARM_UP - attack["start"]
        if (
            elapsed < 0
            or row - WARM_UP > attack["end"]
            or actuators != (kind == Tampering.ACTUATOR)
        ):
            continue
        if kind == Tampering.FROZEN:
            seen[column] = history[row - elapsed - 1, column]
        elif kind == Tampering.OFFSET:
            seen[column] += attack["amount"]
        elif kind == Tampering.RAMP:
            seen[column] += attack["amount"] * elapsed
        elif kind == Tampering.REPLAY:
            seen[column] = history[row - int(attack["amount"]), column]
        else:
            seen[column] = attack["amount"]


@kernel
def _fills(was_on: float, value: float, low: float, high: float) -> bool:
    """On below `low`, off above `high`, and as it was in between."""
    return value < low or (was_on > 0 and value < high)


@kernel
def _control(seen: Row, hidden: Row) -> None:
    running = seen.PLANT_RUN > 0
    seen.MV101 = running and _fills(seen.MV101, seen.LIT101, seen.LIT101_LOW, seen.LIT101_HIGH)
    seen.MV201 = running and _fills(seen.MV201, seen.LIT301, seen.LIT301_LOW, seen.LIT301_HIGH)
    seen.P101 = seen.MV201 > 0 and seen.LIT101 > _DRY_LEVEL

    is_dosing = seen.FIT201 > 1
    is_acid_enough = _fills(
        1 - seen.P203, seen.AIT202, seen.AIT202_SET - _PH_BAND, seen.AIT202_SET + _PH_BAND
    )
    seen.P203 = is_dosing and not is_acid_enough
    seen.P205 = is_dosing

    # A fouled filter is washed at the end of a run.
    was_filtering = seen.P301 > 0
    wants_water = _fills(seen.P301, seen.LIT401, seen.LIT401_LOW, seen.LIT401_HIGH)
    seen.P301 = running and wants_water and seen.LIT301 > _DRY_LEVEL and seen.MV303 == 0
    if was_filtering and seen.P301 == 0 and seen.DPIT301 > _BACKWASH_DROP:
        hidden.backwash_left = _BACKWASH_SECONDS
    seen.MV303 = seen.P602 = hidden.backwash_left > 0
    hidden.backwash_left = max(hidden.backwash_left - 1, 0)

    seen.P401 = seen.UV401 = running and seen.LIT401 > _DRY_LEVEL
    seen.P501 = seen.P401 > 0 and seen.FIT401 > 1
    is_filling = _fills(1 - seen.P601, seen.LIT601, seen.LIT601_LOW, seen.LIT601_HIGH)
    seen.P601 = running and not is_filling


@kernel
def _towards(value: float, target: float, lag: float) -> float:
    return value + (target - value) / lag


@kernel
def _level(level: float, net_flow: float) -> float:
    return min(max(level + _RISE * net_flow, 0.0), _TANK_TOP)


@kernel
def _move_water(real: Row, seen: Row, hidden: Row) -> None:
    transfer = _TRANSFER * seen.P101 * seen.MV201 * (real.LIT101 > 0)
    real.FIT101 = _towards(real.FIT101, _INTAKE * seen.MV101, _FLOW_LAG)
    real.FIT201 = _towards(real.FIT201, transfer, _FLOW_LAG)
    real.FIT301 = _towards(real.FIT301, _FILTRATE * seen.P301 * (real.LIT301 > 0), _FLOW_LAG)
    real.FIT401 = _towards(real.FIT401, _OSMOSIS_FEED * seen.P401 * (real.LIT401 > 0), _FLOW_LAG)
    real.FIT502 = _towards(real.FIT502, _RECOVERY * real.FIT401 * seen.P501, _FLOW_LAG)
    real.FIT601 = _towards(real.FIT601, _DELIVERY * seen.P601 * (real.LIT601 > 0), _FLOW_LAG)
    real.FQI101 += real.FIT101 * 1000 / 3600
    seen.FQI101 = np.floor(real.FQI101)

    real.LIT101 = _level(real.LIT101, real.FIT101 - real.FIT201)
    real.LIT301 = _level(real.LIT301, real.FIT201 - real.FIT301)
    real.LIT401 = _level(real.LIT401, real.FIT301 - real.FIT401)
    real.LIT601 = _level(real.LIT601, real.FIT502 - real.FIT601 - _BACKWASH * seen.P602)

    load = real.FIT301 / _FILTRATE
    hidden.fouling = (hidden.fouling + _FOULING * load) * (0.8 if seen.P602 else 1.0)
    real.DPIT301 = load * (_CLEAN_DROP + hidden.fouling)
    real.PIT501 = _towards(real.PIT501, _OSMOSIS_PRESSURE * seen.P501, _PRESSURE_LAG)


@kernel
def _treat_water(real: Row, seen: Row, random: np.random.Generator) -> None:
    real.AIT201 = _towards(real.AIT201, 260.0, _RAW_WATER_LAG) + random.normal(0, 0.05)
    if real.FIT201 > 1:
        real.AIT202 = _towards(real.AIT202, _ACID_PH if seen.P203 else _RAW_PH, _MIXING_LAG)
    real.AIT203 = _towards(real.AIT203, 480.0 if seen.P205 else 400.0, _MIXING_LAG)
    if real.FIT401 > 1:
        real.AIT402 = _towards(real.AIT402, real.AIT203 * (0.35 if seen.UV401 else 1), _MIXING_LAG)
        real.AIT504 = _towards(real.AIT504, real.AIT201 / 22, _MIXING_LAG)
