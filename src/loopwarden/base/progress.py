"""How long jobs say where they are."""

from collections.abc import Callable

Advance = Callable[[int], None]
# Called at the start of each stage with its name and size. Returns what to call as it advances.
Progress = Callable[[str, int], Advance]


def unseen(stage: str, size: int) -> Advance:
    return lambda step: None
