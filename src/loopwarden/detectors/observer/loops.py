"""What a control loop is, and how its states are numbered.

A loop's *setting* has a bit for the position of each actuator. Its measurement lies in one of some
equal *bands*, and each band is cut into *cells*. The observer sees a *symbol*: setting and band.
The cells are the phases of the model, which make the time in a band more regular than exponential.
"""

import numpy as np

from loopwarden.base.arrays import NONE, Array, Row

MAX_ACTUATORS = 3
MAX_STOP_TAGS = 2
SETTINGS = 1 << MAX_ACTUATORS

# The inner bands cover the training range and this share of it on either side. One open band lies
# beyond them at each end.
INNER_BANDS, RANGE_MARGIN = 8, 0.15
BANDS = INNER_BANDS + 2
BANDS_IN_RANGE = INNER_BANDS / (1 + 2 * RANGE_MARGIN)
CELLS_PER_BAND = 4
CELLS = BANDS * CELLS_PER_BAND
SYMBOLS = SETTINGS * BANDS

# The cell changes only once the value has moved this many bands, so that noise makes no events.
LEAST_TRAVEL = 0.2

# Places in a loop's list of tags.
MEASUREMENT, FIRST_ACTUATOR, FIRST_STOP_TAG = 0, 1, 1 + MAX_ACTUATORS
MEMBERS = FIRST_STOP_TAG + MAX_STOP_TAGS

LOOP = np.dtype(
    [
        ("tags", "i8", MEMBERS),  # NONE in the places that are not used.
        ("middle", "f8", MEMBERS),  # A switch above this value is on.
        # For an actuator that the measurement switches: 1 if a high value turns it on, -1 if a low
        # one does. 0 for one that only moves the measurement.
        ("sense", "i8", MAX_ACTUATORS),
        ("twin", "i8", MAX_ACTUATORS),  # A switch that always went with this actuator, or NONE.
        ("stopped_when_on", "i8", MAX_STOP_TAGS),
        ("origin", "f8"),  # The value at which band 0 would start if it were not open.
        ("band_width", "f8"),
    ],
    align=True,
)


def tags_of(loops: Array) -> Array:
    """Each once, in order."""
    return np.unique(loops["tags"][loops["tags"] != NONE])


def actuators(loop: Row) -> list[int]:
    return [int(tag) for tag in loop["tags"][FIRST_ACTUATOR:FIRST_STOP_TAG] if tag != NONE]


def stop_tags(loop: Row) -> list[int]:
    return [int(tag) for tag in loop["tags"][FIRST_STOP_TAG:] if tag != NONE]


def confirmation_windows(loop: Row) -> int:
    """An alarm waits a window for a stop tag, which may be polled after the actuators."""
    return int(bool(stop_tags(loop)))


def settings_of(loop: Row) -> int:
    return 1 << len(actuators(loop))


def value_at(loop: Row, bands: Array | float) -> Array:
    values: Array = loop["origin"] + loop["band_width"] * np.asarray(bands)
    return values
