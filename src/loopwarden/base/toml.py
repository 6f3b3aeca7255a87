"""TOML from users, within limits that `tomllib` does not set."""

import re
import tomllib
from typing import Any

from loopwarden.base.errors import InputError

MAX_KEY_PARTS = 32  # Ours have four. The library's time and memory grow with the square of this.
_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"\.(?:[ \t]*+{_PART}[ \t]*+\.){{{MAX_KEY_PARTS - 1}}}")


def parse_toml(text: str, refusal: str) -> dict[str, Any]:
    """An error's message starts with `refusal`."""
    if long := _LONG_KEY.search(text):
        line = text.count("\n", 0, long.start()) + 1
        raise InputError(
            f"{refusal}: line {line}: a key is past the limit of {MAX_KEY_PARTS} parts"
        )
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{refusal}: lists or tables are nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{refusal}: {error}") from error
