"""Records from users' files, and plain messages for what is wrong with them."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from loopwarden.base.errors import InputError
from loopwarden.base.files import read_text
from loopwarden.base.toml import parse_toml


class Record(BaseModel):
    """A record from a user's file, in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


Form = TypeVar("Form", bound=Record)


def explain(error: ValidationError) -> str:
    """The first thing that is wrong, with its place."""
    first = error.errors()[0]
    place = "".join(f" {key + 1}" if isinstance(key, int) else f", {key}" for key in first["loc"])
    cause = first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        cause = "unknown key"
    elif first["type"] == "tuple_type":
        cause = "must be a list, written [a, b] or under [[double brackets]]"
    return f"{place.removeprefix(', ')}: {cause}" if place else cause


def read_toml(path: Path, form: type[Form], what: str, limit_bytes: int) -> Form:
    document = parse_toml(read_text(path, limit_bytes), f"{path}: not a TOML {what}")
    try:
        return form.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
