"""Model files, a module for each format."""

from os import PathLike
from pathlib import Path

from loopwarden.base.errors import InputError
from loopwarden.markov.formats import faudes, prism, toml, umdes
from loopwarden.markov.formats.source import errors_in, source_text
from loopwarden.markov.model import Model

_PARSERS = {".toml": toml.parse, ".fsm": umdes.parse, ".gen": faudes.parse, ".pexp": prism.parse}


def read_model(path: str | PathLike[str]) -> Model:
    """The model in a `.toml`, PRISM `.tra` or `.pexp`, UMDES `.fsm` or libFAUDES `.gen` file."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in (".tra", ".lab"):
        return prism.read_pair(path)
    text = source_text(path)
    with errors_in(path):
        if suffix not in _PARSERS:
            raise InputError("a model's name must end in .toml, .tra, .pexp, .fsm or .gen")
        return _PARSERS[suffix](text)
