"""The short form: a nominal plant, and attacks that change only what the monitor sees.

Each attack gets a relabelled copy of the plant, and silent jumps join the copies (equation 3).
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from loopwarden.base.errors import InputError
from loopwarden.markov.model import Jump, Model, check_rate

Passage = float | Sequence[Jump]
"""One rate from every state to its own copy, or jumps that name states of the nominal plant."""


@dataclass(frozen=True)
class Edit:
    """Changes the label of the jumps from `source` to `target` that bear `label`."""

    source: str
    target: str
    label: str | None
    shown: str | None


@dataclass(frozen=True)
class Tampering:
    """An attack that changes only which labels the monitor sees."""

    start: Passage = 0.0
    end: Passage = 0.0
    """Zero makes the attack permanent."""
    switch: Mapping[str, Passage] = field(default_factory=dict)
    """To other attacks, by name."""
    replace: Mapping[str, str] = field(default_factory=dict)
    delete: Collection[str] = ()
    insert: Mapping[str, float] = field(default_factory=dict)
    """The rate at which each label is forged, in every state."""
    edits: Sequence[Edit] = ()
    """Exceptions to `replace` and `delete` for single jumps."""


def compose(plant: Model, attacks: Mapping[str, Tampering]) -> Model:
    """The plant under attack. The copy of state `low` for the attack `jam` is `jam:low`.

    >>> plant = Model([Jump("low", "high", 2.0, "on"), Jump("high", "low", 1.0, "off")], "low")
    >>> compose(plant, {"jam": Tampering(start=0.01, end=0.5, delete=["off"])}).attacks
    {'jam': ('jam:low', 'jam:high')}
    """
    plant.require_rates("composing attacks")
    if plant.attacks:
        raise InputError("the nominal plant has attacks of its own; give all attacks in one form")
    jumps = list(plant.jumps)
    for name, attack in attacks.items():
        place = f"attack {name!r}"
        jumps += _relabelled(plant, name, attack)
        jumps += _passage(plant, attack.start, None, name, f"{name} starts", f"{place}, start")
        jumps += _passage(plant, attack.end, name, None, f"{name} ends", f"{place}, end")
        for other, passage in attack.switch.items():
            if other not in attacks or other == name:
                raise InputError(f"{place}, switch: {other!r} is not another attack")
            event = f"{name} switches to {other}"
            jumps += _passage(plant, passage, name, other, event, f"{place}, switch")

    def copies(states: Sequence[str], modes: Collection[str | None]) -> list[str]:
        return [_copy(state, mode) for mode in modes for state in states]

    modes = [None, *attacks]
    states = copies(plant.states, modes)
    if len(set(states)) < len(states):
        raise InputError("a state is named like the copy of another, ATTACK:STATE; rename it")
    return Model(
        jumps,
        plant.initial,
        attacks={name: copies(plant.states, [name]) for name in attacks},
        sets={name: copies(members, modes) for name, members in plant.sets.items()},
        states=states,
    )


def _copy(state: str, attack: str | None) -> str:
    return state if attack is None else f"{attack}:{state}"


def _relabelled(plant: Model, name: str, attack: Tampering) -> Iterator[Jump]:
    place = f"attack {name!r}"
    for label in (*attack.replace, *attack.delete):
        if label not in plant.labels:
            raise InputError(f"{place}: unknown label {label!r}; no jump of the plant bears it")
        if label in attack.replace and label in attack.delete:
            raise InputError(f"{place}: the label {label!r} is both replaced and deleted")
    edits = {(edit.source, edit.target, edit.label): edit.shown for edit in attack.edits}
    existing = {(jump.source, jump.target, jump.label) for jump in plant.jumps}
    for source, target, edited in edits.keys() - existing:
        kind = f"labelled {edited!r}" if edited else "that is silent"
        raise InputError(f"{place}, edits: no jump from {source!r} to {target!r} {kind}")

    changes: dict[str | None, str | None] = dict.fromkeys(attack.delete)
    changes.update(attack.replace.items())
    for jump in plant.jumps:
        usual = changes.get(jump.label, jump.label)
        shown = edits.get((jump.source, jump.target, jump.label), usual)
        source, target = _copy(jump.source, name), _copy(jump.target, name)
        yield Jump(source, target, jump.rate, shown, jump.event_name)
    for label, rate in attack.insert.items():
        check_rate(rate, f"{place}, insert {label!r}")
        for state in plant.states:
            yield Jump(_copy(state, name), _copy(state, name), rate, label, f"{name} forges")


def _passage(
    plant: Model, passage: Passage, before: str | None, after: str | None, event: str, place: str
) -> Iterator[Jump]:
    if isinstance(passage, str) or not isinstance(passage, Sequence):
        passage = [Jump(state, state, passage) for state in plant.states]
    for jump in passage:
        check_rate(jump.rate, place)
        plant.mask([jump.source, jump.target], place)
        source, target = _copy(jump.source, before), _copy(jump.target, after)
        yield Jump(source, target, jump.rate, jump.label, jump.event or event)
