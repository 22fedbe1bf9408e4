"""The limits that are checked before a request allocates memory or starts a search."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

import ctc_core as ctc
from ctc_core.interrupt import iter_interruptible

from ..errors import LimitExceededError, RequestError, check_limit
from ..settings import Settings
from .options import LIST_OPTIONS, Options

_TEXT_OPTIONS = frozenset((*LIST_OPTIONS, "label", "allow", "space"))
_MAX_MERGED_CHARACTERS = 4096


def check_options(options: Options, settings: Settings) -> None:
    if (options.beam_width or options.n_best) > settings.max_beam_width:
        raise RequestError(
            f"beam_width={options.beam_width or options.n_best:,} exceeds "
            f"max_beam_width={settings.max_beam_width:,}.",
            "invalid_option",
        )
    entry_count = character_count = 0
    for name in options.assigned & _TEXT_OPTIONS:
        value = getattr(options, name)
        if isinstance(value, str) or name == "label":
            character_count += len(value)
        else:
            entry_count += len(value) * (name != "alphabet")
            character_count += sum(map(len, iter_interruptible(value, interval=1 << 16)))
    check_limit(settings.max_guide_entries, entry_count, "listed entries", "max_guide_entries")
    check_limit(
        settings.max_guide_characters, character_count, "characters of text", "max_guide_characters"
    )
    for merges in (options, *(options.find or {}).values()):
        if not isinstance(merges, str) and (merges.ignore or merges.fold or merges.confusable):
            merged_count = len(merges.ignore or "") + len(merges.fold or {})
            merged_count += sum(len(group) or 1 for group in merges.confusable or ())
            check_limit(
                _MAX_MERGED_CHARACTERS, merged_count, "characters in ignore, fold and confusable"
            )


def check_matrix(matrix: NDArray[Any], options: Options, settings: Settings) -> None:
    if matrix.ndim >= 2:
        frame_count = min(matrix.shape[-2], options.length or matrix.shape[-2])
        check_limit(settings.max_frames, frame_count, "frames", "max_frames")
        check_limit(settings.max_classes, matrix.shape[-1], "classes", "max_classes")
    check_limit(settings.max_matrix_cells, matrix.size, "values in the matrix", "max_matrix_cells")


def check_search(frame_count: int, options: Options, settings: Settings) -> None:
    if options.decoder == "prefix_beam":
        cell_count = frame_count * max(
            options.effective_beam_width, ctc.MIN_CHECK_BEAM_WIDTH * (options.check is not None)
        )
        check_limit(
            settings.max_search_cells, cell_count, "frames x beam_width", "max_search_cells"
        )
    check_limit(
        settings.max_reply_cells, frame_count * options.n_best, "frames x n_best", "max_reply_cells"
    )
    if options.candidates:
        cell_count = frame_count * sum(
            min(len(text), frame_count) + 8 for text in options.candidates
        )
        check_limit(
            settings.max_label_cells, cell_count, "frames x candidate tokens", "max_label_cells"
        )


@contextmanager
def translate_limit_errors() -> Iterator[None]:
    """Name the setting behind the library's limit."""
    try:
        yield
    except ctc.LimitError as error:
        raise LimitExceededError(f"{str(error).rstrip('.')} (max_label_cells).") from None
