"""Units behind a gateway that fall silent or refuse, while the gateway answers for the others."""

from collections.abc import Iterator

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.jit import stream_kernel
from loopwarden.base.keys import KeyTable
from loopwarden.base.text import counted, duration
from loopwarden.base.times import SECOND
from loopwarden.core.incidents import Explanation, Finding, Severity, accepted_limit
from loopwarden.core.plant import Plant
from loopwarden.core.tables import Role
from loopwarden.detectors.baseline.reporter import Reporter
from loopwarden.detectors.contract import State
from loopwarden.windows.timeline import Block

_MOST_UNITS = 1 << 16
_HEADROOM, _SHORTEST_LAPSE, _REGULAR_ANSWERS = 3, 10 * SECOND, 10
# What has been asked of a unit since its last good reply, and when. A round ends with any reply.
_LAPSE = np.dtype(
    [(name, "i8") for name in ("requests", "rounds", "since", "asked", "refusal", "answers")]
)
_OPEN = np.dtype([(name, "i8") for name in ("requests", "rounds", "length", "refusal")])


class _Lapses:
    """Follows the units in a table of (server, unit)."""

    def __init__(self, plant: Plant, units: int) -> None:
        self.units = np.zeros(units, _LAPSE)
        self._heard = np.zeros(len(plant.devices), np.int64)

    def advance(self, block: Block, messages: Array, units: Array) -> Array:
        """For each request, the lapse that it prolongs, if the gateway still answers."""
        found = np.zeros(len(messages), _OPEN)
        _follow(messages, units, block.devices, block.stamps, self.units, self._heard, found)
        return found


def _keys(block: Block, is_wanted: Array) -> tuple[Array, Array, Array]:
    """The messages of some devices, with their servers and units."""
    messages = block.batch.messages
    is_own = np.append(is_wanted, False)[block.devices[messages["packet"]]]
    messages = messages[is_own & ~(messages["inner"] | messages["one_way"])]
    return messages, block.batch.packets["server"][messages["packet"]], messages["unit"]


class UnitsLearner:
    """Notes for each unit its good replies, and the most rounds of polling that got none."""

    def __init__(self, plant: Plant, earlier: State | None) -> None:
        self._table, self._lapses = KeyTable(2, _MOST_UNITS), _Lapses(plant, _MOST_UNITS)
        self._worst, self._all = np.zeros(_MOST_UNITS, np.int64), np.ones(len(plant.devices), bool)
        if earlier:
            servers, units, answers, worst = earlier["units"].T
            rows = self._table.add(servers, units)
            self._lapses.units["answers"][rows], self._worst[rows] = answers, worst

    def observe(self, block: Block) -> None:
        messages, *keys = _keys(block, self._all)
        units = self._table.add(*keys)
        lapses = self._lapses.advance(block, messages, units)["rounds"]
        np.maximum.at(self._worst, units[lapses > 0], lapses[lapses > 0])

    def finish(self) -> State:
        size = len(self._table)
        columns = self._table.keys, self._lapses.units["answers"][:size], self._worst[:size]
        return {"units": np.column_stack(columns)}


class UnitScorer:
    """Reports a unit that has given no good reply for far longer than in training."""

    def __init__(self, plant: Plant, state: State, reporter: Reporter) -> None:
        units = state["units"][state["units"][:, 2] >= _REGULAR_ANSWERS]
        self._reporter, self._table = reporter, KeyTable.of(units[:, :2].copy())
        self._limits, self._lapses = _HEADROOM * (units[:, 3] + 1), _Lapses(plant, len(units))
        devices = plant.device_table.find(units[:, 0])
        self._is_gateway = np.bincount(devices, minlength=len(plant.devices)) > 1

    def score(self, block: Block) -> Iterator[Finding]:
        if not self._is_gateway.any():
            return iter(())
        messages, servers, numbers = _keys(block, self._is_gateway)
        units = self._table.find(servers, numbers)
        lapses = self._lapses.advance(block, messages, units)
        is_alarm = (lapses["rounds"] > self._limits[units]) & (lapses["length"] > _SHORTEST_LAPSE)
        lapses, servers, numbers = lapses[is_alarm], servers[is_alarm], numbers[is_alarm]
        lengths = lapses["length"] / SECOND

        def explain(row: int) -> Explanation:
            requests, refusal = (
                counted(int(lapses[row]["requests"]), "request"),
                lapses[row]["refusal"],
            )
            how = "no answer" if refusal == NONE else f"nothing but exception {refusal:#04x}"
            return Explanation(
                f"Unit {numbers[row]} of {self._reporter.label(servers[row])} has given {how} to "
                f"{requests} in {duration(lengths[row])}; in training it answered",
                reach=f"for up to {duration(accepted_limit(lengths[row], lengths[row]))}",
            )

        return self._reporter.findings(
            "unit_silence",
            Severity.MEDIUM,
            block.stamps[messages["packet"][is_alarm]],
            (np.full(len(servers), NONE), servers, numbers),
            explain,
            lengths,
            name=lambda row, server: f"unit {numbers[row]} of {server}",
        )


@stream_kernel
def _follow(
    messages: Array,
    units: Array,
    devices: Array,
    stamps: Array,
    lapses: Array,
    heard: Array,
    found: Array,
) -> None:
    for row in range(len(messages)):
        message = messages[row]
        time, device = stamps[message["packet"]]["time"], devices[message["packet"]]
        if units[row] == NONE:
            continue
        unit = lapses[units[row]]
        if message["role"] == Role.REQUEST:
            if not unit["requests"]:
                unit["rounds"], unit["since"], unit["refusal"] = 0, time, NONE
            elif heard[device] >= unit["asked"]:  # Or the whole gateway is silent.
                unit["rounds"] = found[row]["rounds"] = unit["rounds"] + 1
                found[row]["requests"], found[row]["length"] = (
                    unit["requests"],
                    time - unit["since"],
                )
                found[row]["refusal"] = unit["refusal"]
            unit["requests"], unit["asked"] = unit["requests"] + 1, time
        else:
            heard[device], unit["refusal"] = time, message["exception"]
            if message["exception"] == NONE:
                unit["requests"] = 0
                unit["answers"] += 1
