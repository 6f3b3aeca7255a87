"""The list of sites: a name, a model and inputs for each."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from loopwarden.base.records import Record, read_toml
from loopwarden.core.declarations import Name

MAX_SITES = 10_000  # Ten times a large utility. All their incidents are held in memory.
MAX_FILE_BYTES = 8 << 20


class Entry(Record):
    """One site of the list."""

    name: Name
    model: Path
    inputs: Annotated[
        tuple[Path, ...],
        BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
        Field(min_length=1),
    ]
    site_file: Path | None = None

    def below(self, folder: Path) -> Self:
        """With absolute paths, since a worker has a working folder of its own."""
        paths = {
            "model": folder / self.model,
            "inputs": tuple(folder / path for path in self.inputs),
            "site_file": self.site_file and folder / self.site_file,
        }
        return self.model_copy(update=paths)


class _Listing(Record):
    site: Annotated[tuple[Entry, ...], Field(min_length=1, max_length=MAX_SITES)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        [(name, count)] = Counter(entry.name for entry in self.site).most_common(1)
        if count > 1:
            raise ValueError(f"{count} sites are named {name!r}")
        return self


def read_listing(path: Path) -> list[Entry]:
    listing = read_toml(path, _Listing, "list of sites", MAX_FILE_BYTES)
    return [entry.below(path.absolute().parent) for entry in listing.site]
