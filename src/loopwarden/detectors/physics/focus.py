"""The relations that one tag takes part in."""

import numpy as np

from loopwarden.base.arrays import NONE
from loopwarden.core.plant import Plant
from loopwarden.detectors.contract import Focus, State
from loopwarden.detectors.physics.relations import LAGS, columns_of


def focus(plant: Plant, state: State, tag: int) -> Focus:
    found, owners = state["relations"], state["signals"]["tag"].repeat(LAGS)
    columns = np.column_stack([found["target"], found["terms"], found["switch"]])
    found = found[(np.append(owners, NONE)[columns] == tag).any(axis=1)]
    used = np.unique([column // LAGS for each in found for column in columns_of(each)]).astype(int)
    for name in ("target", "terms", "switch"):
        signal, lag = np.divmod(found[name], LAGS)
        found[name] = np.where(signal == NONE, NONE, LAGS * np.searchsorted(used, signal) + lag)
    signals = state["signals"][used]
    tags, signals["tag"] = signals["tag"].copy(), np.arange(len(used))
    return Focus(tags, {"signals": signals, "relations": found})
