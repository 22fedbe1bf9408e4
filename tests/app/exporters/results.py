"""Results built without a model, and an in-memory output stream."""

from app.document.results import Block, Cell, Document, Page, TextLine
from ctc_core.results import Hypothesis, Reading, Span

UPRIGHT_QUAD = ((10, 20), (110, 20), (110, 40), (10, 40))


class MemoryStream:
    def __init__(self):
        self.text = ""

    def write_text(self, text):
        self.text += text

    def write_row(self, cells):
        self.text += "\t".join(cells) + "\n"


def assign_fields(result, **fields):
    """Set optional fields, which the constructors do not accept."""
    vars(result).update(fields)
    return result


def build_line(text, quad=UPRIGHT_QUAD):
    words = [
        assign_fields(Span(word, index, index + 1, 0.75), box=(10 + index, 20, 11 + index, 40))
        for index, word in enumerate((text or "").split())
    ]
    return TextLine(text, 0.5, words, quad, "toy")


def build_page(*lines, number=1, **fields):
    text = "\n".join(line.text for line in lines if line.text)
    blocks = [build_block("paragraph", text, range(len(lines)))] if text else []
    return assign_fields(Page(number, 200, 100, text, list(lines), [], blocks), **fields)


def build_block(block_type, text, line_indices=(), **fields):
    return assign_fields(Block(block_type, text, (5, 20, 110, 70), list(line_indices)), **fields)


def build_table(rows, spans=None, line_indices=()):
    """None in `rows` is a covered position. `spans` maps (row, column) to the two spans."""
    cells = [
        Cell(text, y, x, *(spans or {}).get((y, x), (1, 1)), (0, 0, 1, 1), 1.0, [(y, x)])
        for y, row in enumerate(rows)
        for x, text in enumerate(row)
        if text is not None
    ]
    texts = [[text or "" for text in row] for row in rows]
    return build_block("table", "", line_indices, rows=texts, cells=cells)


def build_document(*pages):
    return Document("\n\n".join(page.text for page in pages), list(pages))


def build_reading(text, token_ids=(1, 2), reading_class=Reading, **fields):
    reading = reading_class(text, list(token_ids), [Hypothesis(text, list(token_ids), -0.5)])
    return assign_fields(reading, **fields)


def export_results(output_format, results_by_file, **writer_options):
    stream = MemoryStream()
    with output_format.writer_class(stream, **writer_options) as writer:
        for file_name, result in results_by_file.items():
            if isinstance(result, Document):
                writer.write_pages(file_name, iter(result.pages))
            else:
                writer.write_reading(file_name, result)
    return stream.text
