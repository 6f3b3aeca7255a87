"""PRISM's explicit files for continuous-time chains: models in, verifiers out.

An action is a jump's label, and a jump without one is silent. A PRISM label (a set of states) is
taken for an attack, unless it holds at the start: then it is a plain set.
"""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from loopwarden.base.errors import InputError
from loopwarden.base.files import replacing
from loopwarden.markov.arrays import Mask
from loopwarden.markov.formats.source import (
    Line,
    check_state_count,
    errors_in,
    filled_lines,
    source_text,
    whole_number,
)
from loopwarden.markov.model import Jump, Model, check_rate
from loopwarden.markov.verifier import Verifier


def read_pair(path: Path) -> Model:
    """The model in a `.tra` file and the `.lab` file beside it, given either."""
    suffixes = (".TRA", ".LAB") if path.suffix.isupper() else (".tra", ".lab")
    tra, lab = map(path.with_suffix, suffixes)
    transitions = filled_lines(source_text(tra))
    with errors_in(tra):
        states, jumps = _transitions(transitions)
        if not lab.exists():
            raise InputError(f"needs {lab.name} beside it, which names the initial state")
    labels = filled_lines(source_text(lab))
    with errors_in(lab):
        return _model(states, jumps, labels)


def parse(text: str) -> Model:
    """The model in a `.pexp` file, which holds the same parts under comment headings."""
    parts: dict[str, list[Line]] = {"Transitions": [], "Labels": []}
    part: list[Line] = []
    for number, line in filled_lines(text):
        if heading := re.match(r"#\s*(Transitions|Labels|States|Reward)\b", line):
            part = parts.get(heading[1], [])
        part.append((number, line))
    return _model(*_transitions(parts["Transitions"]), parts["Labels"])


def _transitions(lines: list[Line]) -> tuple[int, list[Jump]]:
    for number, line in lines:
        if (kind := re.match(r"#\s*Transitions \((\w+)\)", line)) and kind[1] != "CTMC":
            raise InputError(f"line {number}: the model's type is {kind[1]}, not CTMC")
    rows = [(number, line.split()) for number, line in lines if not line.startswith("#")]
    if not rows or len(rows[0][1]) != 2:
        raise InputError("a CTMC's transitions begin with two numbers: STATES TRANSITIONS")
    first, counts = rows[0]
    states, declared = (whole_number(count, "a count", first) for count in counts)
    check_state_count(states, first)
    jumps = []
    for number, fields in rows[1:]:
        if len(fields) not in (3, 4):
            raise InputError(f"line {number}: expected FROM TO RATE, and perhaps an action")
        try:
            rate = float(fields[2])
        except ValueError:
            raise InputError(f"line {number}: the rate {fields[2]!r} is not a number") from None
        check_rate(rate, f"line {number}")
        source, target = (_state(field, states, number) for field in fields[:2])
        jumps.append(Jump(source, target, rate, fields[3] if fields[3:] else None))
    if len(jumps) != declared:
        raise InputError(f"line {first}: declares {declared} transitions, but {len(jumps)} follow")
    return states, jumps


def _model(states: int, jumps: list[Jump], lines: list[Line]) -> Model:
    heading, *rows = [line for line in lines if not line[1].startswith("#")] or [(1, "")]
    names = dict(re.findall(r'\b(\d+)\s*=\s*"([^"]*)"', heading[1]))
    groups: dict[str, list[str]] = {}
    for number, line in rows:
        state, _, indices = line.partition(":")
        member = _state(state.strip(), states, number)
        for index in indices.split():
            if index not in names:
                raise InputError(f"line {number}: unknown label {index!r}")
            groups.setdefault(names[index], []).append(member)
    if "init" not in groups:
        raise InputError('no state has the label "init"')
    initial = groups.pop("init")
    groups.pop("deadlock", None)
    sets = {name: members for name, members in groups.items() if set(members) >= set(initial)}
    attacks = {name: members for name, members in groups.items() if name not in sets}
    return Model(jumps, initial, attacks, sets, states=map(str, range(states)))


def _state(text: str, states: int, line: int) -> str:
    index = whole_number(text, "a state's index", line)
    if index >= states:
        raise InputError(f"line {line}: unknown state {index}; they run from 0 to {states - 1}")
    return str(index)


def write_prism(verifier: Verifier, stem: str | PathLike[str]) -> list[Path]:
    """Write STEM.tra, .lab and .sta, and .dist if the start is uncertain. Returns their paths."""
    verifier.model.require_rates("PRISM's format")
    chain, index = verifier.chain, pl.int_range(len(verifier))
    stuck = np.diff(chain.rates.indptr) == 0
    rates, loops = chain.rates.tocoo(), np.flatnonzero(stuck)
    transitions = pl.DataFrame(
        {
            "from": np.append(rates.row, loops),
            "to": np.append(rates.col, loops),
            # PRISM wants a transition from every state. A loop changes nothing in a CTMC.
            "rate": np.append(rates.data, np.ones(len(loops))),
        }
    ).sort("from", "to")

    labels = {"init": chain.start > 0, "deadlock": stuck} | _region_labels(verifier)
    holding = [pl.when(pl.Series(mask)).then(at) for at, mask in enumerate(labels.values())]
    label_lines = pl.select(
        state=pl.format("{}:", index), held=pl.concat_str(holding, separator=" ", ignore_nulls=True)
    ).filter(pl.col("held") != "")
    pairs = pl.format(
        "{}:({},{})", index, *map(pl.Series, (verifier.plant_state, verifier.estimate))
    )
    files = {
        ".tra": (f"{len(verifier)} {len(transitions)}\n", transitions),
        ".lab": (" ".join(f'{at}="{name}"' for at, name in enumerate(labels)) + "\n", label_lines),
        ".sta": ("(plant,estimate)\n", pl.select(pairs)),
    }
    if len(verifier.model.initial) > 1:
        files[".dist"] = ("", pl.DataFrame(chain.start))

    stem = str(stem).removesuffix(".tra")
    for suffix, (heading, rows) in files.items():
        with replacing(Path(stem + suffix)) as file:
            file.write(heading.encode())
            file.flush()
            rows.write_csv(file, separator=" ", include_header=False, quote_style="never")
    return [Path(stem + suffix) for suffix in files]


def _region_labels(verifier: Verifier) -> dict[str, Mask]:
    model = verifier.model
    labels: dict[str, Mask] = {}
    groups = model.attacks | model.sets
    for name, states in zip(_identifiers(groups), groups.values(), strict=True):
        regions = verifier.regions(model.mask(states))
        labels |= {f"in_{name}": regions.inside, f"detected_{name}": regions.detected}
    return labels


def _identifiers(names: Iterable[str]) -> list[str]:
    """Names as PRISM allows them, still all different."""
    identifiers: list[str] = []
    for name in names:
        identifier = re.sub(r"\W", "_", name, flags=re.ASCII)
        while identifier in identifiers:
            identifier += "_"
        identifiers.append(identifier)
    return identifiers
