"""The model, its observer and its verifier as Graphviz DOT, and as SVG where they are small."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from loopwarden.base.text import printable
from loopwarden.markov.arrays import row_of_each
from loopwarden.markov.figures import Undefined
from loopwarden.markov.model import Jump, Model
from loopwarden.markov.observer import Observer
from loopwarden.markov.verifier import Verifier

# Beyond this nobody can read the picture, and the layout takes many seconds.
MAX_DRAWN_STATES, MAX_DRAWN_JUMPS = 80, 200

# An estimate with more states shows this many, and the number of the rest.
MAX_NAMED_STATES = 8

PLAIN, ATTACKED, CERTAIN = "#ffffff", "#fbe3bd", "#bfe5cd"

_STYLE = """\
  graph [bgcolor=transparent, nodesep=0.3, ranksep=0.35]
  node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11, color="#5c6975",
        width=0.4, height=0.32]
  edge [fontname=Helvetica, fontsize=10, color="#5c6975", arrowsize=0.7]"""


@dataclass(frozen=True)
class Node:
    """A state, as it is drawn."""

    text: str
    colour: str
    initial: bool


@dataclass(frozen=True)
class Edge:
    """A jump, as it is drawn."""

    source: int
    target: int
    text: str
    silent: bool = False


@dataclass(frozen=True)
class Picture:
    """A graph that can be written as DOT or SVG."""

    nodes: list[Node]
    edges: list[Edge]

    def dot(self) -> str:
        lines = ["digraph {", _STYLE]
        for number, node in enumerate(self.nodes):
            border = ", penwidth=2.5" if node.initial else ""
            lines.append(
                f'  {number} [label={_quoted(node.text)}, fillcolor="{node.colour}"{border}]'
            )
        for edge in self.edges:
            dashes = ", style=dashed" if edge.silent else ""
            lines.append(
                f"  {edge.source} -> {edge.target} [label={_quoted(f' {edge.text} ')}{dashes}]"
            )
        return "\n".join([*lines, "}", ""])

    def svg(self) -> bytes | Undefined:
        if obstacle := why_not_drawn(len(self.nodes), len(self.edges)):
            return obstacle
        from pygraphviz import AGraph

        return bytes(AGraph(string=self.dot()).draw(format="svg", prog="dot"))


def why_not_drawn(states: int, jumps: int) -> Undefined | None:
    if states > MAX_DRAWN_STATES or jumps > MAX_DRAWN_JUMPS:
        return Undefined(
            f"{states:,} states and {jumps:,} jumps are too many to draw; "
            f"the limits are {MAX_DRAWN_STATES} and {MAX_DRAWN_JUMPS}"
        )
    if find_spec("pygraphviz") is None:
        return Undefined("drawing needs PyGraphviz: pip install 'loopwarden[graphs]'")
    return None


def model_picture(model: Model) -> Picture:
    nodes = [
        Node(state, ATTACKED if attacked else PLAIN, state in model.initial)
        for state, attacked in zip(model.states, model.under_attack, strict=True)
    ]
    return Picture(nodes, _edges(model.table.source, model.table.target, model.jumps))


def observer_picture(observer: Observer) -> Picture:
    certain, moves = observer.within(observer.model.under_attack), observer.moves
    nodes = [
        Node(
            estimate_text(observer, estimate),
            CERTAIN if certain[estimate] else PLAIN,
            estimate == 0,
        )
        for estimate in range(len(observer))
    ]
    ends = zip(row_of_each(moves.starts), moves.target, moves.label, strict=True)
    edges = [Edge(source, target, observer.model.labels[label]) for source, target, label in ends]
    return Picture(nodes, edges)


def verifier_picture(verifier: Verifier) -> Picture:
    model, observer = verifier.model, verifier.observer
    inside, detected = verifier.regions(model.under_attack)
    colours = np.select([detected, inside], [CERTAIN, ATTACKED], PLAIN).tolist()
    estimates = [estimate_text(observer, estimate) for estimate in range(len(observer))]
    pairs = enumerate(zip(verifier.plant_state, verifier.estimate, strict=True))
    nodes = [
        Node(
            f"{model.states[state]} | {estimates[estimate]}",
            colours[pair],
            pair < len(model.initial),
        )
        for pair, (state, estimate) in pairs
    ]
    jumps = (model.jumps[jump] for jump in verifier.plant_jump)
    return Picture(nodes, _edges(verifier.jump_source, verifier.jump_target, jumps))


def estimate_text(observer: Observer, estimate: int) -> str:
    states = observer.states(estimate)
    if len(states) > MAX_NAMED_STATES:
        states[MAX_NAMED_STATES:] = [f"{len(states) - MAX_NAMED_STATES} more"]
    return f"{{{', '.join(states)}}}"


def _edges(sources: Iterable[int], targets: Iterable[int], jumps: Iterable[Jump]) -> list[Edge]:
    return [
        Edge(source, target, _jump_text(jump), silent=not jump.label)
        for source, target, jump in zip(sources, targets, jumps, strict=True)
    ]


def _jump_text(jump: Jump) -> str:
    if jump.rate is None:
        return jump.label or jump.event or ""
    return f"{jump.label}, {jump.rate:g}" if jump.label else f"{jump.rate:g}"


def _quoted(text: str) -> str:
    """Graphviz reads backslashes and HTML entities even inside quotes."""
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'
