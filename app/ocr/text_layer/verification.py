"""`FontVerifier`: checking each font's character map against the pixels.

Sample words are selected so that they cover the letters and digits that a page uses of a font.
If most samples fail, the whole font is damaged. Otherwise, only the codes that never pass are.
"""

from collections import Counter, defaultdict
from itertools import batched

import numpy as np
from PIL import Image

from ctc_core.interrupt import iter_interruptible

from ...document.geometry import Flags, Indices, Transform
from ...runtime.context import RequestContext
from ..recognition.cascade import Cascade
from ..recognition.model_info import UNKNOWN_GLYPH
from .label_scoring import Verdict, fold_text
from .samples import Samples
from .words import Words

_LINE_SAMPLE_COUNT = 6
_SAMPLE_OVERHEAD_CHARACTERS = 3
_MAX_CANDIDATE_COUNT = 16  # for one code
_MAX_FONT_SAMPLES, _MIN_FONT_SAMPLES, _MAX_PAGE_SAMPLES = 36, 6, 180
_MAX_VERIFIED_CODES = 160  # of one font, which may have thousands
_MIN_FAILURE_COUNT = 3  # of a font's samples, to reject all of it
_MIN_SYMBOL_RUN_LENGTH = 3


class FontVerifier:
    """Serves one file, and remembers the codes that have passed. Any thread may use it."""

    def __init__(self) -> None:
        self._verified_codes = defaultdict[int, set[int]](set)

    def flag_damaged(
        self,
        words: Words,
        image: Image.Image,
        to_image: Transform,
        cascade: Cascade,
        context: RequestContext,
    ) -> Flags:
        """Flag the characters whose codes are not what the gray `image` shows."""
        codes, font_ids = words.characters.codes, words.characters.font_ids
        samples = Samples(words, image, to_image, cascade, context)
        is_damaged, order = np.zeros(len(codes), bool), np.argsort(font_ids, kind="stable")
        fonts = np.split(order, np.flatnonzero(np.diff(font_ids[order])) + 1)
        max_count = max(min(_MAX_FONT_SAMPLES, _MAX_PAGE_SAMPLES // len(fonts)), _MIN_FONT_SAMPLES)
        for members in fonts:
            verified = self._verified_codes[int(font_ids[members[0]])]
            if failed := _verify_font(samples, codes, members, verified, max_count):
                is_damaged[members] = np.isin(codes[members], list(failed))
        context.record_stage_time("loss")
        return is_damaged


def _verify_font(
    samples: Samples, codes: Indices, members: Indices, verified: set[int], max_count: int
) -> set[int]:
    """Add the codes of the characters `members` that pass to `verified`, and return the failed."""
    unique_codes, frequencies = np.unique(codes[members], return_counts=True)
    pending = unique_codes[np.argsort(frequencies, kind="stable")].tolist()
    members = members[samples.indices[members] >= 0]
    verdicts, failed = dict[int, Verdict](), set[int]()
    for _ in range(2):  # a model misreads some words, so a code that fails gets a second sample
        selection = _select_samples(
            samples, codes[members], members, pending, verified, set(verdicts)
        )
        for line in batched(selection[:max_count], _LINE_SAMPLE_COUNT, strict=False):
            is_confirmed = len(line) > 1 and samples.confirm_line(line)
            for index in line:
                verdict = Verdict.CONFIRMED if is_confirmed else samples.judge(index)
                verdicts[index], text = verdict, samples.get_text(index)
                if verdict is not Verdict.CONTRADICTED:
                    verified.update(map(ord, text))
                    continue
                failed.update(map(ord, "".join(filter(fold_text, text)) or text))
                counts = Counter(verdicts.values())
                if counts[verdict] >= max(_MIN_FAILURE_COUNT, counts[Verdict.CONFIRMED]):
                    verified.clear()
                    return set(unique_codes.tolist())
        pending = sorted(failed - verified)
    return set(pending)


def _select_samples(
    samples: Samples,
    codes: Indices,
    members: Indices,
    pending: list[int],
    verified: set[int],
    used: set[int],
) -> list[int]:
    """Cover the `pending` codes greedily. The characters `members` have `codes`."""
    selection, covered = list[int](), set(map(chr, verified.copy()))

    def compute_gain(index: int) -> float:
        text = samples.get_text(index)
        return len(set(text) - covered) / (len(text) + _SAMPLE_OVERHEAD_CHARACTERS)

    for character in map(chr, iter_interruptible(pending)):
        if character in covered or len(covered) >= _MAX_VERIFIED_CODES + len(used):
            continue
        candidates = samples.indices[members[codes == ord(character)][:_MAX_CANDIDATE_COUNT]]
        candidates = sorted(set(candidates.tolist()) - used)
        if not (fold_text(character) or character == UNKNOWN_GLYPH):
            # Models confuse symbols, but a font without a map may have words that are all symbols.
            candidates = [index for index in candidates if _is_symbol_run(samples.get_text(index))]
        if candidates:
            selection.append(max(candidates, key=compute_gain))
            covered.update(samples.get_text(selection[-1]))
    return selection


def _is_symbol_run(text: str) -> bool:
    return len(set(text)) >= _MIN_SYMBOL_RUN_LENGTH and not fold_text(text)
