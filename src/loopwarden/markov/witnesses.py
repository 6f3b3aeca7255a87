"""Observations and runs that show why a verdict holds."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loopwarden.markov.arrays import Indices, Mask
from loopwarden.markov.exposure import FirstAttack
from loopwarden.markov.figures import Undefined
from loopwarden.markov.model import SILENT, Jump, Model
from loopwarden.markov.observer import Observer
from loopwarden.markov.verifier import Verifier


@dataclass(frozen=True)
class Run:
    """A path through a model, with the labels that it shows."""

    states: list[str]
    labels: list[str]
    """Of the jumps between the states. A silent jump has an empty one."""

    @staticmethod
    def of(last_state: str, jumps: Sequence[Jump]) -> "Run":
        states = [*(jump.source for jump in jumps), last_state]
        return Run(states, [jump.label or "" for jump in jumps])

    @property
    def observation(self) -> list[str]:
        return [label for label in self.labels if label]


@dataclass(frozen=True)
class Lookalike:
    """Two runs that show the same labels, of which only the first ends in the attack."""

    observation: list[str]
    attack_run: Run
    other_run: Run


def shortest_proof(observer: Observer, states: Mask) -> list[str] | Undefined:
    """A shortest observation after which the plant is certainly in `states`."""
    certain = np.flatnonzero(observer.within(states))
    if not len(certain):
        return Undefined("no observation proves it")
    moves = _first_path(observer.moves.starts, observer.moves.target, 1, certain[0])
    return [observer.model.labels[label] for label in observer.moves.label[moves]]


def exposing_run(first: FirstAttack) -> Run | Undefined:
    """A run of the attack whose labels fit no attack-free run."""
    exposed = np.flatnonzero(first.regions.detected)
    if not len(exposed):
        return Undefined("whatever it shows, an attack-free run shows too")
    return _run_to(first.pairs, exposed[0])


def attack_free_lookalike(first: FirstAttack) -> Lookalike | Undefined:
    """A run of the attack, with a label shown during it if possible, and an attack-free twin."""
    pairs, hidden, model = first.pairs, first.regions.hidden, first.pairs.model
    if not hidden.any():
        return Undefined("it starts with a label that no attack-free run shows")
    labelled = model.table.label[pairs.plant_jump] != SILENT
    unnoticed = np.flatnonzero(labelled & hidden[pairs.jump_source] & hidden[pairs.jump_target])
    if len(unnoticed):
        run = _run_to(pairs, pairs.jump_source[unnoticed[0]], then=[unnoticed[0]])
    else:
        run = _run_to(pairs, int(hidden.argmax()))
    normal = ~model.under_attack
    return Lookalike(run.observation, run, _run_showing(model, run.observation, normal, normal))


def alibi(model: Model, run: Run, attacked: Mask) -> Lookalike:
    """For an attack that is never certain: a run that looks like `run` and ends outside it."""
    anywhere = np.ones_like(attacked)
    return Lookalike(
        run.observation, run, _run_showing(model, run.observation, anywhere, ~attacked)
    )


def _run_to(pairs: Verifier, pair: int, then: Sequence[int] = ()) -> Run:
    model = pairs.model
    path = [*_first_path(pairs.jump_starts, pairs.jump_target, len(model.initial), pair), *then]
    last_state = pairs.plant_state[pairs.jump_target[path[-1]] if path else pair]
    return Run.of(model.states[last_state], [model.jumps[jump] for jump in pairs.plant_jump[path]])


def _first_path(starts: Indices, target: Indices, roots: int, node: int) -> list[int]:
    """The edges by which a breadth-first search, which numbered the nodes, first came to `node`."""
    # Nodes are numbered as found, so the highest number yet seen rises at each first visit.
    highest, edges = np.maximum.accumulate(target), []
    while node >= roots:
        edges.append(int(highest.searchsorted(np.int32(node))))
        node = int(starts.searchsorted(np.int32(edges[-1]), side="right")) - 1
    return edges[::-1]


def _run_showing(model: Model, observation: list[str], within: Mask, ending: Mask) -> Run:
    """A shortest run that stays `within`, shows `observation` and stops in `ending`. One exists."""
    table = model.table
    # A position is a state and the number of labels shown. Each maps to the step that led to it.
    came_by: dict[tuple[int, int], tuple[int, int] | None] = {
        (int(state), 0): None for state in np.flatnonzero(model.start * within)
    }
    waiting = deque(came_by)
    while True:
        state, shown = waiting.popleft()
        if shown == len(observation) and ending[state]:
            break
        for jump in range(table.starts[state], table.starts[state + 1]):
            label, target = model.jumps[jump].label, int(table.target[jump])
            following = (target, shown + bool(label))
            fits = not label or observation[shown : shown + 1] == [label]
            if fits and within[target] and following not in came_by:
                came_by[following] = (jump, shown)
                waiting.append(following)
    last_state, jumps = model.states[state], []
    while step := came_by[state, shown]:
        jump, shown = step
        state = int(table.source[jump])
        jumps.append(model.jumps[jump])
    return Run.of(last_state, jumps[::-1])
