"""Assets for `LineGenerator` from installed fonts and Python's own prose, without a download."""

import re
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

import cv2
import numpy as np

from training.alphabet import ACCENTED_LETTERS, RENDERABLE_CHARACTERS
from training.corpus import LATIN_DICTIONARIES, NON_LATIN_DICTIONARIES, Corpus
from training.fonts import Face, GrayImage, list_range_characters, load_font_groups, rasterize_font

# Of Debian's fonts-dejavu, fonts-liberation, fonts-noto-cjk and fonts-ocr-b, by font group.
_PROPORTIONAL = (
    *("LiberationSerif-Regular.ttf", "LiberationSans-Regular.ttf", "DejaVuSans.ttf"),
    *("LiberationSerif-Italic.ttf", "DejaVuSerif.ttf", "LiberationSansNarrow-Regular.ttf"),
)
_MONOSPACE = ("LiberationMono-Regular.ttf", "DejaVuSansMono.ttf", "OCRB.otf")
_BOLD = ("LiberationSans-Bold.ttf", "LiberationSansNarrow-Bold.ttf", "DejaVuSerif-Bold.ttf")
_FONT_FILES = {
    **dict.fromkeys(("book", "varied", "screen"), _PROPORTIONAL),
    **dict.fromkeys(("monospace", "thermal", "bitmap", "terminal"), _MONOSPACE),
    **dict.fromkeys(("symbols", "scripts"), ("DejaVuSans.ttf",)),
    "ideographs": ("NotoSansCJK-Regular.ttc",),
}
_MAX_RANGE_CHARACTERS = 600
CYRILLIC_LETTERS = "".join(map(chr, range(0x430, 0x450)))
HEBREW_LETTERS = "".join(map(chr, range(0x5D0, 0x5EB)))
GREEK_LETTERS = "".join(map(chr, range(0x3B1, 0x3C2)))


def find_font(font_directory: Path, name: str) -> Path:
    if not (paths := sorted(font_directory.rglob(name))):
        raise FileNotFoundError(f"The font {name} is not in {font_directory}.")
    return paths[0]


def rasterize_system_faces(font_directory: Path, random: Random) -> list[Face]:
    """Return faces for every font group. Groups without a file list get the bold fonts."""
    faces, glyph_sets = [], {}
    for group_name, group in load_font_groups().items():
        is_bilevel, size = group.get("bilevel", False), max(group.get("sizes", [16]))
        characters = list_range_characters(group.get("ranges", []))
        for name in _FONT_FILES.get(group_name, _BOLD):
            key = name, size, is_bilevel, len(characters)
            if key not in glyph_sets:
                path = find_font(font_directory, name)
                if group_name == "ideographs":
                    characters = random.sample(characters, _MAX_RANGE_CHARACTERS)
                glyph_sets[key] = rasterize_font(
                    path, size, is_bilevel, characters or list(RENDERABLE_CHARACTERS)
                )
            faces.append(Face(name, group_name, size, is_bilevel, 1.0, glyph_sets[key]))
    return faces


def build_system_corpus(random: Random) -> Corpus:
    """Return English prose, and its words with other letters in place of other languages."""
    text = " ".join(topics.values())
    prose = " ".join(re.findall(r"(?<!\S)[A-Za-z]+[.,]?(?!\S)", text))
    words = sorted(set(re.findall(r"\b[a-z]{3,10}\b", prose)))

    def add_accent(word: str) -> str:
        index = random.randrange(len(word))
        return word[:index] + random.choice(ACCENTED_LETTERS).lower()[0] + word[index + 1 :]

    accented = list(map(add_accent, words))
    non_latin = [
        "".join(random.choices(random.choice((CYRILLIC_LETTERS, GREEK_LETTERS)), k=len(word)))
        for word in words
    ]
    return Corpus(
        english=[prose],
        other_languages=[prose],
        code=" ".join(" ".join(re.findall(r"(?m)^ +>>> ([ -~]*)", text)).split()),
        words=words + accented[::10],
        proper_names=[word.capitalize() for word in words],
        sign_nouns=words,
        dictionaries=dict.fromkeys(LATIN_DICTIONARIES, accented)
        | dict.fromkeys(NON_LATIN_DICTIONARIES, non_latin),
    )


def generate_textures(random: Random) -> list[GrayImage]:
    generator = np.random.default_rng(random.getrandbits(64))
    fields = (generator.integers(0, 256, (500 // n, 800 // n), np.uint8) for n in (3, 8, 25))
    return [cv2.resize(field, (800, 500), interpolation=cv2.INTER_CUBIC) for field in fields]
