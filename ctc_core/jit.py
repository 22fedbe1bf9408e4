"""Decorators that compile kernels with Numba, and the on-disk cache of the compiled code."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.core import caching, registry
from numba.extending import register_jitable

# An unsigned index avoids Numba's negative-index check. Arithmetic that mixes an unsigned and a
# signed integer produces a float.
unsigned = cast(Callable[[int], int], np.uint64)
signed = cast(Callable[[int], int], np.int64)

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()
_JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _PackageStampMixin:
    """Invalidates the cache when any source file of the package changes.

    Numba checks only a kernel's own file, but kernels inline functions from other files.
    """

    def get_source_stamp(self) -> str:
        return _SOURCE_HASH


class _ReadOnlyCacheLocator(caching.InTreeCacheLocator):
    """Accepts a read-only cache directory, as in a container image. Numba's locators reject one."""

    def ensure_cache_path(self) -> None:
        pass


class _KernelCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = tuple(
        type(base.__name__, (_PackageStampMixin, base), {})
        for base in (
            caching.UserProvidedCacheLocator,
            caching.InTreeCacheLocator,
            caching.UserWideCacheLocator,
            _ReadOnlyCacheLocator,
        )
    )


class _KernelCache(caching.FunctionCache):
    _impl_class = _KernelCacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba checks the version before it unpickles an index, and the source stamp after. A stale
        # index may name an argument type from a module that no longer exists.
        self._cache_file._version += _SOURCE_HASH

    def save_overload(self, sig: object, data: object) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _InlineDispatcher(registry.CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Type integers as int64, so that Numba does not recompile for each width and literal."""
        argument_types = [
            types.int64 if isinstance(arg, types.Integer) else getattr(arg, "literal_type", arg)
            for arg in args
        ]
        return super().get_call_template(tuple(argument_types), kws)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that is called from Python. It releases the GIL and checks no bounds."""
    dispatcher = numba.njit(**_JIT_OPTIONS)(function)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that is inlined into kernels and cannot be called from Python.

    Reference counting is disabled, so the function cannot allocate.
    """
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "nopython": True}
    return cast(
        Function, _InlineDispatcher(function, locals={}, targetoptions=_JIT_OPTIONS | options)
    )


def jitable[Function: Callable[..., Any]](function: Function) -> Function:
    """Keep `function` as plain Python, and also compile it where a kernel calls it."""
    return cast(Function, register_jitable(function))
