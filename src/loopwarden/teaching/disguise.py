"""Makes a look-alike of a plant for a decoy.

Of the plant, it takes the number of devices and, for each tag, its table, its type, its role and
whether it moves like a flow or like a level. Everything else is drawn at random, whatever the plant
has in its place, so there is nothing to work back from.
"""

import secrets
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName, refuse_to_overwrite, replacing
from loopwarden.core.location import WORDS, WordOrder
from loopwarden.core.lookalike import (
    BIT_TABLES,
    FORMAT,
    LAST_ADDRESS,
    MAX_DEVICES,
    MAX_POINTS,
    QUICK_SECONDS,
    Behaviour,
    Disguise,
    LookAlike,
    Origin,
    Point,
    PointType,
    read_lookalike,
)
from loopwarden.core.plant import Kind, Plant
from loopwarden.model.file import load_model, locked, save_model
from loopwarden.protocols import registry

_NAMES: dict[str, tuple[str, ...]] = {
    "quick": ("FT_{}", "FT_{}_PV", "PT_{}", "PT_{}_PV", "IT_{}"),
    "measurement": ("LT_{}", "LT_{}_PV", "AT_{}", "TT_{}_PV"),
    "actuator": ("PMP_{}_Run", "XV_{}_Open", "MTR_{}_Run"),
    "switch": ("HS_{}_Auto", "HS_{}_Enable"),
    "setting": ("LC_{}_SP", "FC_{}_SP", "AC_{}_SP"),
    "counter": ("FQ_{}_Total", "KQ_{}_Count"),
    "constant": ("Cfg_{}", "Spare_{}", "Limit_{}"),
}
_QUICK, _SLOW, _COUNTING = (3, 15), (200, 900), (0.5, 5)  # Seconds.
_LONGEST_COUNT = 30_000
_SETTING_SPAN = 0.1  # Of that of a measurement.


def disguise(model: PathName, output: PathName) -> LookAlike:
    """Write a new look-alike of a model's plant, and keep the way back in the model."""
    path, target = Path(model), Path(output)
    refuse_to_overwrite(target, [path])
    if target.is_file() and target.stat().st_size:
        try:
            read_lookalike(target)
        except InputError as error:
            raise InputError(
                f"{target}: exists and is not a disguise; remove it or name another file"
            ) from error
    with locked(path):
        old = load_model(path)
        if not old.plant.has_traffic:
            raise InputError(f"{path}: learned from historian exports, so it has no devices")
        made = make_disguise(old.plant, np.random.default_rng())
        # The model goes first: a look-alike without its way back would gather useless spools.
        with replacing(target) as file:
            file.write(made.lookalike.model_dump_json(indent=1).encode())
            save_model(replace(old, disguises=(*old.disguises, made)), path)
    return made.lookalike


def make_disguise(plant: Plant, random: np.random.Generator) -> Disguise:
    """Of a plant that is too large, it shows the devices with most tags, and tags that move."""
    kinds = plant.profiles["kind"]
    sizes = np.bincount(plant.tag_devices, minlength=len(plant.devices))
    devices = random.permutation(np.argsort(-sizes, kind="stable")[:MAX_DEVICES]).tolist()
    numbers = {device: number for number, device in enumerate(devices)}
    tags = random.permutation(
        np.flatnonzero(np.isin(plant.tag_devices, devices) & (kinds != Kind.IGNORED))
    )
    tags = tags[np.argsort(kinds[tags] == Kind.CONSTANT, kind="stable")][:MAX_POINTS]

    taken = {
        name.lower() for tag in plant.tags for name in (tag.name.split("/")[-1], tag.location.path)
    }
    order = random.choice(get_args(WordOrder))
    used: Counter[tuple[int, str]] = Counter()
    points, origins = [], []
    for tag in tags.tolist():
        device, fields = numbers[plant.tag_devices[tag]], _likeness(plant, tag, random)
        address = used[device, fields["table"]]
        if address <= LAST_ADDRESS:
            used[device, fields["table"]] += WORDS[fields["type"]]
            name = _name(fields, device, taken, random)
            place = {"name": name, "device": device, "address": address, "word_order": order}
            points.append(Point.model_validate(fields | place))
            origins.append(_origin(plant, tag))
    lookalike = LookAlike(
        format=FORMAT, id=secrets.token_hex(8), devices=len(devices), points=tuple(points)
    )
    return Disguise(lookalike=lookalike, devices=tuple(devices), origins=tuple(origins))


def _role(plant: Plant, tag: int) -> Behaviour:
    kind, is_written = plant.profiles["kind"][tag], plant.profiles["written"][tag] > 0
    if kind == Kind.CONSTANT and not is_written:
        return "constant"
    if kind == Kind.STATE or plant.tags[tag].location.type == "bool":
        return "switch" if is_written else "actuator"
    if kind in (Kind.SETTING, Kind.CONSTANT):
        return "setting"
    return "counter" if kind == Kind.COUNTER else "measurement"


def _likeness(plant: Plant, tag: int, random: np.random.Generator) -> dict[str, Any]:
    location, role = plant.tags[tag].location, _role(plant, tag)
    kind = location.type if location.type in get_args(PointType) else "int32"
    tables = BIT_TABLES if kind == "bool" else ("holding", "input")
    table = tables[not registry.space_of(location).is_writable]
    if kind == "bool" or role in ("actuator", "switch"):
        low, high = 0.0, 1.0
    elif role == "counter":
        low, high = 0.0, _LONGEST_COUNT
    else:
        size = 10 ** random.uniform(*((0.5, 3) if kind.startswith("float") else (2.5, 4)))
        digits = 2 if kind.startswith("float") else 0
        low = round(size * random.uniform(0.2, 0.7), digits)
        span = size * random.uniform(0.3, 1) * (_SETTING_SPAN if role == "setting" else 1)
        high = round(low + span, digits)
    is_quick = role == "measurement" and _is_quick(plant, tag)
    pace = _COUNTING if role == "counter" else _QUICK if is_quick else _SLOW
    values = {"low": 0.0 if is_quick else low, "high": high}
    seconds = round(random.uniform(*pace), 1)
    return {"table": table, "type": kind, "role": role, "seconds": seconds} | values


def _is_quick(plant: Plant, tag: int) -> bool:
    """Whether it has been seen to cross much of its range in a few windows."""
    profile = plant.profiles[tag]
    return bool(profile["swing"] > (profile["high"] - profile["low"]) / 3)


def _name(fields: dict[str, Any], device: int, taken: set[str], random: np.random.Generator) -> str:
    is_quick = fields["role"] == "measurement" and fields["seconds"] < QUICK_SECONDS
    patterns, loops = _NAMES["quick" if is_quick else fields["role"]], 1000
    while True:
        pattern = patterns[random.integers(len(patterns))]
        name = pattern.format((device + 1) * loops + random.integers(loops))
        if name.lower() not in taken:
            taken.add(name.lower())
            return name
        loops *= 10


def _origin(plant: Plant, tag: int) -> Origin:
    low, high = plant.profiles[["low", "high"]][tag].tolist()
    if plant.tags[tag].location.type == "bool":
        return Origin(tag=tag, low=0, high=1)
    return Origin(tag=tag, low=low, high=high if high > low else low + max(abs(low), 1))
