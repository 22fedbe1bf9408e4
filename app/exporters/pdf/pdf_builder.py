"""`PdfBuilder`: adds recognized text to the pages of a PDF file."""

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress

import numpy as np
import pikepdf
from pikepdf import Matrix, Name

from ...document.results import Page
from ...errors import MalformedInputError, RequestError
from ...sources.file_formats import find_pdf_header
from ...sources.pdf import open_document
from . import existing_text
from .content_stream import Edit, InsertionPoint, PageContent
from .existing_text import TextRun
from .font import GlyphlessFonts
from .job import ExportJob
from .objects import create_stream, save_file
from .reconciliation import Reconciliation, reconcile_text
from .text_layer import TextLayer
from .word_placement import place_words

_REPLACED_FILTERS = Name.LZWDecode, Name.ASCII85Decode, Name.ASCIIHexDecode


class PdfBuilder:
    """qpdf edits the file. PDFium, which rendered the pages, gives their geometry and text."""

    def __init__(self, job: ExportJob) -> None:
        data = job.data[find_pdf_header(job.data) :]
        self._job, self._pdf = job, _open_pdf(data, job.password or "")
        self._original = open_document(data, job.password)
        self._pages, self._fonts = list(self._pdf.pages), GlyphlessFonts(self._pdf)
        self.page_count, self._is_modified = len(self._pages), False
        self._is_signed = any(map(_is_signature, self._pdf.objects))
        if len(self._original) != self.page_count:
            raise _build_damage_error()

    def add_page(self, page: Page) -> None:
        if self._is_signed and not any(line.source == "ocr" for line in page.lines):
            return
        size = page.width, page.height
        with closing(self._original[page.number - 1]) as original:
            to_user_space = existing_text.compute_pixel_transform(original, size)
            runs = existing_text.read_runs(original, to_user_space.inverse())
            inspected = list(filter(self._is_in_region, runs))
            hidden = {run for run in inspected if run.is_invisible}
            if "/OCProperties" not in self._pdf.Root:  # or a viewer may show other content
                painted = (run for run in inspected if not run.is_invisible)
                hidden |= existing_text.find_unpainted_runs(original, painted, size)
        changes = reconcile_text(page, list(map(place_words, page.lines)), runs, hidden)
        if not any(changes):
            return
        if self._is_signed:
            raise RequestError(
                "The PDF file has a digital signature, which a change of its text would "
                "invalidate. Send a copy without the signature.",
                "signed_pdf",
            )
        self._apply_changes(self._pages[page.number - 1], runs, changes, to_user_space)
        self._is_modified = True

    def finish(self) -> bytes:
        if not self._is_modified:
            self._job.check_output_size(len(self._job.data))
            return self._job.data
        self._pdf.trailer.Size = 0  # qpdf updates this key, but a repaired file may lack it
        return save_file(
            self._pdf,
            self._job,
            encryption=self._pdf.is_encrypted,  # keeps the permissions and both passwords
            compress_streams=not any(map(_would_be_recompressed, self._pdf.objects)),
        )

    def _is_in_region(self, run: TextRun) -> bool:
        if self._job.region is None:
            return True
        corners = np.reshape(np.array(self._job.region, float), (-1, 2))
        return run.lies_within((*corners.min(axis=0), *corners.max(axis=0)))

    def _apply_changes(
        self,
        page: pikepdf.Page,
        runs: Sequence[TextRun],
        changes: Reconciliation,
        to_user_space: Matrix,
    ) -> None:
        if not isinstance(page.obj.get("/Resources"), pikepdf.Dictionary):
            page.obj.Resources = pikepdf.Dictionary()
        layer = TextLayer(self._fonts, page.resources)
        if not runs:  # before the content, whose graphics state may be unbalanced at its end
            operators = layer.format_lines(changes.added_lines[None], to_user_space)
            page.contents_add(create_stream(self._pdf, operators), prepend=True)
            return
        content = PageContent(self._pdf, page)
        if len(content.operations) == len(runs):
            operations = dict(zip(runs, content.operations, strict=True))
            edits = {operations[run]: Edit.MUTE for run in changes.muted_runs}
            removed = [operations[run] for run in changes.removed_runs]
        else:  # the two parsers disagree on a malformed stream, so only render modes are certain
            operations, edits = {}, {}
            removed = [o for o in content.operations if o.is_invisible and changes.removed_runs]
        edits |= dict.fromkeys(removed, Edit.REMOVE)
        insertions = defaultdict[int, bytes](bytes)
        for run, lines in changes.added_lines.items():
            point = operations[run].following_point if run in operations else InsertionPoint()
            transform = to_user_space @ point.transform.inverse()
            insertions[point.offset] += layer.format_lines(lines, transform)
        content.apply_edits(edits, insertions)


def _open_pdf(data: bytes, password: str) -> pikepdf.Pdf:
    """Try what PDFium tries: no password, then UTF-8 for PDF 2.0, and Latin-1 for older files."""
    for text, encoding in (("", "ascii"), (password, "utf-8"), (password, "latin-1")):
        with suppress(pikepdf.PdfError, pikepdf.PasswordError, UnicodeError):
            return pikepdf.open(io.BytesIO(data), password=text.encode(encoding))
    raise _build_damage_error()


def _is_signature(entry: object) -> bool:
    """Detect a form field that has been signed."""
    value = entry.get("/V") if isinstance(entry, pikepdf.Dictionary) else None
    return isinstance(value, pikepdf.Dictionary) and "/ByteRange" in value


def _would_be_recompressed(entry: object) -> bool:
    """Detect an image with a filter that qpdf replaces when it compresses streams."""
    if not isinstance(entry, pikepdf.Stream) or entry.get("/Subtype") != Name.Image:
        return False
    return "/Filter" in entry and any(
        name in entry.Filter.wrap_in_array() for name in _REPLACED_FILTERS
    )


def _build_damage_error() -> RequestError:
    return MalformedInputError(
        "The PDF file is too damaged to add text to it. Repair it, or request another format.",
        "invalid_image",
    )
