"""Results to standard output, all else to standard error, and nothing that steers a terminal."""

import json
import sys
from collections.abc import Mapping

from loopwarden.base.text import printable

BAD_INPUT = 2
INCOMPLETE = 3  # Some files were unreadable, or some alerts undelivered.


def say(line: str = "") -> None:
    print(printable(line))


def note(line: str) -> None:
    print(printable(line), file=sys.stderr)


def say_json(record: Mapping[str, object]) -> None:
    print(json.dumps(record, allow_nan=False))
