"""Stores the running state of our own objects as JSON and arrays. Nothing is pickled.

A snapshot can hold plain data, arrays and instances of this package's classes. Restoring one calls
no code but their constructors of tuples and enumerations. It fits only the code that took it, so
it bears that code's fingerprint, and whoever keeps one must be able to do without it.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from datetime import datetime
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from loopwarden.base.arrays import Array

_PACKAGE = Path(__file__).parents[1]
_PAGE = 4096  # Large tables are mostly untouched, and only the pages in use are stored.
_BUILT_IN = {
    each.__name__: each
    for each in (int, list, tuple, set, frozenset, deque, dict, Counter, defaultdict)
}


@cache
def fingerprint() -> str:
    digest = hashlib.sha256(np.__version__.encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def take(root: object, shared: Sequence[object] = ()) -> bytes:
    """`shared` are things that never change. They are left out, and `restore` needs them too."""
    taker = _Taker(shared)
    tree = taker.encode(root)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        arrays, pages = zip(*map(taker.describe, taker.arrays), ([], b""), strict=True)
        archive.writestr("state.json", json.dumps([fingerprint(), tree, arrays[:-1]]))
        archive.writestr("pages", b"".join(pages))
    return buffer.getvalue()


def restore(snapshot: bytes, shared: Sequence[object] = ()) -> Any:
    """None if other code took it, or if it is damaged."""
    try:
        with zipfile.ZipFile(io.BytesIO(snapshot)) as archive:
            taken_by, tree, layouts = json.loads(archive.read("state.json"))
            if taken_by != fingerprint():
                return None
            arrays = _arrays(layouts, io.BytesIO(archive.read("pages")))
        return _Restorer(shared, arrays).decode(tree)
    # All the ways in which zipfile objects to damaged bytes.
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError, EOFError, RuntimeError):
        return None


def _name(kind: type) -> str:
    if _BUILT_IN.get(kind.__name__) is kind:
        return kind.__name__
    if not kind.__module__.startswith(f"{_PACKAGE.name}."):
        raise TypeError(f"a snapshot cannot hold a {kind.__qualname__}")
    return f"{kind.__module__}:{kind.__qualname__}"


def _kind(name: str) -> Any:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    module, own = name.split(":")
    kind = getattr(import_module(module), own) if module.startswith(f"{_PACKAGE.name}.") else None
    if not isinstance(kind, type) or _name(kind) != name:
        raise ValueError(f"a snapshot cannot hold a {name}")
    return kind


class _Taker:
    def __init__(self, shared: Sequence[object]) -> None:
        self.arrays: list[Array] = []
        self._known: dict[int, list[Any]] = {
            id(each): ["shared", number] for number, each in enumerate(shared)
        }

    def encode(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._known:
            return self._known[id(value)]
        match value:
            case np.generic():
                return ["scalar", self.encode(np.array(value))]
            case np.ndarray():
                self._known[id(value)] = ["array", len(self.arrays)]
                self.arrays.append(value)
                return self._known[id(value)]
            case bytes():
                return ["bytes", value.hex()]
            case Path():
                return ["path", str(value)]
            case datetime():
                return ["time", value.isoformat()]
            case Enum():
                return ["enum", _name(type(value)), value.value]
            case BaseModel():
                return ["record", _name(type(value)), value.model_dump_json()]
            case tuple() | frozenset():
                return ["items", _name(type(value)), list(map(self.encode, value))]
        self._known[id(value)] = ["again", number := len(self._known)]
        match value:
            case list() | set() | deque():
                content = [getattr(value, "maxlen", None), *map(self.encode, value)]
            case dict():
                factory = getattr(value, "default_factory", None)
                pairs = ([self.encode(key), self.encode(each)] for key, each in value.items())
                content = [factory and _name(factory), *pairs]
            case _:
                _name(type(value))
                content = [[key, self.encode(each)] for key, each in vars(value).items()]
        return ["new", number, _name(type(value)), content]

    def describe(self, array: Array) -> tuple[list[Any], bytes]:
        layout = [_layout(array.dtype), array.shape]
        base, whole = self._known.get(id(array.base), [""]), array.base
        if base[0] == "array" and whole is not None and whole.flags.c_contiguous:
            offset = array.ctypes.data - whole.ctypes.data if array.size else 0
            return [*layout, "view", base[1], offset, array.strides], b""
        octets = _octets(np.ascontiguousarray(array))
        pages = octets[: len(octets) // _PAGE * _PAGE].reshape(-1, _PAGE)
        used = np.flatnonzero(pages.view(np.uint64).max(axis=1, initial=0))
        return [*layout, "pages", used.tolist()], pages[used].tobytes() + bytes(
            octets[pages.size :]
        )


def _octets(array: Array) -> Array:
    return np.ndarray(array.nbytes, np.uint8, array)


def _layout(dtype: np.dtype[Any]) -> Any:
    """NumPy's own description forgets alignment, by which Numba tells record types apart."""
    if dtype.subdtype:
        return [_layout(dtype.subdtype[0]), dtype.shape]
    if dtype.fields is None:
        return dtype.str
    formats, offsets = zip(*(field[:2] for field in dtype.fields.values()), strict=True)
    sizes = {"offsets": offsets, "itemsize": dtype.itemsize, "aligned": dtype.isalignedstruct}
    return {"names": dtype.names, "formats": list(map(_layout, formats)), **sizes}


def _as_dtype(layout: Any) -> np.dtype[Any]:
    if isinstance(layout, list):
        layout = _as_dtype(layout[0]), tuple(layout[1])
    elif isinstance(layout, dict):
        layout = layout | {"formats": list(map(_as_dtype, layout["formats"]))}
    dtype: np.dtype[Any] = np.dtype(layout)
    if dtype.hasobject:
        raise ValueError("a snapshot cannot hold arrays of objects")
    return dtype


def _arrays(described: list[list[Any]], content: io.BytesIO) -> dict[int, Array]:
    arrays: dict[int, Array] = {}
    for number, (layout, shape, form, *details) in enumerate(described):
        if form == "pages":
            arrays[number] = np.zeros(shape, _as_dtype(layout))
            octets, used = _octets(arrays[number]), details[0]
            pages = octets[: len(octets) // _PAGE * _PAGE].reshape(-1, _PAGE)
            pages[used] = np.frombuffer(content.read(len(used) * _PAGE), np.uint8).reshape(
                -1, _PAGE
            )
            octets[pages.size :] = np.frombuffer(content.read(len(octets) % _PAGE), np.uint8)
    for number, (layout, shape, form, *details) in enumerate(described):
        if form == "view":
            arrays[number] = np.ndarray(shape, _as_dtype(layout), arrays[details[0]], *details[1:])
    return arrays


class _Restorer:
    def __init__(self, shared: Sequence[object], arrays: dict[int, Array]) -> None:
        self._shared, self._arrays = shared, arrays
        self._made: dict[int, Any] = {}

    def decode(self, tree: Any) -> Any:
        match tree:
            case ["shared", number]:
                return self._shared[number]
            case ["again", number]:
                return self._made[number]
            case ["array", number]:
                return self._arrays[number]
            case ["scalar", array]:
                return self.decode(array)[()]
            case ["bytes", text]:
                return bytes.fromhex(text)
            case ["path", text]:
                return Path(text)
            case ["time", text]:
                return datetime.fromisoformat(text)
            case ["enum", name, value]:
                return _kind(name)(value)
            case ["record", name, text]:
                return _kind(name).model_validate_json(text)
            case ["items", name, items]:
                return getattr(_kind(name), "_make", _kind(name))(map(self.decode, items))
            case ["new", number, name, content]:
                return self._new(number, _kind(name), content)
        return tree

    def _new(self, number: int, kind: Any, content: list[Any]) -> Any:
        made = self._made[number] = kind.__new__(kind)
        if isinstance(made, dict):
            if content[0]:
                made.default_factory = _kind(content[0])  # type: ignore[attr-defined]
            for key, value in content[1:]:
                key = self.decode(key)
                made[key] = self.decode(value)
        elif isinstance(made, deque):
            deque.__init__(made, map(self.decode, content[1:]), content[0])
        elif isinstance(made, list | set):
            kind.__init__(made, map(self.decode, content[1:]))
        else:
            vars(made).update((key, self.decode(value)) for key, value in content)
        return made
