"""Rasterize the fonts of fonts.toml once, so that typesetting only copies glyph bitmaps."""

import gzip
import io
import re
import string
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from fontTools.ttLib import TTFont
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ctc_core.text.lookalikes import convert_to_plain_forms
from training.alphabet import (
    ASCII,
    CURLY_QUOTES,
    CYRILLIC_LETTERS,
    DASHES,
    GREEK_LETTERS,
    RENDERABLE_CHARACTERS,
    WESTERN_LETTERS,
    WESTERN_SYMBOLS,
)
from training.faces import Face, Glyph, GrayImage, load_font_groups

FONT_SUFFIXES = (".ttf", ".otf", ".ttc", ".pcf.gz")
ITALIC_FILE_PATTERN = re.compile(r"italic|oblique|ita?\.", re.IGNORECASE)
HAIRLINE_FILE_PATTERN = re.compile(r"thin|hairline|(extra|ultra)light", re.IGNORECASE)
AMBIGUOUS_CHARACTERS = "\u30ce\u2205\u220f"  # Indistinguishable from a slash, from Ø and from Π.
COMMON_CHARACTERS = (
    ASCII + WESTERN_LETTERS + WESTERN_SYMBOLS + DASHES + CURLY_QUOTES + GREEK_LETTERS
) + CYRILLIC_LETTERS
CHARACTER_SETS = {"all": RENDERABLE_CHARACTERS, "common": COMMON_CHARACTERS, "ascii": ASCII}
MIN_DASH_WIDTH = 1.25  # In widths of the hyphen.
TEMPLATE_SIZE = 14


def rasterize_faces(package_directory: Path) -> Iterator[Face]:
    """Yield every face of every font group, from the packages unpacked in `package_directory`."""
    for name, group in load_font_groups().items():
        for package, patterns in group["packages"].items():
            for pattern in patterns:
                files = _find_font_files(package_directory / package, pattern)
                faces = [face for file in files for face in _rasterize_sizes(file, name, group)]
                total_weight = sum(face.sampling_weight for face in faces)
                for face in faces:
                    face.sampling_weight /= total_weight ** group.get("family_exponent", 1)
                    yield face


def _rasterize_sizes(file: Path, group_name: str, group: dict[str, Any]) -> Iterator[Face]:
    is_bilevel, weight = group.get("bilevel", False), _get_style_weight(file)
    characters = list_range_characters(group.get("ranges", []))
    for size in group.get("sizes") or [_find_bitmap_size(file)]:
        glyphs = rasterize_font(
            file, size, is_bilevel, characters or _list_text_characters(file, group)
        )
        if characters or (glyphs := _filter_legible(glyphs, group.get("min_legibility", 0))):
            yield Face(file.name, group_name, size, is_bilevel, weight, glyphs)


def _find_font_files(package_path: Path, pattern: str) -> list[Path]:
    files = {
        file.name: file
        for file in sorted(package_path.rglob(pattern))
        if file.name.endswith(FONT_SUFFIXES)
        and not file.is_symlink()
        and not HAIRLINE_FILE_PATTERN.search(file.name)
    }
    if not files:
        raise FileNotFoundError(f"No font file in {package_path} matches the pattern {pattern!r}.")
    return list(files.values())


def _get_style_weight(file: Path) -> float:
    return (0.25 if ITALIC_FILE_PATTERN.search(file.name) else 1) * (
        0.5 if "bold" in file.name.lower() else 1
    )


def _load_font(file: Path, size: int) -> ImageFont.FreeTypeFont:
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    return ImageFont.truetype(io.BytesIO(data), size, layout_engine=ImageFont.Layout.BASIC)


def _find_bitmap_size(file: Path) -> int:
    """Return the native size of a bitmap font, the only size at which FreeType loads it."""
    for size in range(6, 40):
        try:
            _load_font(file, size)
        except OSError:
            continue
        return size
    raise ValueError(f"The bitmap font {file} has no size from 6 to 39 pixels.")


def _list_text_characters(file: Path, group: dict[str, Any]) -> list[str]:
    """Return the characters of the group's set that the font may be used for."""
    # East Asian fonts render the backslash as a currency symbol, and have full-width punctuation.
    # The "Clean" bitmap fonts render placeholders for non-ASCII characters.
    if file.name.startswith(("ume-", "ipa", "VL-", "BIZ", "Nanum", "DotGothic", "Reggae", "Rock")):
        return [character for character in ASCII if character != "\\"]
    if file.name.startswith("cl"):
        return list(ASCII)
    # The rare letters of bold italics would add much to the file's size, and little variety.
    default = "all" if _get_style_weight(file) > 0.2 else "common"
    return list(CHARACTER_SETS[group.get("characters", default)])


def list_range_characters(ranges: list[list[int]]) -> list[str]:
    """Return the letters, numbers and symbols in the inclusive code point `ranges`.

    Ideographs are limited to level 1 of GB 2312 and of JIS X 0208, the commonly used ones.
    """
    characters = (chr(code) for first, last in ranges for code in range(first, last + 1))
    return [
        character
        for character in characters
        if unicodedata.category(character)[0] in "LSN"
        and character not in AMBIGUOUS_CHARACTERS
        and (
            not "\u4e00" <= character <= "\u9fff"
            or b"\xb0" <= character.encode("gb2312", "ignore") < b"\xd8"
            or b"\xb0" <= character.encode("euc_jp", "ignore") < b"\xd0"
        )
    ]


def rasterize_font(
    file: Path, size: int, is_bilevel: bool, characters: list[str]
) -> dict[str, Glyph]:
    """Return the glyph of the space, and of each of the `characters` that the font has."""
    font, mode = _load_font(file, size), "1" if is_bilevel else "L"
    if file.suffix == ".gz":
        # A bitmap font has no cmap table, and renders the same glyph for every missing character.
        missing_glyph = _rasterize_glyph(font, "\U0010fffd", mode)
    else:
        missing_glyph, character_map = None, TTFont(file, lazy=True, fontNumber=0).getBestCmap()
        characters = [c for c in characters if ord(c) in (character_map or ())]
    glyphs = {" ": Glyph(np.zeros((0, 0), np.uint8), 0, 0, font.getlength(" ", mode))}
    for character in characters:
        glyph = _rasterize_glyph(font, character, mode)
        if glyph and (character.isascii() or not _is_equal(glyph, missing_glyph)):
            glyphs[character] = glyph
    return {c: glyph for c, glyph in glyphs.items() if not _resembles_plain_form(c, glyphs)}


def _rasterize_glyph(font: ImageFont.FreeTypeFont, character: str, mode: str) -> Glyph | None:
    size = int(font.size)
    canvas = Image.new(mode, (4 * size, 3 * size))
    ImageDraw.Draw(canvas).text((size, 2 * size), character, "white", font, anchor="ls")
    if not (box := canvas.getbbox()):
        return None
    # Six gray levels are equivalent after scaling and augmentation, and compress far better.
    bitmap = np.asarray(canvas.crop(box).convert("L")) // 43 * 51
    if not bitmap.any():
        return None
    return Glyph(bitmap, box[0] - size, box[1] - 2 * size, font.getlength(character, mode))


def _is_equal(glyph: Glyph, other: Glyph | None) -> bool:
    return other is not None and np.array_equal(glyph.bitmap, other.bitmap)


def _resembles_plain_form(character: str, glyphs: dict[str, Glyph]) -> bool:
    """Detect a dash or a curly quote whose label would contradict that of the ASCII character."""
    if character not in DASHES + CURLY_QUOTES:
        return False
    glyph, plain = glyphs[character], glyphs.get(convert_to_plain_forms(character))
    if plain and character in DASHES:
        is_monospaced = glyph.advance == plain.advance
        return is_monospaced or glyph.bitmap.shape[1] < MIN_DASH_WIDTH * plain.bitmap.shape[1]
    return _is_equal(glyph, plain)


def _filter_legible(glyphs: dict[str, Glyph], min_legibility: float) -> dict[str, Glyph]:
    """Remove lowercase that does not look like lowercase. Return nothing for an illegible font."""
    if not all(map(glyphs.__contains__, string.ascii_uppercase + string.digits)):
        return {}
    if _compute_legibility(glyphs, string.ascii_uppercase) < min_legibility:
        return {}
    if (
        all(map(glyphs.__contains__, string.ascii_lowercase))
        and not _is_uppercase_only(glyphs)
        and _compute_legibility(glyphs, string.ascii_lowercase) >= min_legibility
    ):
        return glyphs
    return {character: glyph for character, glyph in glyphs.items() if not character.islower()}


def _is_uppercase_only(glyphs: dict[str, Glyph]) -> bool:
    """Detect a display font that renders lowercase as capitals: `h` is no taller than `n`."""
    tall_height, short_height = (
        sum(len(glyphs[c].bitmap) for c in letters) for letters in ("hdp", "nau")
    )
    return tall_height < 1.1 * short_height


def _compute_legibility(glyphs: dict[str, Glyph], letters: str) -> float:
    """Return the fraction of `letters` that correlate best with their own in Pillow's font."""
    templates = np.array([_build_template(glyphs[letter].bitmap) for letter in letters])
    nearest = (templates @ _build_reference_templates(letters).T).argmax(axis=1)
    return float(np.mean(nearest == np.arange(len(letters))))


@cache
def _build_reference_templates(letters: str) -> NDArray[np.float32]:
    font = ImageFont.load_default(44)
    return np.array([_build_template(_rasterize_glyph(font, c, "L").bitmap) for c in letters])


def _build_template(bitmap: GrayImage) -> NDArray[np.float32]:
    """Return a blurred thumbnail as a vector of zero mean and unit length."""
    size = TEMPLATE_SIZE, TEMPLATE_SIZE
    thumbnail = cv2.resize(np.float32(bitmap), size, interpolation=cv2.INTER_AREA)
    vector = cv2.GaussianBlur(thumbnail, (0, 0), 1).ravel()
    vector -= vector.mean()
    return vector / (np.linalg.norm(vector) + 1e-6)
