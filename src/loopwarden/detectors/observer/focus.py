"""The loops that one tag belongs to."""

import numpy as np

from loopwarden.base.arrays import NONE
from loopwarden.core.plant import Plant
from loopwarden.detectors.contract import Focus, State
from loopwarden.detectors.observer.loops import FIRST_STOP_TAG, tags_of


def focus(plant: Plant, state: State, tag: int) -> Focus:
    is_member = (state["loops"]["tags"][:, :FIRST_STOP_TAG] == tag).any(axis=1)
    own = {name: table[is_member] for name, table in state.items()}
    tags, members = tags_of(own["loops"]), own["loops"]["tags"]
    members[members != NONE] = np.searchsorted(tags, members[members != NONE])
    return Focus(tags, own)
