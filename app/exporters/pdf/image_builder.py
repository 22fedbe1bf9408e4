"""`ImageBuilder`: makes a PDF page of each page of an image file, with its recognized text."""

from contextlib import suppress

import pikepdf
from pikepdf import Dictionary, Matrix
from PIL import Image

from ...document.results import Page
from ...sources import images
from ...sources.worker import open_image_file
from .font import GlyphlessFonts
from .image_streams import embed_frame
from .job import ExportJob
from .objects import create_stream, format_matrix, save_file
from .text_layer import TextLayer
from .word_placement import place_words

_POINTS_PER_INCH = 72
_DEFAULT_DPI, _MIN_DPI, _MAX_DPI = 200, 50, 10_000  # outside this range, metadata is a placeholder
_MIN_PAGE_POINTS, _MAX_PAGE_POINTS = 3, 14_400  # the limits of Acrobat
_MIN_PDF_VERSION = "1.5"  # for 16-bit samples
# Each maps the stored image's unit square to the upright one, with y pointing up.
_MATRIX_BY_EXIF_ORIENTATION = {
    2: Matrix(-1, 0, 0, 1, 1, 0),
    3: Matrix(-1, 0, 0, -1, 1, 1),
    4: Matrix(1, 0, 0, -1, 0, 1),
    5: Matrix(0, -1, -1, 0, 1, 1),
    6: Matrix(0, -1, 1, 0, 0, 1),
    7: Matrix(0, 1, 1, 0, 0, 0),
    8: Matrix(0, 1, -1, 0, 1, 0),
}


class ImageBuilder:
    def __init__(self, job: ExportJob) -> None:
        self._job, self._pdf = job, pikepdf.new()
        self._image, self._frames = open_image_file(job.data)
        self._fonts, self._pages = GlyphlessFonts(self._pdf), dict[int, pikepdf.Page]()
        self.page_count, self._byte_count = len(self._frames), 0

    def add_page(self, page: Page) -> None:
        pdf_page = self._pages[page.number - 1] = self._create_page(page.number - 1)
        _, _, width, height = map(float, pdf_page.mediabox)
        to_user_space = Matrix(width / page.width, 0, 0, -height / page.height, 0, height)
        layer = TextLayer(self._fonts, pdf_page.resources)
        if operators := layer.format_lines(map(place_words, page.lines), to_user_space):
            pdf_page.contents_add(create_stream(self._pdf, operators))

    def finish(self) -> bytes:
        for index in range(self.page_count):
            self._pdf.pages.append(
                self._pages[index] if index in self._pages else self._create_page(index)
            )
        return save_file(self._pdf, self._job, min_version=_MIN_PDF_VERSION, deterministic_id=True)

    def _create_page(self, index: int) -> pikepdf.Page:
        self._image.seek(self._frames[index])
        images.check_pixel_count(self._image, self._job.max_pixels)
        dpi = _get_dpi(self._image)
        if not _get_upright_transform(images.get_exif_orientation(self._image)).a:
            dpi = dpi[::-1]
        strips, orientation = embed_frame(self._pdf, self._image, self._job.data)
        self._byte_count += sum(len(strip.read_raw_bytes()) for strip in strips)
        self._job.check_output_size(self._byte_count)
        column_count, row_count = int(strips[0].Width), sum(int(strip.Height) for strip in strips)
        to_upright = _get_upright_transform(orientation)
        size = (column_count, row_count) if to_upright.a else (row_count, column_count)
        width, height = _compute_page_size(size[0] / dpi[0], size[1] / dpi[1])
        to_page = to_upright @ Matrix(width, 0, 0, height, 0, 0)
        operators, xobjects, bottom = [], Dictionary(), row_count
        for number, strip in enumerate(strips):
            bottom -= int(strip.Height)
            placement = Matrix(1, 0, 0, int(strip.Height) / row_count, 0, bottom / row_count)
            operators.append(b"q %b cm /Im%d Do Q\n" % (format_matrix(placement @ to_page), number))
            xobjects[f"/Im{number}"] = strip
        page = Dictionary(
            Type=pikepdf.Name.Page,
            MediaBox=[0, 0, width, height],
            Resources=Dictionary(XObject=xobjects),
            Contents=create_stream(self._pdf, b"".join(operators)),
        )
        return pikepdf.Page(self._pdf.make_indirect(page))


def _get_upright_transform(orientation: int) -> Matrix:
    """Return the transform for an EXIF orientation. Its `a` is zero if it exchanges the axes."""
    return _MATRIX_BY_EXIF_ORIENTATION.get(orientation, Matrix())


def _get_dpi(image: Image.Image) -> tuple[float, float]:
    """Return the resolutions along the stored axes. Unitless densities give only their ratio."""
    with suppress(KeyError, TypeError, ValueError):  # absent or corrupt
        horizontal, vertical = map(float, image.info["dpi"])
        if _MIN_DPI <= horizontal <= _MAX_DPI and _MIN_DPI <= vertical <= _MAX_DPI:
            return round(horizontal, 1), round(vertical, 1)  # PNG has whole pixels per meter
    horizontal, vertical = images.get_densities(image) or (1, 1)
    return _DEFAULT_DPI, _DEFAULT_DPI * vertical / horizontal


def _compute_page_size(*inches: float) -> tuple[float, float]:
    """Return the size in points, scaled into the range that viewers accept."""
    scale = min(
        max(_POINTS_PER_INCH, _MIN_PAGE_POINTS / min(inches)), _MAX_PAGE_POINTS / max(inches)
    )
    width, height = (round(side * scale, 4) for side in inches)
    return width, height
