"""An image file becomes a PDF file with the same pixels and, where PDF allows it, the same data."""

import io

import cv2
import numpy as np
import pikepdf
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

from app.errors import LimitExceededError
from tests.app.exporters.pdf import viewers
from tests.app.exporters.pdf.viewers import assert_text, build_line, build_page, export_pdf
from tests.samples import encode_heic, encode_image

SIZE = 72, 48
BLOCKS = np.random.default_rng(0).integers(0, 256, (3, 3, 3), np.uint8)
COLOR = Image.fromarray(BLOCKS).resize(SIZE, Image.Resampling.NEAREST)
BILEVEL = COLOR.convert("1")
WHITE_IS_ZERO, LOW_BIT_FIRST, TWO_DIMENSIONAL, FILL_BITS = {262: 0}, {266: 2}, {292: 1}, {292: 5}


def export_image(data, size=SIZE):
    viewers.check_syntax(output := export_pdf(data, build_page(size=size)))
    return output


def open_first_page(data):
    pdf = pikepdf.open(io.BytesIO(data))
    return pdf, pdf.pages[0]


def assert_shows(output, expected, tolerance=0):
    """Compare PDFium's rendering, at the resolution of the image, with `expected`."""
    pdf, page = open_first_page(output)
    page.MediaBox, scale = [0, 0, *expected.size], expected.width / float(page.MediaBox[2])
    page.contents_add(b"%.9f 0 0 %.9f 0 0 cm" % (scale, scale), prepend=True)
    pdf.save(scaled := io.BytesIO())
    [actual] = viewers.render_with_pdfium(scaled.getvalue(), 1)
    assert np.abs(np.asarray(actual, int) - expected.convert("RGB")).mean() <= tolerance


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"keep_rgb": True}], ids=str)
def test_jpeg_file_is_embedded_byte_for_byte(mode, options):
    data = encode_image(COLOR.convert(mode), "JPEG", subsampling=0, **options)
    output = export_image(data)
    assert viewers.list_images(output) == [("/DCTDecode", data)]
    assert_shows(output, Image.open(io.BytesIO(data)), 30 if mode == "CMYK" else 0.5)


@pytest.mark.parametrize(
    "image",
    [BILEVEL, COLOR.convert("L"), COLOR, COLOR.quantize(9), COLOR.convert("P")],
    ids=["1", "L", "RGB", "4-bit palette", "8-bit palette"],
)
def test_png_data_is_embedded_as_it_is(image):
    output = export_image(data := encode_image(image))
    [(stream_filter, stream)] = viewers.list_images(output)
    assert (stream_filter, stream in data) == ("/FlateDecode", True)
    assert_shows(output, image)


@pytest.mark.parametrize(
    ("compression", "tags"),
    [
        *(("group4", tags) for tags in ({}, WHITE_IS_ZERO, LOW_BIT_FIRST)),
        *(("group3", tags) for tags in ({}, TWO_DIMENSIONAL, FILL_BITS)),
    ],
    ids=str,
)
def test_fax_data_is_embedded_as_it_is(compression, tags):
    data = encode_image(BILEVEL, "TIFF", compression=compression, tiffinfo=tags)
    [(stream_filter, stream)] = viewers.list_images(output := export_image(data))
    assert (stream_filter, stream in data) == ("/CCITTFaxDecode", tags != LOW_BIT_FIRST)
    assert_shows(output, BILEVEL)
    assert viewers.extract_image(output).convert("L").tobytes() == BILEVEL.convert("L").tobytes()


@pytest.mark.parametrize("mode", ["L", "RGB", "YCbCr"])
@pytest.mark.parametrize("strip_size", [1 << 20, 1200])
def test_jpeg_strips_of_a_tiff_file_are_embedded_as_they_are(mode, strip_size):
    data = encode_image(COLOR.convert(mode), "TIFF", compression="jpeg", strip_size=strip_size)
    streams = viewers.list_images(output := export_image(data))
    assert all(name == "/DCTDecode" and stream[-40:] in data for name, stream in streams)
    assert_shows(output, Image.open(io.BytesIO(data)), 0.5)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(encode_image(BILEVEL, "TIFF", compression="group4", strip_size=90), id="G4"),
        pytest.param(encode_image(BILEVEL, "TIFF", tiffinfo=WHITE_IS_ZERO), id="bilevel"),
        pytest.param(encode_image(COLOR, "TIFF", compression="tiff_lzw"), id="LZW"),
        *(pytest.param(encode_image(COLOR, name), id=name) for name in ("BMP", "GIF", "WEBP")),
        pytest.param(encode_image(COLOR, "AVIF"), id="AVIF"),
    ],
)
def test_other_formats_keep_their_decoded_pixels(data):
    output, expected = export_image(data), Image.open(io.BytesIO(data)).convert("RGB")
    assert viewers.extract_image(output).convert("RGB").tobytes() == expected.tobytes()
    assert_shows(output, expected)


def test_heic_file_is_converted():
    assert_shows(export_image(encode_heic(COLOR, quality=-1, chroma=444)), COLOR, 1)


@pytest.mark.parametrize(
    ("suffix", "channel_count"), [(".png", 1), (".png", 3), (".png", 4), (".tif", 1), (".tif", 3)]
)
def test_16_bit_samples_are_kept(suffix, channel_count):
    samples = np.random.default_rng(0).integers(0, 1 << 16, (48, 72, channel_count), np.uint16)
    _pdf, page = open_first_page(export_image(cv2.imencode(suffix, samples)[1].tobytes()))
    assert page.Resources.XObject.Im0.read_bytes() == samples[..., 2::-1].astype(">u2").tobytes()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_pixels_show_the_white_page(mode):
    image = COLOR.copy()
    image.putalpha(Image.fromarray(np.asarray(BILEVEL) * np.uint8(255)))
    image = image.convert(mode)
    expected = Image.alpha_composite(Image.new("RGBA", SIZE, "white"), image.convert("RGBA"))
    assert_shows(export_image(encode_image(image)), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("image", "file_format", "options"),
    [
        pytest.param(COLOR, "JPEG", {"subsampling": 0}, id="JPEG"),
        pytest.param(COLOR, "PNG", {}, id="PNG"),
        pytest.param(COLOR, "WEBP", {"lossless": True}, id="WebP"),
        pytest.param(COLOR, "TIFF", {"compression": "tiff_lzw"}, id="LZW"),
        pytest.param(BILEVEL, "TIFF", {"compression": "group4"}, id="G4"),
    ],
)
def test_exif_orientation_is_applied(image, file_format, options, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode_image(image, file_format, exif=exif, **options)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert expected.size == (SIZE[::-1] if orientation > 4 else SIZE)
    assert_shows(export_pdf(data, build_page(size=expected.size)), expected, 0.5)


@pytest.mark.parametrize(
    ("size", "options", "expected_points"),
    [
        ((600, 300), {"dpi": (300, 300)}, (144, 72)),
        ((408, 98), {"dpi": (204, 98)}, (144, 72)),
        ((400, 200), {}, (144, 72)),
        ((400, 200), {"dpi": (1, 1)}, (144, 72)),
        ((28_800, 20), {"dpi": (72, 72)}, (14_400, 10)),
    ],
)
def test_page_size_follows_the_resolution(size, options, expected_points):
    output = export_image(encode_image(Image.new("1", size), "TIFF", **options), size)
    _pdf, page = open_first_page(output)
    assert list(map(float, page.MediaBox)) == pytest.approx([0, 0, *expected_points])


def test_color_profile_is_kept():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    _pdf, page = open_first_page(export_image(encode_image(COLOR, "JPEG", icc_profile=profile)))
    assert page.Resources.XObject.Im0.ColorSpace[1].read_bytes() == profile


def test_all_tiff_pages_are_kept_in_order_and_the_selected_ones_get_text():
    first, *others = (Image.new("L", (300 + 100 * index, 100), 255) for index in range(3))
    data = encode_image(first, "TIFF", save_all=True, append_images=others)
    third_page = build_page(build_line("third"), size=(500, 100), number=3)
    output = export_pdf(data, third_page, build_page(line := build_line("first"), size=(300, 100)))
    assert_text(output, "first third")
    assert [page.width for page in viewers.render_with_pdfium(output, 25 / 18)] == [150, 200, 250]
    box = viewers.find_pdfium_box(output, "first", (300, 100))
    assert box == pytest.approx(line.words[0].box, abs=2)


def test_output_size_is_limited():
    data = encode_image(COLOR, "JPEG")
    with pytest.raises(LimitExceededError, match="max_reply_bytes"):
        export_pdf(data, build_page(size=SIZE), max_reply_bytes=len(data))
