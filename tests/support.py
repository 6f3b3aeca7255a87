"""What many tests need: the shared data, system programs, and the real command line."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loopwarden.protocols.decoder import Decoder

SHARED = Path(__file__).resolve().parents[2] / "shared"


def _do_without(reason):
    """In CI a skip would pass for a success."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def shared(relative):
    """A path in the folder of outside data, which is read in place and may be absent."""
    path = SHARED / relative
    if not path.exists():
        _do_without(f"outside data is absent: shared/{relative}")
    return path


def program(name):
    path = shutil.which(name)
    if path is None:
        _do_without(f"{name} is not installed")
    return path


def run(*arguments, status=0, cwd=None):
    """Run the command line in a process of its own and check its exit status."""
    result = subprocess.run(
        [sys.executable, "-m", "loopwarden", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        check=False,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stderr
    return result


def batches_of(captures):
    return Decoder(captures.hosts).batches(captures)
