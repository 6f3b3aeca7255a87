"""State and attack probabilities after each timed event."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from loopwarden.base.errors import InputError
from loopwarden.base.jit import stream_kernel
from loopwarden.base.text import listed
from loopwarden.markov.arrays import Floats, Indices
from loopwarden.markov.chains.system import Rows
from loopwarden.markov.events import Events
from loopwarden.markov.model import SILENT, JumpTable, Model
from loopwarden.markov.timed.belief import (
    Belief,
    Silence,
    believe,
    empty_belief,
    pass_silence,
    see_label,
    total_weight,
)
from loopwarden.markov.timed.silence import SilenceTables
from loopwarden.markov.timed.wide import narrow, over


@dataclass(frozen=True)
class Estimates:
    """Probabilities just after each of `events`."""

    events: Events
    any_attack: Floats
    attacks: dict[str, Floats]
    sets: dict[str, Floats]
    states: dict[str, Floats]


class ImpossibleEventError(InputError):
    """No run of the model shows this label here. The estimator stands just before it."""

    def __init__(self, message: str, before: Estimates) -> None:
        super().__init__(message)
        self.before = before


class Estimator:
    """Follows one run. The results do not depend on how its events are split among calls.

    >>> from loopwarden.markov import Jump
    >>> jumps = [Jump("ok", "ok", 1.0, "beat"), Jump("ok", "jammed", 0.01)]
    >>> model = Model(jumps, "ok", attacks={"jam": ["jammed"]})
    >>> events = Events.of(model, [(1.0, "beat"), (2.0, None), (9.0, None)])
    >>> Estimator(model).update(events).attacks["jam"].round(3).tolist()
    [0.0, 0.017, 0.97]
    """

    def __init__(self, model: Model, start: float = 0.0, with_states: bool = True) -> None:
        """The model is in its initial state at the time `start`."""
        model.require_rates("a timed estimate")
        self.model = model
        self._states = model.states if with_states else ()
        groups = map(model.mask, (model.attacks | model.sets).values())
        columns = csr_array(np.column_stack([model.under_attack, *groups]), dtype=np.float64)
        own_column = eye_array(len(model.states), len(self._states))
        self._columns = hstack([columns, own_column], format="csr")
        self._tables = SilenceTables(model)
        self._belief = empty_belief(len(model.states))
        self.restart(start)

    @property
    def columns(self) -> int:
        """The number of probabilities that are given for each event."""
        return int(self._columns.shape[1])

    def restart(self, time: float, probabilities: Floats | None = None) -> None:
        """Forget all events. By default the model is in its initial state at `time`."""
        prior = self.model.start if probabilities is None else np.array(probabilities, np.float64)
        if not np.isfinite(time):
            raise InputError(f"the start must be a finite time, not {time}")
        if prior.shape != (len(self.model.states),) or prior.min() < 0 or not 0 < prior.sum() < 2:
            raise InputError("expected one probability for each state of the model")
        self.time = time
        believe(self._belief, self._tables.covering(0), prior)

    def update(self, events: Events) -> Estimates:
        silences = self.check(events)
        results = np.zeros((self.columns, len(events)))
        followed = _follow(
            self._belief,
            self._tables.covering(silences.max(initial=0)),
            self.model.table,
            silences,
            events.labels.astype(np.int32),
            Rows.of(self._columns),
            results,
        )
        if len(events):
            self.time = float(events.times[min(followed, len(events) - 1)])
        rows = iter(results[:, :followed])
        estimates = Estimates(
            events[:followed],
            next(rows),
            *(
                {name: next(rows) for name in names}
                for names in (self.model.attacks, self.model.sets, self._states)
            ),
        )
        if followed < len(events):
            raise ImpossibleEventError(self._why_impossible(events, followed), estimates)
        return estimates

    def check(self, events: Events) -> Floats:
        """The silence before each event. Refuses unknown labels and times that are out of order."""
        silences = np.diff(events.times, prepend=self.time)
        known = (events.labels >= SILENT) & (events.labels < len(self.model.labels))
        if not known.all():
            raise InputError(f"{events.place(int(known.argmin()))}: unknown label")
        in_order = (silences >= 0) & (silences <= self._tables.longest)
        if in_order.all():
            return silences
        position = int(in_order.argmin())
        time, previous = (
            events.times[position],
            events.times[position - 1] if position else self.time,
        )
        if silences[position] < 0:
            cause = f"time runs backwards, from {previous} to {time}"
        else:
            limit = f"{self._tables.longest:.3g}"
            cause = f"the silence from {previous} to {time} is not within the limit of {limit}"
        raise InputError(f"{events.place(position)}: {cause}")

    def _why_impossible(self, events: Events, position: int) -> str:
        model, belief, code = self.model, self._belief, events.labels[position]
        possible = np.sort(belief.possible[: belief.size[0]])
        message = (
            f"{events.place(position)}: {model.labels[code]!r} at time {self.time} is impossible"
        )
        if np.isin(model.table.source[model.table.label == code], possible).any():
            return f"{message}: it needs a silent jump first, and no time has passed for one"
        states = listed([repr(model.states[state]) for state in possible])
        return f"{message}: no jump bears that label from the states that fit so far, {states}"


@stream_kernel
def _follow(
    belief: Belief,
    silence: Silence,
    jumps: JumpTable,
    silences: Floats,
    labels: Indices,
    columns: Rows,
    results: Floats,
) -> int:
    """Fill in `results`, and return the number of events before the first impossible one."""
    for event in range(len(labels)):
        pass_silence(belief, silence, silences[event])
        if labels[event] != SILENT and not see_label(belief, silence, jumps, labels[event]):
            return event
        total = total_weight(belief)
        for position in range(belief.size[0]):
            state = belief.possible[position]
            belief.weight[state] = over(belief.weight[state], total)
            for entry in range(columns.starts[state], columns.starts[state + 1]):
                summed = results[columns.column[entry], event] + narrow(belief.weight[state])
                results[columns.column[entry], event] = min(summed, 1.0)
    return len(labels)
