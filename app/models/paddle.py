"""Manifests for PP-OCR models, built from PaddleOCR's `inference.yml` or RapidOCR's metadata."""

import unicodedata
from pathlib import Path

import yaml

from ..errors import StartupError
from ..sources.text_files import read_text
from .hub import RECOGNIZER_PINS
from .manifest import InputSpec, ModelManifest, OutputSpec

FILE_NAME = "inference.yml"
METADATA_KEY = "character"
_DEFAULT_HEIGHT = 48
_RAPIDOCR_SMALL_SHA256 = "6f327246b50388f3c176ae304bd95767ea6dc0c9ae92153ef8cbe210b3c14884"


def read_yaml_manifest(path: Path) -> ModelManifest:
    try:
        # The base loader parses every scalar as a string: 1, ~ and = are characters here.
        config = yaml.load(read_text(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        steps = {k: v for step in config["PreProcess"]["transform_ops"] for k, v in step.items()}
        return _build_manifest(
            config["PostProcess"]["character_dict"],
            steps["DecodeImage"]["img_mode"].lower(),
            int(steps["RecResizeImg"]["image_shape"][1]),
        )
    except yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError:
        raise StartupError(
            f"{path} is not the configuration of a PaddleOCR text recognizer: it requires "
            "character_dict, DecodeImage.img_mode and RecResizeImg.image_shape."
        ) from None


def build_manifest_from_metadata(characters: str, height: int | None) -> ModelManifest:
    """Build a manifest from the graph's `METADATA_KEY` entry, which has one token per line."""
    lines = characters.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    return _build_manifest([line for line in lines if line], "bgr", height or _DEFAULT_HEIGHT)


def is_ppocrv6_small(sha256: str) -> bool:
    return sha256 in (RECOGNIZER_PINS["ppocrv6-small"].sha256, _RAPIDOCR_SMALL_SHA256)


def apply_input_overrides(manifest: ModelManifest, sha256: str) -> ModelManifest:
    """Enable trimming and the fast pass for PP-OCRv6 small. Return other manifests unchanged."""
    if not is_ppocrv6_small(sha256):
        return manifest
    overrides = {"margin": 8, "trim": True, "glance": 0.6, "glance_int8": True}
    return manifest.model_copy(update={"input": manifest.input.model_copy(update=overrides)})


def match_class_count(output: OutputSpec, class_count: int) -> OutputSpec:
    """Remove the trailing space token if the graph has no class for it.

    Neither format records `use_space_char`; without it, the graph has one class fewer.
    """
    if output.alphabet is None or class_count != len(output.alphabet):
        return output
    return output.model_copy(update={"alphabet": output.alphabet[:-1]})


def _is_right_to_left(characters: list[str]) -> bool:
    """Return whether over a third of the letters are right-to-left. All dictionaries have Latin."""
    letters = [character for character in "".join(characters) if character.isalpha()]
    rtl_count = sum(unicodedata.bidirectional(letter) in ("R", "AL") for letter in letters)
    return 3 * rtl_count > len(letters)


def _build_manifest(characters: list[str], color: str, height: int) -> ModelManifest:
    layout = {"layout": "NCHW", "color": color, "height": height, "resize": "fit_height"}
    padding = {"pad": 127.5, "width_multiple": 8, "min_width": 320}
    return ModelManifest(
        format=1,
        input=InputSpec.model_validate(layout | padding | {"mean": 0.5, "std": 0.5}),
        output=OutputSpec(
            layout="NTV",
            alphabet=[*characters, " "],
            blank=0,
            glyph_width=0.55,
            visual_order=_is_right_to_left(characters),
            resolve_scripts=True,
        ),
    )
