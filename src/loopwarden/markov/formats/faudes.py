"""libFAUDES `.gen` files in the library's native token format.

A state is a name or an index, and `name#7` gives it both. In an event's flags, such as `+Co+`, a
lower-case `o` makes it unobservable.
"""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from loopwarden.base.errors import InputError
from loopwarden.markov.formats.source import check_state_count, whole_number
from loopwarden.markov.model import Jump, Model

_TOKEN = re.compile(
    r"""%.*
    | <(?P<tag>/?\w+)[^<>]*?(?P<empty>/?)>
    | "(?P<quoted>[^"\n]*)" | '(?P<single>[^'\n]*)'
    | \+(?P<flags>\w*)\+
    | (?P<bare>[^\s<%]+)
    | (?P<newline>\n)""",
    re.VERBOSE,
)
_SECTIONS = {
    "Alphabet": "Alphabet",
    "A": "Alphabet",
    "States": "States",
    "S": "States",
    "TransRel": "TransRel",
    "T": "TransRel",
    "InitStates": "InitStates",
    "I": "InitStates",
}


class _Token(NamedTuple):
    line: int
    text: str
    is_index: bool = False
    flags: str = ""


def parse(text: str) -> Model:
    sections = _sections(text)
    for name in ("TransRel", "InitStates"):
        if name not in sections:
            raise InputError(f"there is no <{name}> section")
    observable = {token.text: "o" not in token.flags for token in sections.get("Alphabet", [])}
    by_index = _declared_states(sections.get("States", []))
    names = set(by_index.values())

    def state(token: _Token) -> str:
        name = by_index.get(token.text, token.text) if token.is_index else token.text
        if "States" in sections and name not in names:
            raise InputError(f"line {token.line}: unknown state {token.text!r}")
        return name

    tokens, jumps = sections["TransRel"], []
    for source, event, target in zip(tokens[::3], tokens[1::3], tokens[2::3], strict=False):
        if "Alphabet" in sections and event.text not in observable:
            raise InputError(f"line {event.line}: unknown event {event.text!r}")
        label = event.text if observable.get(event.text, True) else None
        jumps.append(Jump(state(source), state(target), None, label, event.text))
    if len(tokens) % 3:
        raise InputError(
            f"line {tokens[-1].line}: a transition needs a state, an event and a state"
        )
    if not sections["InitStates"]:
        raise InputError("<InitStates> is empty")
    initial = [state(token) for token in sections["InitStates"]]
    return Model(jumps, initial, states=by_index.values() or None)


def _declared_states(tokens: list[_Token]) -> dict[str, str]:
    """The name of each state, by its index."""
    by_index: dict[str, str] = {}
    for position, token in enumerate(tokens, start=1):
        name, _, index = token.text.partition("#")
        index = name if token.is_index else index or str(position)
        if by_index.setdefault(index, name) != name:
            raise InputError(f"line {token.line}: two states have the index {index}")
    return by_index


def _sections(text: str) -> dict[str, list[_Token]]:
    sections: dict[str, list[_Token]] = {}
    open_tags: list[str] = []
    tokens: list[_Token] = []
    for line, match in _matches(text):
        tag = match["tag"]
        if tag in ("StateSet", "TransitionRelation"):
            raise InputError("this is libFAUDES's XML format; save it with Write, not XWrite")
        if tag in _SECTIONS and len(open_tags) == 1:
            tokens = sections[_SECTIONS[tag]] = []
        if tag and tag.startswith("/"):
            if open_tags[-1:] != [tag[1:]]:
                raise InputError(f"line {line}: <{tag}> closes nothing that is open")
            if open_tags.pop() == "Consecutive" and _in_section(open_tags):
                tokens[-2:] = _run_of_indices(tokens[-2:], line, len(tokens))
        elif tag:
            open_tags += [] if match["empty"] else [tag]
        elif _in_section(open_tags[:-1] if open_tags[-1:] == ["Consecutive"] else open_tags):
            if match["flags"] is None:
                word = html.unescape(match[match.lastgroup or 0])
                tokens.append(_Token(line, word, is_index=(match["bare"] or "").isdigit()))
            elif tokens:
                tokens[-1] = tokens[-1]._replace(flags=match["flags"])
    if open_tags:
        raise InputError(f"the file ends inside <{open_tags[-1]}>")
    return sections


def _in_section(open_tags: list[str]) -> bool:
    return len(open_tags) == 2 and open_tags[1] in _SECTIONS


def _matches(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match.lastgroup not in (None, "newline"):
            yield line, match
        line += match[0].count("\n")


def _run_of_indices(bounds: list[_Token], line: int, so_far: int) -> list[_Token]:
    if len(bounds) != 2:
        raise InputError(f"line {line}: <Consecutive> needs a first and a last index")
    first, last = (whole_number(token.text, "an index", token.line) for token in bounds)
    check_state_count(so_far + last - first, line)
    return [_Token(line, str(index), is_index=True) for index in range(first, last + 1)]
