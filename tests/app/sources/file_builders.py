"""Builders of the PDF and TIFF files that Pillow cannot write, and a loader of their pages."""

import struct
import zlib

from app.runtime.context import RequestContext
from app.sources.page_source import open_pages

HELVETICA = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"


def load_pages(data, max_pixels=50_000_000, **options):
    context, pages = RequestContext(), []
    with open_pages(data, max_pixels, context, **options) as source:
        for index in range(source.page_count):
            with source.open_page(index, context) as image:
                pages.append(image)
    return pages


def format_stream(data, entries=b""):
    return b"<<%b/Length %d>>stream\n%b\nendstream" % (entries, len(data), data)


def format_text(font_size, text=b"Total due 1,384.50", position=(20, 200)):
    return b"BT/F %g Tf %g %g Td(%b)Tj ET " % (font_size, *position, text)


def format_image(width, height):
    """Format a white bilevel image XObject."""
    pixels = zlib.compress(b"\xff" * (-(-width // 8) * height))
    entries = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceGray/BitsPerComponent 1"
    return format_stream(pixels, entries % (width, height) + b"/Filter/FlateDecode")


def build_pdf_page(content, size=(360, 288), *, entries=b"", xobjects=(), font=HELVETICA):
    """Build a one-page PDF file. `content` refers to `font` as /F, and `xobjects` as /X0, /X1."""
    names = b"".join(b"/X%d %d 0 R" % (index, index + 6) for index in range(len(xobjects)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count 1/Kids[3 0 R]/MediaBox[0 0 %g %g]>>" % size,
        b"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F 5 0 R>>/XObject<<%b>>>>%b>>"
        % (names, entries),
        format_stream(content),
        font,
        *xobjects,
    ]
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % entry for entry in enumerate(objects, 1))
    return b"%PDF-1.6\n" + body + b"trailer<</Root 1 0 R>>\n"


def build_tiff(*frames, byte_order="<"):
    """Build a gray TIFF file. A frame is (samples of shape [H, W, C], {tag: SHORT value})."""
    file = {"<": b"II", ">": b"MM"}[byte_order] + struct.pack(f"{byte_order}H", 42)
    for samples, extra_tags in frames:
        height, width, sample_count = samples.shape
        data = samples.astype(samples.dtype.newbyteorder(byte_order)).tobytes()
        data = zlib.compress(data) if extra_tags.get(259) == 8 else data
        tags = {256: width, 257: height, 258: 8 * samples.itemsize, 262: 1, 277: sample_count}
        tags |= {273: len(file) + 4, 278: height, 279: len(data), **extra_tags}
        file += struct.pack(f"{byte_order}I", len(file) + 4 + len(data)) + data
        file += struct.pack(f"{byte_order}H", len(tags))
        for tag, value in sorted(tags.items()):
            layout, value_type = ("HHII", 4) if tag in (254, 273, 279) else ("HHIH2x", 3)
            file += struct.pack(byte_order + layout, tag, value_type, 1, value)
    return file + bytes(4)


def build_slow_pdf():
    """Build a one-page PDF file that takes minutes to render."""
    return build_pdf_page(b"0 0 m 900 9 l 890 900 l 9 890 l f " * 50_000, (900, 900))
