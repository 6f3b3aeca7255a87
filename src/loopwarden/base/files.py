"""Finding and reading users' files, and writing results without ever leaving half of one."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from loopwarden.base.errors import InputError

PathName = str | os.PathLike[str]
Inputs = PathName | Iterable[PathName]
_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"


def list_files(inputs: Inputs) -> list[Path]:
    """The files that `inputs` name, each once, without those hidden in folders."""
    found: dict[Path, Path] = {}
    for path in map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs):
        if path.is_dir():
            files = [
                file
                for file in sorted(path.rglob("*"))
                if file.is_file()
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            ]
            if not files:
                raise InputError(f"{path}: the folder holds no files")
        elif path.is_file():
            files = [path]
        elif path.exists():
            raise InputError(f"{path}: not a regular file; save it to a file first")
        else:
            raise InputError(f"{path}: no such file or folder")
        for file in files:
            found.setdefault(file.resolve(), file)
    if not found:
        raise InputError("no input was given")
    return list(found.values())


def refuse_to_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    """Fail before a long job, and not after it, if its result has nowhere safe to go."""
    if not output.parent.is_dir():
        raise InputError(f"{output}: the folder {output.parent} does not exist")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: this is also an input; name another file to write")


def read_text(path: Path, limit_bytes: int) -> str:
    """The text of a file in whatever encoding it was saved, with `\\n` line ends."""
    with path.open("rb") as file:
        raw = file.read(limit_bytes + 1)
    if len(raw) > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {limit_bytes >> 20} MiB")
    return raw.decode(encoding_of(raw), errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(start: bytes) -> str:
    """The encoding of a text that starts with these bytes. Its reader will refuse what is none."""
    import chardet

    found = chardet.detect(start, max_bytes=len(start) + 1, include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8-sig"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file, readable by its owner alone, that takes the place of `path` once it is whole."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: exists and is not a regular file; name a file to write")
    target = path.resolve()
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    try:
        with os.fdopen(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
