"""The command line. A module per command parses, calls and prints.

Command modules import the rest of the package inside their functions, so that `--help` is quick.
"""

import atexit
import gc
import io
import os
import sys

import typer

from loopwarden.base.errors import InputError
from loopwarden.cli import (
    console,
    coverage,
    decode,
    decoy,
    demo,
    detect,
    disguise,
    estimate,
    evaluate,
    incidents,
    learn,
    loops,
    simulate,
    sites,
    teach,
    verify,
    watch,
)
from loopwarden.cli.output import BAD_INPUT, note

app = typer.Typer(
    help="Intrusion detection for industrial plants.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    simulate.simulate,
    decode.decode,
    learn.learn,
    teach.teach,
    teach.lessons,
    detect.detect,
    sites.sites,
    evaluate.evaluate,
    watch.watch,
    incidents.incidents,
    console.console,
    disguise.disguise,
    loops.loops,
    coverage.coverage,
    decoy.decoy,
    verify.verify,
    estimate.estimate,
):
    app.command()(command)
app.add_typer(console.token, name="token")


def main() -> None:
    # Loading Numba makes a great many objects that last, and looking among them for garbage,
    # then and at exit, would take a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A tag's name need not fit its encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Idle threads of NumPy's and SciPy's BLAS would each spin for 2^28 cycles before they sleep.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    try:
        app(prog_name="loopwarden")
    except InputError as error:
        note(f"loopwarden: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        note(f"loopwarden: {place}{error.strerror or error}")
        sys.exit(BAD_INPUT)
