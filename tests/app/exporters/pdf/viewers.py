"""poppler, PDFium and qpdf as independent readers of the output, and results built by hand."""

import cmath
import io
import math
import subprocess
import tempfile
from xml.etree import ElementTree

import numpy as np
import pikepdf
import pypdfium2 as pdfium
from PIL import Image

from app.document.results import Page, TextLine
from app.exporters.pdf.job import ExportJob
from app.exporters.pdf.worker import create_builder
from ctc_core.results import Span
from tests.app.exporters.results import assign_fields
from tests.deploy.programs import require_program


def run_program(name, data, *flags, output=("-",)):
    with tempfile.NamedTemporaryFile(suffix=".pdf") as file:
        file.write(data)
        file.flush()
        command = [require_program(name), *flags, file.name, *output]
        return subprocess.run(command, capture_output=True, check=True).stdout


def check_syntax(data, *flags):
    """Fail on an error or a warning of `qpdf --check`."""
    run_program("qpdf", data, "--check", *flags, output=())


def extract_with_poppler(data, *flags):
    text = run_program("pdftotext", data, *flags).decode()
    return " ".join(text.translate(dict.fromkeys(range(0x202A, 0x202D))).split())


def extract_with_pdfium(data, password=None):
    texts = (page.get_textpage().get_text_range() for page in pdfium.PdfDocument(data, password))
    return " ".join(" ".join(texts).split())


def assert_text(data, expected):
    check_syntax(data)
    assert (extract_with_poppler(data), extract_with_pdfium(data)) == (expected, expected)


def get_poppler_boxes(data, size):
    """Return each word's box on the first page, in pixels of a rendering of `size`."""
    root = ElementTree.fromstring(run_program("pdftotext", data, "-bbox", "-cropbox"))
    scale = np.divide(size, pdfium.PdfDocument(data)[0].get_size())
    return {
        word.text: [float(word.get(k)) for k in ("xMin", "yMin", "xMax", "yMax")]
        * np.tile(scale, 2)
        for word in root.iterfind(".//{*}word")
    }


def find_pdfium_box(data, text, size):
    """Search the first page for `text`, and return the box that a viewer highlights."""
    page = pdfium.PdfDocument(data)[0]
    text_page, converter = page.get_textpage(), pdfium.PdfPosConv(page, (0, 0, *size, 0))
    start, count = text_page.search(text).get_next()
    boxes = [text_page.get_charbox(index) for index in range(start, start + count)]
    points = np.array([converter.to_bitmap(*p) for box in boxes for p in (box[:2], box[2:])])
    return np.concatenate((points.min(axis=0), points.max(axis=0)))


def render_with_pdfium(data, scale=2):
    document = pdfium.PdfDocument(data)
    document.init_forms()
    return [page.render(scale).to_pil().convert("RGB") for page in document]


def render_with_poppler(data, dpi=144):
    return run_program("pdftoppm", data, "-r", str(dpi), output=())


def assert_same_pixels(original, output):
    assert render_with_pdfium(original) == render_with_pdfium(output)
    assert render_with_poppler(original) == render_with_poppler(output)


def extract_image(data):
    """Return the first image of a file, as poppler decodes it."""
    with tempfile.TemporaryDirectory() as directory:
        run_program("pdfimages", data, "-png", output=(f"{directory}/image",))
        return Image.open(f"{directory}/image-000.png").copy()


def list_images(data):
    """Return the filter and the undecoded data of each image."""
    with pikepdf.open(io.BytesIO(data)) as pdf:
        return [
            (str(stream.Filter), stream.read_raw_bytes())
            for stream in pdf.objects
            if isinstance(stream, pikepdf.Stream) and stream.get("/Subtype") == "/Image"
        ]


def build_line(text, origin=(40, 40), degrees=0, *, height=24, advance=12, **fields):
    """Lay out `text` from its top left `origin`, rotated clockwise, at a fixed pitch."""
    direction = cmath.rect(1, math.radians(degrees))

    def get_corners(start, end):
        offsets = start * advance, end * advance, end * advance + height * 1j
        offsets += (start * advance + height * 1j,)
        points = [complex(*origin) + direction * offset for offset in offsets]
        return np.round([(point.real, point.imag) for point in points]).astype(int)

    words, start = [], 0
    for word in text.split(" "):
        corners = get_corners(start, start + len(word))
        box = (*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())
        words.append(assign_fields(Span(word, 0, 1, 1.0), box=box))
        start += len(word) + 1
    quad = tuple(map(tuple, get_corners(0, len(text)).tolist()))
    return assign_fields(TextLine(text, 0.99, words, quad, "toy"), **fields)


def build_page(*lines, size=(720, 576), number=1, unread=()):
    text = "\n".join(line.text for line in lines)
    return Page(number, *size, text, list(lines), list(unread))


def export_pdf(data, *pages, **job_fields):
    """Run the child process's builder in this process."""
    builder = create_builder(ExportJob(data, 50_000_000, None, None, None)._replace(**job_fields))
    for page in pages:
        builder.add_page(page)
    return builder.finish()
