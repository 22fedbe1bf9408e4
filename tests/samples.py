"""Generators of synthetic test inputs."""

import base64
import io
import random
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_FONTS = Path(find_spec("matplotlib").origin).parent / "mpl-data" / "fonts" / "ttf"
SANS, SERIF, MONO, TIMES = (
    _FONTS / f"{name}.ttf"
    for name in ("DejaVuSans", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral")
)


def render_line(text, size=32, margin=10, font=None):
    font = ImageFont.truetype(font, size) if font else ImageFont.load_default(size)
    image = Image.new("L", (round(font.getlength(text)) + 2 * margin, size + 2 * margin), 255)
    ImageDraw.Draw(image).text((margin, margin - size // 10), text, fill=0, font=font)
    return image


def encode_image(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def encode_heic(image, **options):
    import pillow_heif  # absent on GPU machines, whose tests import this module

    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, **options)
    return file.getvalue()


def encode_npy(matrix):
    file = io.BytesIO()
    np.save(file, matrix)
    return file.getvalue()


def encode_base64(data):
    return base64.b64encode(data).decode()


def generate_speech(frame_count, peak=12.0, word_error_rate=0.05, seed=0):
    """Return [frame_count, 32] logits at 50 frames and 14 tokens per second, and their label.

    A fraction `word_error_rate` of the label's words is replaced with random tokens.
    """
    rng = np.random.default_rng(seed)
    spoken = rng.integers(1, 32, frame_count * 5 // 18)
    path = np.zeros(frame_count, int)
    path[2 * np.sort(rng.choice(frame_count // 2, len(spoken), replace=False))] = spoken
    logits = rng.standard_normal((frame_count, 32), np.float32)
    logits[np.arange(frame_count), path] += peak
    words = np.array_split(spoken, len(spoken) // 5)
    words = [
        rng.integers(1, 32, rng.integers(9)) if rng.random() < word_error_rate else word
        for word in words
    ]
    return logits, np.concatenate(words)


_WORDS = """
    harbour ticket market window season figure return parcel weather signal border garden
    measure winter bridge payment summer engine record number the and from with over
"""


def generate_sentences(count, word_count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(_WORDS.split(), k=word_count)) for _ in range(count)]


def render_page(
    size, *blocks, font=SANS, font_size=22, line_spacing=1.45, background=255, foreground=0
):
    """Render a grayscale page. Each block is (left, top, lines); `line_spacing` is in ems."""
    image, face = Image.new("L", size, background), ImageFont.truetype(font, font_size)
    for left, top, lines in blocks:
        for index, line in enumerate(lines):
            ImageDraw.Draw(image).text(
                (left, top + index * font_size * line_spacing), line, foreground, face
            )
    return image


def add_noise_patch(image, box, seed=0):
    """Cover `box` with dark noise, in place."""
    left, top, right, bottom = box
    noise = np.random.default_rng(seed).random(((bottom - top) // 2, (right - left) // 2)) < 0.3
    patch = Image.fromarray(noise).resize((right - left, bottom - top), Image.Resampling.NEAREST)
    image.paste(patch, box)
    return image


def add_illegible_line(image, left, right, top):
    """Draw a line of illegible glyphs, 20 pixels high, in place."""
    draw, rng = ImageDraw.Draw(image), np.random.default_rng(0)
    for x in range(left, right, 24):
        draw.line((rng.integers(0, 20, (9, 2)) + np.array([x, top])).ravel().tolist(), 0, 2)
    return image


def add_gaussian_noise(image, standard_deviation=5):
    noise = np.random.default_rng(0).normal(0, standard_deviation, image.size[::-1])
    return Image.fromarray((20 + 0.8 * np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def build_pdf(*pages, size=(420, 300), trailer=b""):
    """Build a PDF file with a text layer. Each page is a list of lines."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * index) for index in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%b]/MediaBox[0 0 %d %d]>>" % (len(pages), kids, *size),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for lines in pages:
        text_operators = b"".join(b"(%b)'" % line.encode() for line in lines)
        text = b"BT/F 11 Tf 16 TL 30 %d Td%b ET" % (size[1] - 20, text_operators)
        fonts = b"/Resources<</Font<</F 3 0 R>>>>"
        objects.append(b"<</Type/Page/Parent 2 0 R%b/Contents %d 0 R>>" % (fonts, len(objects) + 2))
        objects.append(b"<</Length %d>>stream\n%b\nendstream" % (len(text), text))
    file, xref_table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        xref_table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    trailer_dictionary = b"trailer<</Root 1 0 R/Size %d%b>>" % (len(objects) + 1, trailer)
    return file + xref_table + trailer_dictionary + b"\nstartxref\n%d\n%%%%EOF\n" % len(file)
