"""Tells captures from historian exports, by content."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict

from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName, list_files
from loopwarden.base.progress import Progress
from loopwarden.capture.captures import Captures
from loopwarden.capture.reader import is_capture
from loopwarden.core.declarations import Conventions
from loopwarden.core.plant import Plant

if TYPE_CHECKING:
    from loopwarden.historian.exports import Exports

Dataset: TypeAlias = "Captures | Exports"


class Frame(Protocol):
    """A Polars frame, lazy or not, or a pandas frame."""

    @property
    def columns(self) -> Any: ...


Data: TypeAlias = PathName | Frame | Iterable[PathName | Frame]


class Options(TypedDict, total=False):
    """How exports are written, where they do not show it. These override the site file."""

    time_zone: str | None
    dates: Literal["day-first", "month-first"] | None
    decimal: Literal["comma", "point"] | None


def is_frame(given: object) -> bool:
    return hasattr(type(given), "columns")


def sort_out(inputs: Data) -> tuple[list[Path], list[Frame]]:
    """The files that `inputs` name, and the frames among them."""
    is_one = (
        is_frame(inputs) or isinstance(inputs, str | PathLike) or not isinstance(inputs, Iterable)
    )
    given: list[Any] = [inputs] if is_one else list(inputs)  # type: ignore[arg-type]
    frames, paths = list(filter(is_frame, given)), [each for each in given if not is_frame(each)]
    for each in paths:
        if not isinstance(each, str | PathLike):
            raise InputError(f"give paths, or Polars or pandas frames, not {type(each).__name__}")
    return list_files(paths) if paths or not frames else [], frames


def open_dataset(
    inputs: Data, conventions: Conventions, plant: Plant | None, progress: Progress
) -> Dataset:
    """Where there are both, captures are read, unless `plant` was learned from exports."""
    files, frames = sort_out(inputs)
    if any(map(is_capture, files)):
        if frames:
            raise InputError("captures and frames cannot be read together; give either")
        if plant is None or plant.has_traffic:
            return Captures(files, plant.hosts if plant else None)
        if all(map(is_capture, files)):
            raise InputError(
                f"{files[0]}: this is a capture, but the model was learned from historian exports"
            )
    # Imported late, so that a run on captures does not wait for Polars.
    from loopwarden.historian.exports import Exports
    from loopwarden.historian.frames import named_frame

    named = [named_frame(frame, f"frame {number}") for number, frame in enumerate(frames, 1)]
    return Exports([*files, *named], conventions, progress)
