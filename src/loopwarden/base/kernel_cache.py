"""Keeps compiled kernels on disk, under names that make stale code impossible.

Numba's own cache watches only a kernel's source file, although it builds in the kernels that one
calls and the constants that it reads, wherever they come from. So here a file is named by a digest
of exactly what Numba compiles: the bytecode, the values of all globals that the bytecode names,
the same for each function among those, and the types of the arguments. Changed code looks for
another name, and an edit recompiles only the kernels that it affects.
"""

import hashlib
import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, EnumType
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.types.containers import BaseTuple
from numba.extending import is_jitted

HOOKS: set[str] = set()  # The names of the methods of tuples that kernels can call.
# What these define is settled by their versions.
_LIBRARIES = "builtins", "math", "numba", "numpy"
_VERSIONS = sys.version, numba.__version__, np.__version__
_PLAIN = bool, int, float, complex, str, bytes, type(None), type(...), slice, np.dtype


def keep_compiled(kernel: Any) -> None:
    """Give one of Numba's dispatchers this cache in place of none."""
    kernel._cache = _Unopened(kernel)


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger("loopwarden").warning(
        "Compiled code cannot be kept, so every start is slow; set NUMBA_CACHE_DIR to a folder"
    )


class _Unopened(NullCache):  # type: ignore[misc]
    """Finding a cache's folder takes a while, and most kernels are only ever called by others."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            self._kernel._cache = _KernelCache(self._kernel)
        except RuntimeError:  # Neither the installation nor the user's home can be written to.
            _warn_of_no_cache()
            return None
        return self._kernel._cache.load_overload(signature, context)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel.py_func)
        self._kernel = kernel
        module, name = kernel.py_func.__module__.rpartition(".")[2], kernel.py_func.__name__
        self._stem = f"{module}.{name}.{sys.implementation.cache_tag}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._choose_file(signature, context)
        # This imports all that Numba could compile with, which takes a third of a short run. Code
        # that cannot allocate needs none of it.
        if self._kernel.targetoptions.get("_nrt", True):
            context.refresh()
        with suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        current = self._choose_file(signature, compiled.target_context)
        with suppress(OSError):  # A full disk costs only the next start.
            self._save_overload(signature, compiled)
            for path in Path(self.cache_path).glob(f"{self._stem}-*"):
                if not path.name.startswith(current):
                    path.unlink()

    def _choose_file(self, signature: Any, context: Any) -> str:
        """Use the file for these argument types. Returns how those of the present code start."""
        arguments = [_of_type(each) for each in getattr(signature, "args", signature)]
        current = f"{self._stem}-{_digest(_VERSIONS, _of_value(self._kernel))}"
        name = f"{current}-{_digest(arguments, context.codegen().magic_tuple())}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, source_stamp=name)
        return current


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _of_type(kind: Any) -> object:
    """Numba's name for a type leaves out the fields, hooks and members of our classes."""
    inner = [_of_type(each) for each in kind.types] if isinstance(kind, BaseTuple) else []
    return str(kind), _of_value(getattr(kind, "instance_class", None)), inner


def _of_value(value: Any) -> object:
    """Something whose text differs whenever Numba would compile `value` differently."""
    if isinstance(value, Enum):
        return _of_value(type(value)), value.name
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, tuple):
        return _of_value(type(value)), [_of_value(each) for each in value]
    if isinstance(value, frozenset):
        return sorted(repr(_of_value(each)) for each in value)
    if is_jitted(value):
        return sorted(value.targetoptions.items()), _of_definition(value.py_func)
    if isinstance(value, dict | list | set):
        return None  # No kernel can use these, so its name is that of some attribute.
    if isinstance(value, FunctionType) and not (value.__name__ in HOOKS or _is_of_library(value)):
        raise TypeError(f"a kernel uses {value.__name__}, which is neither a kernel nor a hook")
    return _of_definition(value)


def _is_of_library(value: Any) -> bool:
    home = getattr(value, "__module__", None) or type(value).__module__
    return home.partition(".")[0] in _LIBRARIES


@cache
def _of_definition(value: Any) -> str:
    """Of a function or class. Kernels do not recurse, so neither can this without end."""
    if _is_of_library(value):
        return str(getattr(value, "__name__", value))
    if isinstance(value, EnumType):
        return _digest([(name, each.value) for name, each in value.__members__.items()])  # type: ignore[var-annotated]
    if isinstance(value, type) and issubclass(value, tuple):
        hooks = [
            (name, _of_value(getattr(value, name, None)))
            for name in sorted(HOOKS)
            if hasattr(value, name)
        ]
        return _digest(value.__module__, value.__name__, getattr(value, "_fields", None), hooks)
    if isinstance(value, FunctionType):
        cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
        return _digest(
            list(_of_code(value.__code__, value)), _of_value((value.__defaults__, cells))
        )
    raise TypeError(f"a kernel uses {value!r}, whose changes its cache could not notice")


def _of_code(code: CodeType, function: FunctionType) -> Iterator[object]:
    yield code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable
    for each in code.co_consts:
        yield list(_of_code(each, function)) if isinstance(each, CodeType) else _of_value(each)
    # Bytecode has one list for the names of globals and of attributes.
    pending, visited = [function.__globals__], set()
    while pending:
        names = pending.pop()
        for value in (names[name] for name in code.co_names if name in names):
            if not isinstance(value, ModuleType):
                yield None if _is_itself(value, function) else _of_value(value)
            elif value.__name__.partition(".")[0] in _LIBRARIES:
                yield value.__name__
            elif value not in visited:
                visited.add(value)
                pending.append(vars(value))


def _is_itself(value: Any, function: FunctionType) -> bool:
    return getattr(value, "py_func", value) is function
