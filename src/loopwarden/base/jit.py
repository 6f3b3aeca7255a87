"""How functions are compiled. A compiled function is called a kernel.

Numba turns a kernel into machine code on its first call, which is then kept on disk: see
`kernel_cache`. The three private parts of Numba that we use are in these two modules.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload

from loopwarden.base.kernel_cache import HOOKS, keep_compiled

Function = TypeVar("Function", bound=Callable[..., Any])

_COMMON = {"error_model": "numpy"}
_WITHOUT_ALLOCATION = _COMMON | {"_nrt": False, "forceinline": True}
_STREAM = _WITHOUT_ALLOCATION | {"boundscheck": True}


def kernel(function: Function) -> Function:
    """Compile `function` with Numba, keeping its annotations visible to the type checker."""
    return _compile(function, _COMMON)


def stream_kernel(function: Function) -> Function:
    """Compile a function that runs per packet or per sample, on data from the wire.

    Every index is checked. It cannot allocate, so that passing arrays costs no reference counting,
    which would otherwise take most of the time.
    """
    return _compile(function, _STREAM)


def bulk_kernel(function: Function) -> Function:
    """Compile a `stream_kernel` that is one loop over the length of its arrays.

    That length is its bounds check. One for each index would keep the loop from being vectorised.
    """
    return _compile(function, _WITHOUT_ALLOCATION | {"boundscheck": False})


def hook(declaration: Function) -> Function:
    """Let stream kernels call a method of a named tuple, as `declaration(the_tuple, ...)`.

    The method of that name is chosen when the caller is compiled, so the call costs nothing. Where
    the tuple's class has none, `declaration` itself runs.
    """
    HOOKS.add(declaration.__name__)

    @overload(declaration, jit_options=_STREAM, strict=False)  # type: ignore[untyped-decorator]
    def choose(owner: Any, *others: Any) -> Any:
        method = getattr(owner.instance_class, declaration.__name__, declaration)
        return getattr(method, "py_func", method)

    return declaration


def _compile(function: Function, options: dict[str, Any]) -> Function:
    compiled = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:
        keep_compiled(compiled)
    return cast(Function, compiled)
