"""The content stream operators that draw words invisibly."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import pikepdf
from pikepdf import Dictionary, Matrix

from .font import ADVANCE_UNITS, UNITS_PER_EM, GlyphlessFonts, get_resource_name
from .objects import format_matrix
from .typesetting import TypesetLine, typeset_lines
from .word_placement import PlacedWord

LAYER_TAG = b"/CtcdText"  # of the marked content, by which a later run finds the layer
INVISIBLE_RENDER_MODE = 3

_INITIAL_TEXT_STATE = b"%d Tr 0 Tc 0 Tw 0 Ts" % INVISIBLE_RENDER_MODE
# PDFium sorts the strings on one baseline from left to right, which reverses upside-down text.
_RAISED_SPACE = b".5 Ts 50 Tz <0020> Tj 0 Ts"


class TextLayer:
    """Formats text for one page, and adds the fonts that it uses to the page's `resources`."""

    def __init__(self, fonts: GlyphlessFonts, resources: pikepdf.Object) -> None:
        self._fonts, self._resources = fonts, resources
        self._font_plane: int | None = None

    def format_lines(self, lines: Iterable[Sequence[PlacedWord]], to_user_space: Matrix) -> bytes:
        """Return operators that leave the graphics state unchanged. Words are in pixels."""
        self._font_plane = None
        if not (text_objects := b"".join(map(self._format_text_object, typeset_lines(lines)))):
            return b""
        state = format_matrix(to_user_space), _INITIAL_TEXT_STATE
        return b"%b BMC q %b cm %b\n%bQ EMC\n" % (LAYER_TAG, *state, text_objects)

    def _format_text_object(self, line: TypesetLine) -> bytes:
        """Draw each word stretched to its width, with a space before the next."""
        x, y = line.axis.real, line.axis.imag
        operators, position = [b"BT %.4f %.4f %.4f %.4f 0 0 Tm" % (x, y, y, -x)], 0j
        is_oblique, is_upside_down = bool(x and y), x < -abs(y)
        for word in line.words:
            origin = complex(round(word.origin.real, 3), round(-word.origin.imag, 3))
            operators.append(b"%.3f %.3f Td" % ((origin - position).real, (origin - position).imag))
            has_space, position = word is not line.words[-1], origin
            is_space_separate = is_oblique or is_upside_down
            suffix = " " * (has_space and not is_space_separate)
            strings = b" ".join(self._iter_show_operators(word.text, word.width, suffix))
            if is_oblique:  # poppler would split the word wherever its baseline has drifted
                text = word.text.encode("utf-16-be").hex().encode()
                strings = b"/Span <</ActualText <feff%b>>> BDC %b EMC" % (text, strings)
            operators.append(strings)
            if has_space and is_space_separate:
                operators += [self._select_font(0), _RAISED_SPACE]
        return b" ".join(operators) + b" ET\n"

    def _iter_show_operators(self, text: str, width_ems: float, suffix: str) -> Iterator[bytes]:
        natural_ems = sum(map(_count_columns, text)) * ADVANCE_UNITS / UNITS_PER_EM
        runs = groupby(text + suffix, lambda c: (ord(c) >> 16, _count_columns(c)))
        for (plane, column_count), characters in runs:
            codes = b"".join(b"%04x" % (ord(character) & 0xFFFF) for character in characters)
            percent = max(100 * column_count * width_ems / natural_ems, 0.1)
            yield self._select_font(plane)
            yield b"%.1f Tz <%b> Tj" % (percent, codes)

    def _select_font(self, plane: int) -> bytes:
        """Return the operator that selects the font of a Unicode `plane`, unless it is current."""
        if plane == self._font_plane:
            return b""
        self._font_plane, name = plane, get_resource_name(plane)
        if not isinstance(self._resources.get("/Font"), Dictionary):
            self._resources.Font = Dictionary()
        self._resources.Font[name] = self._fonts[plane]
        return b"%b 1 Tf" % name.encode()


def _count_columns(character: str) -> int:
    """Return the relative width, which keeps a search hit in place within a line of CJK text."""
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
