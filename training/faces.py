"""Rasterized faces: sampling one for a text, and supplying the glyphs that it lacks."""

import tomllib
import unicodedata
from collections import ChainMap
from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ctc_core.text.lookalikes import convert_to_plain_forms
from training.alphabet import CHECK_BOXES, FALLBACK_SYMBOLS, SUBSCRIPTS, SUPERSCRIPTS

type GrayImage = NDArray[np.uint8]

MAX_FACE_ATTEMPTS = 30
MIN_SCALABLE_SIZE = 20  # Pixels per em. Smaller glyphs are illegible as superscripts.
_SUPPLIED_CHARACTERS = frozenset(SUPERSCRIPTS + SUBSCRIPTS + CHECK_BOXES + FALLBACK_SYMBOLS)


class Glyph(NamedTuple):
    bitmap: GrayImage
    left: int
    top: int  # Relative to the baseline, so negative above it.
    advance: float

    def scale(self, scale_x: float, scale_y: float) -> "Glyph":
        height, width = self.bitmap.shape
        size = (max(1, round(width * scale_x)), max(1, round(height * scale_y)))
        bitmap = cv2.resize(self.bitmap, size, interpolation=cv2.INTER_AREA)
        return Glyph(
            bitmap, round(self.left * scale_x), round(self.top * scale_y), self.advance * scale_x
        )


@dataclass
class Face:
    """One font file at one size."""

    name: str
    group: str
    size: int
    is_bilevel: bool
    sampling_weight: float  # Relative to the other faces of its group.
    glyphs: MutableMapping[str, Glyph]

    def with_glyphs(self, glyphs: dict[str, Glyph]) -> "Face":
        return replace(self, glyphs=ChainMap(glyphs, self.glyphs))

    def with_fallback(self, fallback: "Face", text: str, width_scale: float = 1) -> "Face":
        """Return this face with the glyphs of `text` that `fallback` has, at this face's size."""
        scale = self.size / fallback.size
        characters = filter(fallback.glyphs.__contains__, text.replace(" ", ""))
        return self.with_glyphs(
            {c: fallback.glyphs[c].scale(scale * width_scale, scale) for c in characters}
        )

    def filter_renderable(self, text: str) -> str:
        """Replace each character without a glyph by its plain form, or else remove it."""
        glyphs = self.glyphs
        if all(map(glyphs.__contains__, text)):
            return text.strip()
        forms = (c if c in glyphs else _convert_to_basic_form(c) for c in text)
        return "".join(filter(glyphs.__contains__, "".join(forms))).strip()


def _convert_to_basic_form(character: str) -> str:
    if character in "\ufb01\ufb02…":
        return unicodedata.normalize("NFKC", character)
    return character if character.isalpha() else convert_to_plain_forms(character)


def load_font_groups() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("fonts.toml").read_text(encoding="utf-8"))


class FaceSampler:
    def __init__(self, faces: list[Face], random: Random) -> None:
        self.random, groups = random, load_font_groups()
        self.print_weights, self.sign_weights = (
            {name: group[key] for name, group in groups.items() if key in group}
            for key in ("print_weight", "sign_weight")
        )
        self.faces = {name: [face for face in faces if face.group == name] for name in groups}
        self.cumulative_weights = {
            name: list(accumulate(face.sampling_weight for face in members))
            for name, members in self.faces.items()
        }
        self.characters_by_coverage = {
            (face.group, face.name): _sort_by_coverage(face)
            for face in faces
            if "ranges" in groups[face.group]
        }

    def sample_face(self, group_weights: dict[str, float], text: str = "") -> Face:
        """Sample a face, trying up to `MAX_FACE_ATTEMPTS` times for one that can render `text`."""
        random, characters = self.random, set(text)
        groups, weights = list(group_weights), list(accumulate(group_weights.values()))
        for _ in range(MAX_FACE_ATTEMPTS):
            (group,) = random.choices(groups, cum_weights=weights)
            (face,) = random.choices(self.faces[group], cum_weights=self.cumulative_weights[group])
            missing = {c for c in characters if c not in face.glyphs}
            if not missing or (face.size >= MIN_SCALABLE_SIZE and missing <= _SUPPLIED_CHARACTERS):
                break
        return face

    def sample_range_character(self, face: Face) -> str:
        """Sample a character, favoring ideographs with few strokes, which resemble Latin text."""
        characters = self.characters_by_coverage[face.group, face.name]
        exponent = 3.5 if face.group == "ideographs" else 1
        return characters[int(len(characters) * self.random.random() ** exponent)]

    def supply_glyphs(self, face: Face, text: str) -> Face:
        """Add the symbols of `text` as a word processor would: scaled, drawn or from another font.

        A glyph that the face has is replaced at random, since documents use both.
        """
        if _SUPPLIED_CHARACTERS.isdisjoint(text) or face.size < MIN_SCALABLE_SIZE:
            return face
        random = self.random
        replaces_own = random.random() < 0.6
        characters = [
            c
            for c in dict.fromkeys(text)
            if c in _SUPPLIED_CHARACTERS and (replaces_own or c not in face.glyphs)
        ]
        face = face.with_fallback(self.sample_face({"symbols": 1}), "".join(characters))
        scale, glyphs = random.uniform(0.55, 0.75), {}
        offsets_em = {
            SUPERSCRIPTS: -random.uniform(0.3, 0.45),
            SUBSCRIPTS: random.uniform(0.1, 0.25),
        }
        for forms, offset_em in offsets_em.items():
            for character in filter(forms.__contains__, characters):
                base = face.filter_renderable(unicodedata.normalize("NFKC", character))
                if base:
                    glyph = face.glyphs[base].scale(scale, scale)
                    glyphs[character] = glyph._replace(top=glyph.top + round(offset_em * face.size))
        if random.random() < 0.6:
            boxes = filter(CHECK_BOXES.__contains__, characters)
            glyphs |= {box: _draw_check_box(box, face.size, random) for box in boxes}
        return face.with_glyphs(glyphs)


def _sort_by_coverage(face: Face) -> list[str]:
    """Return the face's characters in ascending order of foreground area."""
    return sorted(sorted(face.glyphs.keys() - {" "}), key=lambda c: face.glyphs[c].bitmap.sum())


def _draw_check_box(character: str, em: int, random: Random) -> Glyph:
    side = round(em * random.uniform(0.65, 1.05))
    thickness = max(1, round(em * random.uniform(0.025, 0.08)))
    bitmap = np.full((side, side), 255, np.uint8)
    bitmap[thickness:-thickness, thickness:-thickness] = 0
    near = random.uniform(0, 0.25)
    far = 1 - near
    strokes = {
        "☐": [],
        "☑": [[(0.2, 0.5), (0.42, 0.8), (0.85, near)]],
        "☒": [[(near, near), (far, far)], [(near, far), (far, near)]],
    }
    for points in strokes[character]:
        polyline = (np.array(points) * (side - 1)).round().astype(np.int32)
        cv2.polylines(bitmap, [polyline], False, 255, thickness, cv2.LINE_AA)
    top = round(-side / 2 - em * random.uniform(0.28, 0.4))
    return Glyph(bitmap, em // 12, top, side + em / 6)
