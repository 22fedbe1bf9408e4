"""The decorators for this package's Numba kernels."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ctc_core import jit
from ctc_core.jit import inline_kernel, unsigned

__all__ = ["inline_kernel", "kernel", "unsigned"]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a `ctc_core` kernel, with its module name and source in the cache key.

    `ctc_core` invalidates its cache for its own sources only. Cached code also stores its module
    name, which starts with `app` in a checkout and with `ctcd` when installed. Only the kernel's
    own file is hashed, so the inline kernels that it calls must be in that file.
    """
    source = function.__module__.encode() + Path(inspect.getfile(function)).read_bytes()
    function.__qualname__ += "_" + hashlib.sha256(source).hexdigest()[:8]
    return jit.kernel(function)
