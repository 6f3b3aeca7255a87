"""The columns of scores and of coverage as frames."""

from dataclasses import fields

from loopwarden.assess.scores import Scores
from loopwarden.pipeline.frames import Schema

SCORES: Schema = {"detector": str} | {
    field.name: int if field.type is int else float
    for field in fields(Scores)
    if field.name != "attacks"
}
ATTACKS: Schema = {
    "detector": str,
    "name": str,
    "found": bool,
    "time_to_detect": float,
    "already_in_alarm": bool,
}
_FIGURES = (
    "duration", "measured", "measured_delay", "verified", "verified_delay", "verified_closed_loop",
    "verified_closed_loop_delay", "smallest_offset",
)  # fmt: skip
COVERAGE: Schema = {
    **dict.fromkeys(("tag", "attack", "kind", "verdict"), str),
    **dict.fromkeys(_FIGURES, float),
    "trials": int,
    **dict.fromkeys(
        ("units", "loop", "reason", "remedy", "measured_reason", "verified_reason"), str
    ),
}
