"""`find_words`: grouping characters into words by position, in whatever order they are drawn."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...document.geometry import Flags, Floats, Indices, Points, Quads, get_corners
from ...sources.text_layer import Characters

_ASCENT_EMS, _DESCENT_EMS = 0.85, 0.25
_MIN_WORD_GAP_EMS, _MIN_SPACE_EMS = 0.14, 0.02  # the latter where the file has a space
_MAX_PHRASE_GAP_EMS = 0.7
_MAX_BASELINE_SHIFT_EMS, _BASELINE_TOLERANCE_EMS = 0.55, 0.03
_MAX_SIZE_RATIO = 2.2
_MIN_DIRECTION_COSINE = 0.95
_ANGLE_TOLERANCE_RADIANS = 1e-3
_MAX_SCRIPT_SIZE_RATIO, _MIN_SUPERSCRIPT_SHIFT_EMS, _MIN_SUBSCRIPT_SHIFT_EMS = 0.85, 0.2, 0.08
_SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SCRIPT_CODES = (*_SUPERSCRIPTS.values(), *_SUBSCRIPTS.values())
_MIN_TRACKED_PAIR_COUNT, _MAX_TRACKING_EMS = 3, 0.5
NO_FONT_ID = 0  # for a character that is not drawn where its word is
_FIRST_WIDE_CODE, _WIDE_GAP_EMS = 0x2E80, 0.2  # added to the word gap between ideographs


class Words(NamedTuple):
    """Characters in visual order, divided into words. Consecutive words form phrases.

    Positions are in the frame of the character's line, whose x axis has its `angles`.
    """

    characters: Characters
    lefts: Floats
    rights: Floats
    baselines: Floats
    """For each character, that of its line: a superscript's own is higher."""
    bounds: Indices
    """Word i has the characters [bounds[i], bounds[i + 1])."""
    starts_phrase: Flags
    """For each word, whether a wide gap or a line break precedes it."""

    def get_text(self, start: int, stop: int) -> str:
        return decode_codes(self.characters.codes[start:stop])

    def compute_quads(self, bounds: Indices) -> Quads:
        """Return a quad for each range [bounds[i], bounds[i + 1]). They partition the phrases."""
        starts = bounds[:-1]
        sizes = np.maximum.reduceat(self.characters.sizes, starts)
        return self._build_quads(starts, np.maximum.reduceat(self.rights, starts), sizes)

    def compute_character_quads(self) -> Quads:
        """Return a quad for each character, as high as its word's."""
        sizes = np.maximum.reduceat(self.characters.sizes, self.bounds[:-1])
        starts = np.arange(len(self.lefts))
        return self._build_quads(starts, self.rights, sizes.repeat(np.diff(self.bounds)))

    def _build_quads(self, starts: Indices, rights: Floats, sizes: Floats) -> Quads:
        lefts, baselines = self.lefts[starts], self.baselines[starts]
        tops, bottoms = baselines - _ASCENT_EMS * sizes, baselines + _DESCENT_EMS * sizes
        boxes = np.column_stack((lefts, tops, np.maximum(rights, lefts + 1), bottoms))
        points = _to_complex(get_corners(boxes)) * np.exp(1j * self.characters.angles[starts, None])
        return points.view(float).reshape(-1, 4, 2)


def decode_codes(codes: Indices) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le")


def find_words(characters: Characters) -> Words:
    """Sort the characters of each baseline from left to right, and divide them at their gaps."""
    characters = _raise_drop_capitals(_turn_vertical_text(characters))
    # A superscript is drawn next to its line's characters, and shares their baseline from here on.
    leaders = _find_largest(characters.sizes, ~_flag_links(characters))
    angles = (characters.angles[leaders] / _ANGLE_TOLERANCE_RADIANS).round()
    angles = np.where(angles * _ANGLE_TOLERANCE_RADIANS < -3.14, -angles, angles)
    points = _to_complex(characters.origins) * np.exp(-1j * characters.angles[leaders])
    baselines, sizes = points.imag[leaders], characters.sizes[leaders]
    order = np.lexsort((baselines, angles))
    is_new_line = np.diff(baselines[order]) > _BASELINE_TOLERANCE_EMS * sizes[order[1:]]
    lines = np.empty_like(order)
    lines[order] = np.cumsum(np.append(0, is_new_line | (np.diff(angles[order]) != 0)))
    order = np.lexsort((points.real, lines))
    is_linked = _flag_links(characters.select(order)) & (np.diff(lines[order], prepend=-1) == 0)
    # In right-to-left text, the space precedes the left one of two neighbors in the stream.
    has_space = characters.follows_space[np.maximum(order, np.roll(order, 1))]
    characters = characters._replace(angles=characters.angles[leaders]).select(order)
    lefts, baselines = points.real[order], baselines[order]
    rights = lefts + characters.advances
    pair_sizes = np.maximum(characters.sizes, np.roll(characters.sizes, 1))
    gaps = (lefts - np.roll(rights, 1)) / pair_sizes
    is_start = ~is_linked | _flag_word_gaps(characters.codes, gaps, has_space, is_linked)
    _mark_scripts(characters, (baselines - points.imag[order]) / sizes[order], sizes[order])
    bounds = np.append(np.flatnonzero(is_start), len(order))
    return Words(characters, lefts, rights, baselines, bounds, ~is_linked[is_start])


def _to_complex(points: Points) -> NDArray[np.complex128]:
    return np.ascontiguousarray(points).view(np.complex128)[..., 0]


def _get_steps(characters: Characters) -> tuple[Floats, Floats]:
    """Return the offset from each character's predecessor to it, along the text and down."""
    points = _to_complex(characters.origins)
    steps = (points - np.roll(points, 1)) * np.exp(-1j * characters.angles)
    return steps.real, steps.imag


def _flag_links(characters: Characters) -> Flags:
    """Flag the characters that are next to their predecessor in one line, on either side of it."""
    (along, across), (advances, angles, sizes) = _get_steps(characters), characters[2:5]
    larger, smaller = np.maximum(sizes, np.roll(sizes, 1)), np.minimum(sizes, np.roll(sizes, 1))
    gaps = np.maximum(along - np.roll(advances, 1), -along - advances)
    is_linked = (gaps < _MAX_PHRASE_GAP_EMS * larger) & (larger < _MAX_SIZE_RATIO * smaller)
    is_linked &= abs(across) < _MAX_BASELINE_SHIFT_EMS * larger
    is_linked &= np.cos(angles - np.roll(angles, 1)) > _MIN_DIRECTION_COSINE
    is_linked[0] = False
    return np.asarray(is_linked)


def _find_largest(sizes: Floats, is_start: Flags) -> Indices:
    """For each item, return the index of the first largest one in its run."""
    starts, runs = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    is_largest = sizes > 0.95 * np.maximum.reduceat(sizes, starts)[runs]
    candidates = np.where(is_largest, np.arange(len(sizes)), len(sizes))
    return np.asarray(np.minimum.reduceat(candidates, starts)[runs])


def _turn_vertical_text(characters: Characters) -> Characters:
    """Give ideographs that are drawn one below the other a baseline that runs down."""
    is_wide, sizes = characters.codes >= _FIRST_WIDE_CODE, characters.sizes
    if not is_wide.any():
        return characters
    along, across = _get_steps(characters)
    is_below = is_wide & np.roll(is_wide, 1) & (abs(along) < 0.7 * sizes)
    is_below &= (across > 0.35 * sizes) & (across < 1.15 * sizes)
    is_below[0] = False
    is_vertical = is_below | np.roll(is_below, -1)
    # The end of a horizontal line may lie above the start of the next one.
    is_beside = _flag_links(characters) & ~is_below
    is_vertical &= ~is_beside & ~np.roll(is_beside, -1)
    shifts = (characters.advances / 2 - 0.3 * sizes - 0.85j * sizes) * np.exp(
        1j * characters.angles
    )
    shifts *= is_vertical
    return characters._replace(
        origins=characters.origins + np.column_stack((shifts.real, shifts.imag)),
        advances=np.where(is_vertical, sizes, characters.advances),
        angles=characters.angles + is_vertical * np.pi / 2,
    )


def _raise_drop_capitals(characters: Characters) -> Characters:
    """Move each large initial that hangs beside a paragraph's first lines to the first one."""
    sizes = characters.sizes
    is_candidate = sizes[:-1] >= _MAX_SIZE_RATIO * sizes[1:]
    is_candidate[1:] &= abs(np.log(sizes[:-2] / sizes[1:-1])) > 0.1  # the end of a heading is none
    if not is_candidate.any():
        return characters
    along, across = _get_steps(characters)
    characters = characters.select(np.arange(len(sizes)))
    for index in np.flatnonzero(is_candidate).tolist():
        size, gap = sizes[index + 1], along[index + 1] - characters.advances[index]
        is_beside = abs(gap) < 1.5 * size and size / 2 < -across[index + 1] < sizes[index]
        if is_beside and chr(characters.codes[index]).isupper():
            step = np.exp(1j * characters.angles[index]) * size
            characters.origins[index] = characters.origins[index + 1] - (step.real, step.imag)
            characters.sizes[index], characters.advances[index] = size, 0.95 * size
            characters.font_ids[index] = NO_FONT_ID
    return characters


def _flag_word_gaps(codes: Indices, gaps: Floats, has_space: Flags, is_linked: Flags) -> Flags:
    """Flag the `gaps`, in ems, that separate words. Letter spacing does not count."""
    phrases = np.cumsum(~is_linked) - 1
    is_wide = codes >= _FIRST_WIDE_CODE
    thresholds = _MIN_WORD_GAP_EMS + _WIDE_GAP_EMS * (is_wide & np.roll(is_wide, 1))
    is_inner = is_linked & ~has_space
    pair_counts = np.bincount(phrases, is_inner)
    gap_counts = np.bincount(phrases, is_inner & (gaps > thresholds / 2))
    bounds = np.append(np.flatnonzero(~is_linked), len(codes))
    for phrase in np.flatnonzero(gap_counts >= (0.8 * pair_counts).clip(_MIN_TRACKED_PAIR_COUNT)):
        members = slice(*bounds[phrase : phrase + 2])
        letter_count = sum(chr(code).isalpha() for code in codes[members].tolist())
        tracking = np.median(gaps[members][is_inner[members]])
        if letter_count > 0.7 * len(codes[members]) and tracking < _MAX_TRACKING_EMS:
            thresholds[members] += tracking
    return np.asarray(gaps > np.where(has_space, _MIN_SPACE_EMS, thresholds))


def _mark_scripts(characters: Characters, rises: Floats, line_sizes: Floats) -> None:
    """Convert small raised and lowered digits in place, so that 10⁴ does not become 104."""
    is_small = characters.sizes < _MAX_SCRIPT_SIZE_RATIO * line_sizes
    for table, is_shifted in (
        (_SUPERSCRIPTS, rises > _MIN_SUPERSCRIPT_SHIFT_EMS),
        (_SUBSCRIPTS, rises < -_MIN_SUBSCRIPT_SHIFT_EMS),
    ):
        codes = characters.codes[is_small & is_shifted].tolist()
        characters.codes[is_small & is_shifted] = [table.get(code, code) for code in codes]
