"""Brings the members of a model file from the format of an earlier release to the present one.

Each step turns one version into the next. It works on the stored bytes and spells out what it
knows of its version, so that later changes to the classes cannot change what it does. A model's
file is never rewritten just for being read.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from loopwarden.model.first_acceptances import rules_of_version_1
from loopwarden.model.members import Members, dump_array, load_array


def migrated(members: Members, version: int) -> Members:
    for step in _STEPS[version - 1 :]:
        members = step(dict(members))
    return members


_COUNTS_1 = (
    "packets", "bytes", "connections", "reads", "writes", "other_requests", "addresses_read",
    "addresses_written", "malformed", "replies", "exceptions",
)  # fmt: skip
_TRAITS_1 = "high", "low", "trend", "quiet", "changes", "writes"
_KINDS_1 = "constant", "measurement", "state", "counter", "setting", "ignored"
_COUNT_FAMILIES_1, _TRAIT_FAMILIES_1 = (0, 0, 1, 0, 2, 3, 0, 2, 4, 0, 5), (0, 0, 1, 2, 3, 4)
_PROTOCOLS_1 = {
    **dict.fromkeys(("coil", "discrete", "input", "holding"), "modbus"),
    **dict.fromkeys(("tag", "bit", "bytes", "io"), "enip"),
    "column": "",
}


def _name_everything(members: Members) -> Members:
    """Version 1 left out what had its default value, and knew some things by their position."""
    members["plant.json"] = json.dumps(_plant_2(json.loads(members["plant.json"]))).encode()
    for name in [name for name in members if name.startswith("disguises/")]:
        disguise = json.loads(members[name])
        disguise["origins"] = [_named("tag low high", each) for each in disguise["origins"]]
        members[name] = json.dumps(disguise).encode()
    if "observer/habits.npy" in members:
        members["observer/statistics.npy"] = members.pop("observer/habits.npy")
    if "baseline/devices.npy" in members:
        rest = [(name, "<i8") for name in ("answering", "longest_silence", "poller")]
        named = np.dtype([("peaks", [(name, "<i8") for name in _COUNTS_1]), *rest])
        devices = load_array(members["baseline/devices.npy"]).view(named)
        members["baseline/devices.npy"] = dump_array(devices)
    if "incremental/weights.npy" in members:
        legend = json.dumps(_legend_2()).encode()
        members["incremental/legend.npy"] = dump_array(np.frombuffer(legend, np.uint8))
    return members


def _named(names: str, values: list[Any]) -> dict[str, Any]:
    return dict(zip(names.split(), values, strict=True))


def _plant_2(plant: dict[str, Any]) -> dict[str, Any]:
    modbus_ports, enip_ports, streams = plant.pop("wiring")
    anyone = {"client": None, "server": None}
    window = {"devices": [], "tags": [], "name": "maintenance"}
    conventions = {"time_zone": None, "dates": None, "decimal": None}
    return {
        "longest_pause_seconds": 0,
        "is_centred": False,
        **plant,
        "learned_from": "captures" if plant["devices"] else "exports",
        "ports": {"modbus": modbus_ports, "enip": enip_ports},
        "streams": list(map(_stream_2, streams)),
        "allowances": [anyone | each for each in plant["allowances"]],
        "maintenance": [window | each for each in plant.get("maintenance", [])],
        "conventions": conventions | plant.get("conventions", {}),
        "tags": list(map(_tag_2, plant["tags"])),
    }


def _stream_2(fields: list[Any]) -> dict[str, Any]:
    stream = _named("producer path connection origin payload", fields)
    _, consumer, _ = stream["path"].split("/")
    consumer = None if consumer == "multicast" else consumer
    return {**stream, "protocol": "enip", "table": "io", "consumer": consumer}


def _tag_2(tag: dict[str, Any]) -> dict[str, Any]:
    location = {"path": "", "type": "uint16", "bit": None, "scale": 1.0, "offset": 0.0}
    location |= {"unit": None, "word_order": None, **tag["location"]}
    location["protocol"] = _PROTOCOLS_1[tag["location"]["table"]]
    defaults = {"device": "", "units": "", "declared_kind": None, "polled": True, "held": False}
    return {**defaults, "states": [], "missing": [], "ceiling": None, **tag, "location": location}


def _legend_2() -> dict[str, dict[str, int]]:
    families = dict(zip((f"device/{name}" for name in _COUNTS_1), _COUNT_FAMILIES_1, strict=True))
    for kind in _KINDS_1:
        first = max(families.values()) + 1
        for trait, family in zip(_TRAITS_1, _TRAIT_FAMILIES_1, strict=True):
            families[f"{kind}/{trait}"] = first + family
    counts, traits = ({name: at for at, name in enumerate(own)} for own in (_COUNTS_1, _TRAITS_1))
    return {"counts": counts, "traits": traits, "families": families}


def _narrow_acceptances(members: Members) -> Members:
    """A monitor then reads its own from its store, which knows more of them."""
    by_incident: dict[str, list[Any]] = {}
    for each in json.loads(members.pop("accepted.json", "[]")):
        by_incident.setdefault(each["incident"], []).append(each)
    rules = (rules_of_version_1(key, own, [None] * len(own)) for key, own in by_incident.items())
    return members | {"accepted.json": json.dumps([each for own in rules for each in own]).encode()}


def _widen_baseline(members: Members) -> Members:
    """What earlier versions did not learn is not judged, until the model is updated."""
    if "baseline/functions.npy" not in members:
        return members
    functions = load_array(members["baseline/functions.npy"])
    protocols, codes, subcodes = functions[:, 2], functions[:, 4], functions[:, 5]
    # They kept neither the bits of Modbus's function 22, nor whether a function wrote.
    masks, writes = (
        functions[(protocols == 1) & (codes == 22)],
        functions[(protocols == 1) & (codes == 21) | (protocols == 2) & (subcodes == 0x67)],
    )
    masks[:, 5] = -2
    writes[:, 5] += 1 << 20
    shapes = {"units": (0, 4), "watched": (0,), "openings": (0, 3), "calls": (0, 3)}
    arrays = {name: np.zeros(shape, np.int64) for name, shape in shapes.items()}
    arrays["functions"] = np.concatenate([functions, masks, writes])
    return members | {f"baseline/{name}.npy": dump_array(each) for name, each in arrays.items()}


_STEPS: tuple[Callable[[Members], Members], ...] = (
    _name_everything,
    _narrow_acceptances,
    _widen_baseline,
)
VERSION = 1 + len(_STEPS)
