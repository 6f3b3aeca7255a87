"""The members of a model file, which are JSON documents and NumPy arrays. Nothing is pickled."""

import hashlib
import io
from typing import TypeAlias

import numpy as np

from loopwarden.base.arrays import Array

Members: TypeAlias = dict[str, bytes]  # By name.


def digest_of(members: Members) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(members.items()):
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()


def dump_array(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def load_array(content: bytes, record: np.dtype[np.void] | None = None) -> Array:
    """With `record`, of that type, in whatever order the fields were stored."""
    with np.errstate(all="raise"):
        array: Array = np.load(stream := io.BytesIO(content), allow_pickle=False)
    if stream.read(1):
        raise ValueError("an array is longer than it says")
    if record is None:
        return array
    arranged = np.zeros(array.shape, record)
    _copy_fields(arranged, array)
    return arranged


def _copy_fields(target: Array, source: Array) -> None:
    """A field that is missing is an error: only a migration may say what it should be."""
    if target.shape != source.shape:
        raise ValueError("a field has another shape than it should")
    if not target.dtype.names:
        target[...] = source
    for name in target.dtype.names or ():
        _copy_fields(target[name], source[name])
