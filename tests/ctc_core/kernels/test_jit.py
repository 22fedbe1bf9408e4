import sys
from types import ModuleType

import numba

from ctc_core import jit


def increment(value):
    return value + 1


def test_stale_cache_index_is_ignored_without_unpickling(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    module = ModuleType("removed_module")
    module.ArgumentType = type("ArgumentType", (), {"__module__": module.__name__})
    with monkeypatch.context() as previous_version:
        previous_version.setitem(sys.modules, module.__name__, module)
        previous_version.setattr(jit, "_SOURCE_HASH", "previous")
        index_file = jit.kernel(increment)._cache._cache_file
        index_file._save_index({module.ArgumentType: "data_file"})

    assert jit.kernel(increment)(1) == 2
    cached = jit.kernel(increment)
    assert cached(1) == 2
    assert sum(cached.stats.cache_hits.values()) == 1
