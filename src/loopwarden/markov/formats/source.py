"""What the readers share: a file's text, and messages that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.base.files import read_text

# About a million jumps. Each becomes a Python object.
MAX_MODEL_BYTES = 64 << 20

# A file can declare any number of states in a few bytes.
MAX_DECLARED_STATES = 2_000_000

Line = tuple[int, str]


def source_text(path: Path) -> str:
    return read_text(path, MAX_MODEL_BYTES)


def filled_lines(text: str) -> list[Line]:
    """The lines that are not blank, stripped, each with its number."""
    stripped = enumerate(map(str.strip, text.split("\n")), start=1)
    return [(number, line) for number, line in stripped if line]


def whole_number(text: str, what: str, line: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise InputError(f"line {line}: expected {what}, found {text[:40]!r}")
    return int(text)


def check_state_count(count: int, line: int) -> None:
    if count > MAX_DECLARED_STATES:
        raise InputError(f"line {line}: more states than the limit of {MAX_DECLARED_STATES:,}")


@contextmanager
def errors_in(place: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise
