"""Generate labeled line images, sampling the kind of line by the weights of a domain."""

import string
from random import Random

import cv2
import numpy as np

from training import scene_text, symbol_text, typesetting
from training.alphabet import UNKNOWN, encode_label
from training.augmentation import MAX_WIDTH, Augmenter
from training.corpus import Corpus
from training.faces import Face, FaceSampler, GrayImage
from training.multilingual_text import ROTATION_AMBIGUOUS_CHARACTERS, MultilingualTextGenerator
from training.text_generator import TextGenerator

type Sample = tuple[GrayImage, str]

# Sampling weights by domain and kind of line. Each kind is a method `LineGenerator._generate_KIND`.
LINE_KIND_WEIGHTS = {
    "print": {"common": 43, "accented": 14, "cyrillic": 8, "greek": 5.5, "punctuation": 4}
    | {"units": 2.5, "formula": 3.5, "marks": 1, "signed_amount": 2, "unknown": 1, "non_latin": 4.5}
    | {"rotated": 2, "digits": 3, "table_cell": 2.5, "boxed": 1.5, "mrz": 2},
    "street": {"storefront": 79, "plate": 5, "notice": 4, "accented": 3, "cyrillic": 2}
    | {"greek": 1.5, "units": 0.5, "non_latin": 3, "rotated": 2},
}
# By font group; 0.85 for the others.
RECEIPT_PROBABILITIES = {"book": 0.35, "varied": 0.45, "monospace": 0.7, "screen": 0.35}
EMPTY_PROBABILITY = 0.008
INVERTED_PROBABILITY = 0.04
# Rare glyphs are oversampled. If they were degraded as often as the others, a worn N would be
# recognized as a naira sign.
RARE_CLEAN_PROBABILITY = 0.5


class LineGenerator:
    def __init__(
        self,
        faces: list[Face],
        corpus: Corpus,
        textures: list[GrayImage],
        random: Random,
        domain: str,
    ) -> None:
        self.random = random
        self.face_sampler = sampler = FaceSampler(faces, random)
        self.text_generator = TextGenerator(corpus, random)
        self.multilingual = MultilingualTextGenerator(self.text_generator, random)
        self.symbols = symbol_text.SymbolTextGenerator(self.text_generator, random)
        self.augmenter = Augmenter(random)
        self.scene_renderer = scene_text.SceneRenderer(self.augmenter, textures, random)
        self.generator_weights = {
            getattr(self, f"_generate_{kind}"): weight
            for kind, weight in LINE_KIND_WEIGHTS[domain].items()
        }
        self.is_street = domain == "street"
        self.group_weights = sampler.sign_weights if self.is_street else sampler.print_weights
        self.max_word_count = 1 if self.is_street else 4
        self._render_line = self._render_scene if self.is_street else self._render_print

    def generate_line(self) -> tuple[GrayImage, list[int], bool]:
        """Return an image, its label, and whether it is common print."""
        generate = self.random.choices(
            list(self.generator_weights), list(self.generator_weights.values())
        )[0]
        image, text = generate()
        return image, encode_label(text), generate == self._generate_common

    def _generate_common(self) -> Sample:
        """Generate prose, code or a receipt line."""
        face = self._sample_face()
        text = self.text_generator.generate_line(RECEIPT_PROBABILITIES.get(face.group, 0.85))
        return self._render_print("" if self.random.random() < EMPTY_PROBABILITY else text, face)

    def _generate_accented(self) -> Sample:
        text = self.multilingual.generate_accented_line(min(self.max_word_count, 3))
        return self._render_rare_glyphs(text)

    def _generate_cyrillic(self) -> Sample:
        return self._render_line(self.multilingual.generate_cyrillic_line(self.max_word_count))

    def _generate_greek(self) -> Sample:
        text = self.multilingual.generate_greek_line(min(self.max_word_count, 3))
        return self._render_line(text)

    def _generate_punctuation(self) -> Sample:
        return self._render_rare_glyphs(
            self.symbols.generate_line(symbol_text.PUNCTUATION_TEMPLATES)
        )

    def _generate_units(self) -> Sample:
        return self._render_rare_glyphs(self.symbols.generate_line(symbol_text.UNIT_TEMPLATES))

    def _generate_formula(self) -> Sample:
        return self._render_rare_glyphs(self.symbols.generate_line(symbol_text.FORMULA_TEMPLATES))

    def _generate_marks(self) -> Sample:
        return self._render_print(self.symbols.generate_line(symbol_text.MARK_TEMPLATES))

    def _generate_signed_amount(self) -> Sample:
        return self._render_print(self.symbols.generate_signed_amount())

    def _generate_unknown(self) -> Sample:
        return self._render_rare_glyphs(self.multilingual.generate_unknown_line())

    def _generate_non_latin(self) -> Sample:
        """Generate glyphs of another script, alone or within a Latin line."""
        random, sampler = self.random, self.face_sampler
        fallback_face = sampler.sample_face({"ideographs": 58, "scripts": 30, "symbols": 12})
        # Word lengths by font group. A single letter of another alphabet can resemble a Latin one,
        # whereas a single ideograph or symbol must be classified as unknown.
        lengths = {"ideographs": (1, 1, 1, 1, 2, 2, 3, 6), "scripts": (3, 4, 5, 7), "symbols": (1,)}
        words = [
            "".join(
                sampler.sample_range_character(fallback_face)
                for _ in range(random.choice(lengths[fallback_face.group]))
            )
            for _ in range(random.choice((1, 1, 1, 2)))
        ]
        print_weights = {"book": 4, "varied": 3, "monospace": 1, "screen": 1, "thermal": 1}
        face = sampler.sample_face(self.group_weights if self.is_street else print_weights)
        text = " ".join(words)
        return self._render_line(
            self.multilingual.embed_glyphs(text), face.with_fallback(fallback_face, text)
        )

    def _generate_rotated(self) -> Sample:
        """Generate a line rotated by 180 degrees, with each word labeled as unknown.

        Lines that remain readable as other text when rotated are rejected.
        """
        generate_latin = self._generate_storefront if self.is_street else self._generate_common
        generators = generate_latin, self._generate_cyrillic, self._generate_greek
        image, text = self.random.choices(generators, (8, 1, 1))[0]()
        unambiguous_count = sum(c not in ROTATION_AMBIGUOUS_CHARACTERS for c in text)
        if unambiguous_count < max(2, len(text) / 4):
            return self._generate_rotated()
        return cv2.rotate(image, cv2.ROTATE_180), " ".join(UNKNOWN for _ in text.split())

    def _generate_digits(self) -> Sample:
        """Generate an account number or runs of one digit, smudged with probability 0.5."""
        image, text = self._render_print(self.text_generator.generate_long_number())
        return self.augmenter.add_smudges(image) if self.random.random() < 0.5 else image, text

    def _generate_mrz(self) -> Sample:
        """Generate a row of a passport's machine-readable zone, in OCR-B or another monospace."""
        faces = self.face_sampler.faces["monospace"]
        if self.random.random() < 0.5:
            faces = [face for face in faces if face.name.startswith("OCRB")]
        return self._render_print(self.text_generator.generate_mrz_row(), self.random.choice(faces))

    def _generate_table_cell(self) -> Sample:
        random, text_generator = self.random, self.text_generator
        generators = (
            text_generator.generate_integer,
            text_generator.generate_price,
            text_generator.generate_word,
            lambda: text_generator.fill_template("9"),
            str,
        )
        return self._render_print(random.choices(generators, (3, 2, 2, 3, 1))[0](), in_cell=True)

    def _generate_boxed(self) -> Sample:
        """Generate a number, a code or a name with one box for each character."""
        random, text_generator = self.random, self.text_generator
        generators = (
            text_generator.generate_long_number,
            text_generator.generate_serial_number,
            lambda: text_generator.generate_word().upper(),
        )
        text = random.choices(generators, (3, 1, 1))[0]()[: random.randint(3, 14)]
        face = self.face_sampler.sample_face({"book": 2, "varied": 2, "monospace": 1}, text)
        if not (text := face.filter_renderable(text)):
            return self._generate_boxed()
        strip = typesetting.typeset_boxed_line(text, face, random)
        crop = typesetting.crop_line(strip, 1, random, is_isolated=True)
        return self.augmenter.augment_print(crop, is_clean=random.random() < 0.3), text

    def _generate_storefront(self) -> Sample:
        return self._render_scene(self.text_generator.generate_sign_text())

    def _generate_notice(self) -> Sample:
        """Generate prices, telephone numbers or phrases as scene text."""
        return self._render_scene(self.text_generator.generate_line(0.85))

    def _generate_plate(self) -> Sample:
        text = self.text_generator.generate_plate_number()
        sampler = self.face_sampler
        face = sampler.sample_face({"plate": 3, "monospace": 1}, text)
        if self.random.random() < 0.3:
            fallback_face = sampler.sample_face({"ideographs": 1})
            region = sampler.sample_range_character(fallback_face)
            text = region + text
            face = face.with_fallback(fallback_face, region, self.random.uniform(0.5, 0.8))
        return self._render_scene(text, face)

    def _sample_face(self, text: str = "") -> Face:
        return self.face_sampler.sample_face(self.group_weights, text)

    def _render_rare_glyphs(self, text: str) -> Sample:
        if self.is_street:
            return self._render_scene(text)
        return self._render_print(text, is_clean=self.random.random() < RARE_CLEAN_PROBABILITY)

    def _render_print(
        self, text: str, face: Face | None = None, in_cell: bool = False, is_clean: bool = False
    ) -> Sample:
        random = self.random
        face = self.face_sampler.supply_glyphs(face or self._sample_face(text), text)
        if text := face.filter_renderable(text):
            has_mixed_faces = face.group == "book" and text.isascii() and random.random() < 0.15
            emphasis_face = self.face_sampler.sample_face({"book": 1}) if has_mixed_faces else face
            strip = typesetting.typeset_line(text, face, emphasis_face, random)
            strip = typesetting.upscale_strip(strip, face, random)
            crop = typesetting.crop_line(
                strip, self._sample_width_scale(face), random, is_isolated=in_cell
            )
        else:
            crop = np.zeros(
                (typesetting.CROP_HEIGHT, random.randint(8, 100 if in_cell else 600)), np.uint8
            )
        if crop.shape[1] > MAX_WIDTH:
            return self._generate_common()
        if in_cell:
            crop = typesetting.add_cell_borders(crop, random)
        image = self.augmenter.augment_print(crop, is_clean or face.group == "screen")
        is_inverted = random.random() < INVERTED_PROBABILITY
        return self.augmenter.invert_into_band(image) if is_inverted else image, text

    def _render_scene(self, text: str, face: Face | None = None) -> Sample:
        random = self.random
        face = face or self._sample_face(text)
        if face.group == "handwriting" and "a" in face.glyphs and random.random() < 0.8:
            text = string.capwords(text)  # Cursive fonts are not designed for all-caps text.
        if not (text := face.filter_renderable(text)):
            return self._generate_storefront()
        has_initial = text[0].isupper() and text.isalpha() and random.random() < 0.14
        initial_scale = random.uniform(1.15, 1.5) if has_initial else 1
        strip = typesetting.typeset_line(
            text, face, face, random, is_sign=True, initial_scale=initial_scale
        )
        crop = scene_text.crop_with_perspective(scene_text.distort_lettering(strip, random), random)
        if crop.shape[1] > MAX_WIDTH:
            return self._generate_storefront()
        return self.scene_renderer.render_scene(crop), text

    def _sample_width_scale(self, face: Face) -> float:
        """Sample a horizontal scale. Receipt printers scale type widely; other print does not."""
        random = self.random
        if face.group == "screen" or random.random() < (0.8 if face.group == "book" else 0.5):
            return random.uniform(0.9, 1.1)
        digit_aspect = face.glyphs["0"].advance / len(face.glyphs["0"].bitmap)
        target_aspect = (
            random.uniform(0.9, 1.5) if random.random() < 0.15 else random.uniform(0.42, 0.85)
        )
        return target_aspect / digit_aspect
