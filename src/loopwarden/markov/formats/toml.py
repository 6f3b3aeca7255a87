"""Loopwarden's own model files, in the long and the short form (see docs/markov-reference.md)."""

import json
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from loopwarden.base.errors import InputError
from loopwarden.base.files import replacing
from loopwarden.base.toml import parse_toml
from loopwarden.markov.model import Jump, Model
from loopwarden.markov.tampering import Edit, Passage, Tampering, compose

_MODEL_KEYS = ("initial", "jumps", "attacks", "sets", "states")
_JUMP_KEYS = ("from", "to", "rate", "label", "event")
_EDIT_KEYS = ("from", "to", "label", "shown")
_ATTACK_KEYS = ("start", "end", "switch", "replace", "delete", "insert", "edits")


def parse(text: str) -> Model:
    document = parse_toml(text, "not valid TOML")
    _record(document, "the model", _MODEL_KEYS, required=("initial", "jumps"))
    attacks = _table(document.get("attacks", {}), "attacks")
    tamperings = {
        name: _tampering(attack, f"attack {name!r}")
        for name, attack in attacks.items()
        if isinstance(attack, dict)
    }
    model = Model(
        _jumps(document["jumps"], "jumps", "jump"),
        _initial(document["initial"]),
        attacks=_groups({name: attacks[name] for name in attacks if name not in tamperings}),
        sets=_groups(_table(document.get("sets", {}), "sets")),
        states=_names(document["states"], "states") if "states" in document else None,
    )
    return compose(model, tamperings) if tamperings else model


def write_model(model: Model, path: str | PathLike[str]) -> None:
    """Write `model` in the long form."""
    lines = [f"initial = {_value(model.initial)}", f"states = {_value(model.states)}", "jumps = ["]
    for jump in model.jumps:
        values = zip(_JUMP_KEYS, vars(jump).values(), strict=True)
        pairs = (f"{key} = {_value(value)}" for key, value in values if value is not None)
        lines.append(f"  {{ {', '.join(pairs)} }},")
    lines.append("]")
    for heading, groups in (("attacks", model.attacks), ("sets", model.sets)):
        if groups:
            lines += ["", f"[{heading}]"]
            lines += [f"{_value(name)} = {_value(states)}" for name, states in groups.items()]
    with replacing(Path(path)) as file:
        file.write("\n".join([*lines, ""]).encode())


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_value(key)} = {_value(value[key])}' for key in value)} }}"
    if isinstance(value, str | tuple):
        # JSON's strings are TOML's, but for the one control character that JSON leaves bare.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return repr(float(value))


def _initial(value: Any) -> list[str] | dict[str, float]:
    if isinstance(value, dict):
        return {_name(state, "initial"): share for state, share in value.items()}
    return _names(value if isinstance(value, list) else [value], "initial")


def _groups(table: dict[str, Any]) -> dict[str, list[str]]:
    return {name: _names(states, f"the states of {name!r}") for name, states in table.items()}


def _jumps(value: Any, place: str, entry: str) -> list[Jump]:
    jumps = []
    for position, record in enumerate(_list(value, place), start=1):
        here = f"{entry} {position}"
        _record(record, here, _JUMP_KEYS, required=("from", "to"))
        source, target = _name(record["from"], here), _name(record["to"], here)
        label, event = _optional(record, "label", here), _optional(record, "event", here)
        jumps.append(Jump(source, target, record.get("rate"), label, event))
    return jumps


def _tampering(record: dict[str, Any], place: str) -> Tampering:
    _record(record, place, _ATTACK_KEYS)
    switch, replace, insert = (
        _table(record.get(key, {}), f"{place}, {key}") for key in ("switch", "replace", "insert")
    )
    edits = _list(record.get("edits", []), f"{place}, edits")
    return Tampering(
        start=_passage(record.get("start", 0), f"{place}, start"),
        end=_passage(record.get("end", 0), f"{place}, end"),
        switch={other: _passage(value, f"{place}, switch") for other, value in switch.items()},
        replace={label: _name(shown, f"{place}, replace") for label, shown in replace.items()},
        delete=_names(record.get("delete", []), f"{place}, delete"),
        insert={_name(label, f"{place}, insert"): rate for label, rate in insert.items()},
        edits=[_edit(edit, f"{place}, edit {at}") for at, edit in enumerate(edits, start=1)],
    )


def _passage(value: Any, place: str) -> Passage:
    return _jumps(value, place, f"{place}, jump") if isinstance(value, list) else value


def _edit(record: Any, place: str) -> Edit:
    _record(record, place, _EDIT_KEYS, required=("from", "to"))
    source, target = _name(record["from"], place), _name(record["to"], place)
    return Edit(
        source, target, _optional(record, "label", place), _optional(record, "shown", place)
    )


def _record(value: Any, place: str, keys: Collection[str], required: Collection[str] = ()) -> None:
    for key in _table(value, place):
        if key not in keys:
            raise InputError(f"{place}: unknown key {key!r}; the keys are {', '.join(keys)}")
    for key in required:
        if key not in value:
            raise InputError(f"{place}: {key!r} is missing")


def _table(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected a table in {{braces}}, found {value!r:.40}")
    return value


def _list(value: Any, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{place}: expected a list in [brackets], found {value!r:.40}")
    return value


def _names(value: Any, place: str) -> list[str]:
    return [_name(item, place) for item in _list(value, place)]


def _name(value: Any, place: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise InputError(f"{place}: expected a name in quotes, found {value!r:.40}")
    return str(value).strip()


def _optional(record: dict[str, Any], key: str, place: str) -> str | None:
    return None if record.get(key, "") == "" else _name(record[key], place)
