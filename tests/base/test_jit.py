"""Whatever changes in the code of a kernel, or in what it uses, the old machine code is not run."""

import subprocess
import sys
from pathlib import Path

import pytest

from loopwarden.base.jit import kernel

FILES = {
    "constants": "OFFSET = 0",
    "first": "UNUSED = 0",
    "second": """
import enum, numpy
from loopwarden.base.jit import hook, stream_kernel
from parts.constants import OFFSET
TABLE = numpy.array([0, 0])
class Code(enum.IntEnum):
    A = 0
@stream_kernel
def helper(scale=0):
    return OFFSET + TABLE[1] + Code.A.value + scale + 0
@hook
def extra(state):
    return 0
""",
    "state": """
import typing
class Parent(typing.NamedTuple):
    low: int; high: int
    def extra(self):
        return 0
class State(Parent):
    pass
""",
    "caller": """
from loopwarden.base.jit import stream_kernel
from parts import (
    first,
    second,
)
@stream_kernel
def entry(state):
    return second.helper() + second.extra(state) + state.low
""",
}
EDITS = [
    ("constants", "OFFSET = 0", "OFFSET = 1"),
    ("second", "scale + 0", "scale + 1"),
    ("second", "[0, 0]", "[0, 1]"),
    ("second", "A = 0", "A = 1"),
    ("second", "scale=0", "scale=1"),
    ("state", "return 0", "return 1"),
    ("state", "low: int; high: int", "high: int; low: int"),
]
SCRIPT = """
from parts import caller, state
print(caller.entry(state.State(0, 1)), sum(caller.entry.stats.cache_hits.values()))
"""


def test_every_edit_is_seen_and_nothing_else_recompiles(tmp_path):
    (package := tmp_path / "parts").mkdir()
    for name, text in FILES.items():
        (package / f"{name}.py").write_text(text)

    def result_and_hits():
        output = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=tmp_path)
        return tuple(map(int, output.split()))

    assert result_and_hits() == (0, 0)
    for number, (name, old, new) in enumerate(EDITS, 1):
        path = package / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))
        assert result_and_hits() == (number, 0), (name, new)
    (package / "caller.py").write_text("# A comment moves every line." + FILES["caller"])
    assert result_and_hits() == (len(EDITS), 1)
    assert len(list(package.glob("__pycache__/second.helper*.nbc"))) == 1


def test_a_global_whose_changes_could_go_unnoticed_is_refused():
    opaque = Path()
    with pytest.raises(TypeError, match="could not notice"):
        kernel(lambda: opaque)()
    with pytest.raises(TypeError, match="neither a kernel nor a hook"):
        kernel(lambda: overloadable())()


def overloadable():
    """Numba's `overload` could put any code behind this."""
