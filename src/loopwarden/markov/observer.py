"""The logical observer (Lefebvre et al., section 3.1), by breadth-first subset construction.

Each state of the observer is an *estimate*: the plant states that fit the labels seen so far.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopwarden.base.errors import InputError
from loopwarden.base.jit import kernel
from loopwarden.markov.arrays import Indices, Mask
from loopwarden.markov.model import SILENT, JumpTable, Model

# A verifier of this size is analysed in a few gigabytes.
MAX_STATES = 4_000_000

# Memory grows with jumps as much as with states, so the limit on states implies one on jumps.
JUMPS_PER_STATE = 8

# Jumps are numbered in 32 bits.
HIGHEST_LIMIT = 200_000_000

NO_ESTIMATE = -1
_END_OF_LIST = -1


class TooLargeError(InputError):
    """The observer or the verifier passes the limit on its size."""

    def __init__(self, max_states: int) -> None:
        super().__init__(
            f"the observer is too large: the verifier passes the limit of {max_states:,} states or "
            f"{max_states * JUMPS_PER_STATE:,} jumps; simplify the model or raise --max-states"
        )


class Moves(NamedTuple):
    """The observer's transitions: from `starts[x]` on for estimate `x`, in order of label."""

    starts: Indices
    label: Indices
    target: Indices


@dataclass(frozen=True)
class Observer:
    """Estimates are numbered as they are found, so 0 is the initial one."""

    model: Model
    member_starts: Indices
    members: Indices
    moves: Moves

    def __len__(self) -> int:
        return len(self.member_starts) - 1

    def states(self, estimate: int) -> list[str]:
        members = self.members[self.member_starts[estimate] : self.member_starts[estimate + 1]]
        return [self.model.states[state] for state in sorted(members)]

    def step(self, estimate: int, label: str) -> int | None:
        """The estimate after `label`, or None if no state of `estimate` can show it."""
        if label not in self.model.labels:
            return None
        following = follow(self.moves, estimate, self.model.labels.index(label))
        return None if following == NO_ESTIMATE else following

    def within(self, states: Mask) -> Mask:
        """For each estimate, whether it lies wholly within `states`."""
        return np.logical_and.reduceat(states[self.members], self.member_starts[:-1])


def observe(model: Model, max_states: int = MAX_STATES, within: Mask | None = None) -> Observer:
    """The observer of `model`, or of those of its runs that never leave the states `within`."""
    if not 1 <= max_states <= HIGHEST_LIMIT:
        raise InputError(f"the limit on states must be from 1 to {HIGHEST_LIMIT:,}")
    jumps, start = model.table, model.start > 0
    if within is not None:
        jumps, start = jumps.only(within[jumps.source] & within[jumps.target]), start & within
    silent = jumps.label == SILENT
    fingerprints = np.random.default_rng(0).integers(1 << 62, size=len(model.states))
    complete, member_starts, members, moves = _subsets(
        jumps.only(~silent),
        jumps.only(silent),
        np.flatnonzero(start).astype(np.int32),
        len(model.labels),
        fingerprints,
        max_states,
    )
    if not complete:
        raise TooLargeError(max_states)
    return Observer(model, member_starts, members, moves)


@kernel
def follow(moves: Moves, estimate: int, label: int) -> int:
    low, high = moves.starts[estimate], moves.starts[estimate + 1]
    while low < high:
        middle = (low + high) // 2
        if moves.label[middle] == label:
            return int(moves.target[middle])
        if moves.label[middle] < label:
            low = middle + 1
        else:
            high = middle
    return NO_ESTIMATE


@kernel
def _subsets(
    labelled: JumpTable,
    silent: JumpTable,
    start: Indices,
    labels: int,
    fingerprints: NDArray[Any],
    max_states: int,
) -> tuple[bool, Indices, Indices, Moves]:
    # Room for the limit is reserved at once. Pages that are never written cost nothing.
    plant_states, max_jumps = len(fingerprints), max_states * JUMPS_PER_STATE
    members = np.empty(max_states + 2 * plant_states, np.int32)
    member_starts = np.empty(max_states + 2, np.int32)
    moves = Moves(
        np.empty(max_states + 2, np.int32),
        np.empty(max_jumps, np.int32),
        np.empty(max_jumps, np.int32),
    )
    # The jumps out of one estimate, as a linked list for each label.
    first_jump = np.full(labels, _END_OF_LIST, np.int32)
    next_jump = np.empty(len(labelled.target), np.int32)
    labels_seen = np.empty(labels, np.int32)
    # A state is in the candidate estimate if it bears the candidate's stamp.
    stamps, stamp = np.zeros(plant_states, np.int64), 1

    members[: len(start)] = start
    stamps[start] = stamp
    end, fingerprint = _close(silent, members, 0, len(start), stamps, stamp, fingerprints)
    known = {fingerprint: 0}
    member_starts[0], member_starts[1], moves.starts[0] = 0, end, 0
    estimate, estimates, move_count, jump_count, complete = 0, 1, 0, 0, end <= max_states

    while complete and estimate < estimates:
        label_count = 0
        for member in range(member_starts[estimate], member_starts[estimate + 1]):
            state = members[member]
            jump_count += silent.starts[state + 1] - silent.starts[state]
            for jump in range(labelled.starts[state], labelled.starts[state + 1]):
                label = labelled.label[jump]
                if first_jump[label] == _END_OF_LIST:
                    label_count = _insert_in_order(labels_seen, label_count, label)
                next_jump[jump], first_jump[label] = first_jump[label], jump
                jump_count += 1

        for position in range(label_count):
            label, stamp = labels_seen[position], stamp + 1
            begin = end = member_starts[estimates]
            while first_jump[label] != _END_OF_LIST:
                state = labelled.target[first_jump[label]]
                first_jump[label] = next_jump[first_jump[label]]
                if stamps[state] != stamp:
                    stamps[state], members[end] = stamp, state
                    end += 1
            end, fingerprint = _close(silent, members, begin, end, stamps, stamp, fingerprints)

            found = known.setdefault(fingerprint, estimates)
            while found != estimates and not _is_stamped(
                members, member_starts[found], member_starts[found + 1], stamps, stamp, end - begin
            ):
                fingerprint += 1  # Two sets share a fingerprint: try the next.
                found = known.setdefault(fingerprint, estimates)
            if jump_count > max_jumps or (found == estimates and end > max_states):
                complete = False
                break
            if found == estimates:
                estimates += 1
                member_starts[estimates] = end
            moves.label[move_count], moves.target[move_count] = label, found
            move_count += 1
        estimate += 1
        moves.starts[estimate] = move_count

    return (
        complete,
        member_starts[: estimates + 1].copy(),
        members[: member_starts[estimates]].copy(),
        Moves(
            moves.starts[: estimates + 1].copy(),
            moves.label[:move_count].copy(),
            moves.target[:move_count].copy(),
        ),
    )


@kernel
def _close(
    silent: JumpTable,
    members: Indices,
    begin: int,
    end: int,
    stamps: NDArray[Any],
    stamp: int,
    fingerprints: NDArray[Any],
) -> tuple[int, int]:
    """Extend `members[begin:end]` by all that silent jumps reach: its new end, and fingerprint."""
    fingerprint = 0
    while begin < end:
        state = members[begin]
        fingerprint ^= fingerprints[state]
        for jump in range(silent.starts[state], silent.starts[state + 1]):
            target = silent.target[jump]
            if stamps[target] != stamp:
                stamps[target], members[end] = stamp, target
                end += 1
        begin += 1
    return end, fingerprint


@kernel
def _is_stamped(
    members: Indices, begin: int, end: int, stamps: NDArray[Any], stamp: int, stamped: int
) -> bool:
    """Whether `members[begin:end]` are exactly the states that bear `stamp`."""
    matches = 0
    for member in range(begin, end):
        matches += stamps[members[member]] == stamp
    return matches == stamped == end - begin


@kernel
def _insert_in_order(values: Indices, count: int, value: int) -> int:
    position = count
    while position > 0 and values[position - 1] > value:
        values[position] = values[position - 1]
        position -= 1
    values[position] = value
    return count + 1
