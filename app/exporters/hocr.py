"""The `hocr` format: hOCR 1.2, which is XHTML with a bounding box on each element."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from html import escape

from ctc_core.results import Box

from ..document.results import Block, BlockType, Page, TextLine
from .writer import ResultWriter

MEDIA_TYPE = "text/vnd.hocr+html"

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CLASSES_BY_TYPE: dict[BlockType, str] = {
    "heading": "ocr_title",
    "table": "ocr_table",
    "caption": "ocr_caption",
    "figure": "ocr_float",
    "footnote": "ocr_textfloat",
    "page_header": "ocr_header",
    "page_footer": "ocr_footer",
}
_CAPABILITIES = "ocr_page ocr_carea ocr_par ocr_line ocrx_word ocrp_wconf"
_HEADER = f"""\
<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
<head>
<title></title>
<meta http-equiv="Content-Type" content="text/html; charset=utf-8"/>
<meta name="ocr-system" content="ctcd"/>
<meta name="ocr-capabilities" content="{_CAPABILITIES} {" ".join(_CLASSES_BY_TYPE.values())}"/>
</head>
<body>
"""
_FOOTER = "</body>\n</html>\n"


class HocrWriter(ResultWriter):
    """Writes the pages of all files as one hOCR document."""

    _page_count = 0

    def write_header(self) -> None:
        self.stream.write_text(_HEADER)

    def write_footer(self) -> None:
        self.stream.write_text(_FOOTER)

    def write_pages(self, file_name: str, pages: Iterable[Page]) -> None:
        for page in pages:
            self._page_count += 1
            self.stream.write_text(_format_page(page, self._page_count))


def _format_page(page: Page, page_id: int) -> str:
    """Return the `ocr_page` element. `page_id` makes its ids unique within the document."""
    return "".join(f"{markup}\n" for markup in _iter_page_markup(page, page_id))


def _iter_page_markup(page: Page, page_id: int) -> Iterator[str]:
    title = f"bbox 0 0 {page.width} {page.height}; ppageno {page.number - 1}"
    if page.dpi:
        title += f"; scan_res {page.dpi:.0f} {page.dpi:.0f}"
    yield f'<div class="ocr_page" id="page_{page_id}" title="{title}">'
    pending = {index for index, line in enumerate(page.lines) if line.words}
    cell_properties = {
        word: f"; x_cell {cell.row} {cell.column} {cell.row_span} {cell.column_span}"
        for block in page.blocks
        for cell in block.cells or ()
        for word in cell.words
    }
    for block in page.blocks:
        if indices := [index for index in block.lines if index in pending]:
            pending.difference_update(indices)  # two blocks side by side may share a line
            lines = (_format_line(page.lines[i], page_id, i, cell_properties) for i in indices)
            yield _format_block(block, "\n".join(lines))
    yield "</div>"


def _format_block(block: Block, content: str) -> str:
    """Wrap `content` in `ocr_carea` and `ocr_par` for every type, as many parsers require both."""
    bbox = _format_bbox(block.box)
    title = f"{bbox}; x_type {block.type}" + (f"; x_level {block.level}" if block.level else "")
    paragraph = f'<p class="ocr_par" title="{bbox}">\n{content}\n</p>'
    area = f'<div class="ocr_carea" title="{title}">{paragraph}</div>'
    if class_name := _CLASSES_BY_TYPE.get(block.type):
        return f'<div class="{class_name}" title="{bbox}">{area}</div>'
    return area


def _format_line(
    line: TextLine, page_id: int, line_index: int, cell_properties: Mapping[tuple[int, int], str]
) -> str:
    line_id, (xs, ys) = f"{page_id}_{line_index + 1}", zip(*line.quad, strict=True)
    # `textangle` is counterclockwise, in degrees, and here rounded to a multiple of 90.
    angle = round(math.degrees(math.atan2(ys[0] - ys[1], xs[1] - xs[0])) / 90) % 4 * 90
    words = " ".join(
        f'<span class="ocrx_word" id="word_{line_id}_{index + 1}" '
        f'title="{_format_bbox(word.box)}; x_wconf {100 * word.confidence:.0f}'
        f'{cell_properties.get((line_index, index), "")}">'
        f"{escape(_INVALID_XML_CHARACTERS.sub('', word.text or ''))}</span>"
        for index, word in enumerate(line.words)
    )
    title = _format_bbox((min(xs), min(ys), max(xs), max(ys)))
    title += f"; textangle {angle}" if angle else ""
    return f'<span class="ocr_line" id="line_{line_id}" title="{title}">{words}</span>'


def _format_bbox(box: Box | None) -> str:
    return f"bbox {' '.join(map(str, box or ()))}"
