"""An LRU cache of compiled guides, bounded by their estimated size in bytes."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any

from cachetools import LRUCache

from ctc_core.errors import GuideError, OptionError
from ctc_core.interrupt import iter_interruptible
from ctc_core.text.alphabet import Alphabet

MAX_ENTRY_LENGTH = 1000
_MAX_PARTS_PER_SOURCE = 8
_shared_cache = LRUCache[Hashable, tuple[Any, int]](256 << 20, getsizeof=lambda item: item[1])
_lock = threading.Lock()


class CompilationCacheMixin:
    """A long-lived, possibly very large source that caches its own compiled forms."""

    @cached_property
    def compilation_cache(self) -> LRUCache[Hashable, tuple[Any, int]]:
        return LRUCache(_MAX_PARTS_PER_SOURCE)


class WordList(frozenset[str], CompilationCacheMixin):
    """A reusable set of entries, whose compiled forms are cached regardless of their size."""

    def __init__(self, entries: Iterable[str]) -> None:
        check_entry(max(self, key=len, default=""))


def check_entry(text: str) -> int:
    """Validate the type and length of an entry or hotword, and return its length."""
    if not isinstance(text, str):
        raise OptionError(f"An entry or hotword must be a string, not {type(text).__name__}.")
    if len(text) > MAX_ENTRY_LENGTH:
        raise GuideError(
            f"An entry or hotword has {len(text)} characters; the limit is {MAX_ENTRY_LENGTH}."
        )
    return len(text)


def compile_cached[Part](
    build: Callable[..., Part], alphabet: Alphabet, *sources: Hashable
) -> Part:
    """Return `build(alphabet, *sources)`, from the cache if possible.

    The result is stored in the cache of the first source that has its own, unless another source is
    a plain frozenset, whose size must count toward the shared cache's limit.
    """
    key, cache = (build, alphabet, *sources), _shared_cache
    with _lock:
        owners = [source for source in sources if isinstance(source, CompilationCacheMixin)]
        if owners and not any(type(source) is frozenset for source in sources):
            cache = owners[0].compilation_cache
        if (cached := cache.get(key)) is not None:
            _shared_cache.get(alphabet)  # marks the alphabet as recently used
    if cached is None:
        part = build(alphabet, *sources)
        # The key references the sources, so their size counts too.
        size = getattr(part, "nbytes", 20 * len(alphabet))
        size += sum(map(_estimate_source_bytes, sources))
        cached = part, size + (1 << 14)
        with _lock:
            # The alphabet's size is counted once, in its own item. That item is accessed after each
            # part of the alphabet, so it is evicted last.
            if cache.getsizeof(cached) + alphabet.nbytes <= _shared_cache.maxsize:
                cache[key], _shared_cache[alphabet] = cached, (alphabet, alphabet.nbytes)
    result: Part = cached[0]
    return result


def _estimate_source_bytes(source: object) -> int:
    if type(source) is not frozenset:
        return 100 * len(source) if isinstance(source, str | tuple) else 0
    # Each entry and its encodable form, plus their slots in a set and a dict.
    return sum(2 * sys.getsizeof(text) + 100 for text in iter_interruptible(source))
