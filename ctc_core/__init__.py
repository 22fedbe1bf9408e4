"""CTC decoding, loss and alignment on compiled kernels. All logarithms are natural.

The names in `_public` are imported lazily, so that `ctc_core.options` and `ctc_core.errors` can be
imported without NumPy or Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctc_core._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        public = import_module("ctc_core._public")
        globals().update({name: getattr(public, name) for name in ("__all__", *public.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'ctc_core' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
