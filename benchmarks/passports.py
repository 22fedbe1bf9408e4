"""Generate and render machine-readable zones (MRZ) of passports, in ICAO 9303's TD3 format."""

import string
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from tests.samples import encode_image

_OCR_B_PATH = Path("/usr/share/fonts/opentype/ocr-b/OCRB.otf")  # Debian: fonts-ocr-b
_CHECK_DIGIT_WEIGHTS = (7, 3, 1)


def generate_mrz(rng: Random) -> list[str]:
    """Return the two lines of a random zone with valid check digits."""

    def generate_text(characters: str, min_length: int, max_length: int) -> str:
        return "".join(rng.choices(characters, k=rng.randint(min_length, max_length)))

    def generate_date() -> str:
        return f"{rng.randrange(100):02}{rng.randint(1, 12):02}{rng.randint(1, 28):02}"

    letters, digits = string.ascii_uppercase, string.digits
    country = rng.choice(["UTO", "NOR", "ROU", "D<<", "ITA"])
    number = _append_check_digit((generate_text(letters, 1, 2) + generate_text(digits, 8, 8))[:9])
    birth_date = _append_check_digit(generate_date())
    expiry_date = _append_check_digit(generate_date())
    personal_number = _append_check_digit(
        rng.choice(["", generate_text(digits, 6, 12)]).ljust(14, "<")
    )
    composite_digit = _append_check_digit(number + birth_date + expiry_date + personal_number)[-1]
    surname = generate_text(letters, 4, 12)
    given_names = f"{generate_text(letters, 3, 8)}<{generate_text(letters, 0, 8)}"
    sex = rng.choice("MF")
    return [
        f"P<{country}{surname}<<{given_names}".ljust(44, "<"),
        f"{number}{country}{birth_date}{sex}{expiry_date}{personal_number}{composite_digit}",
    ]


def render_mrz(lines: list[str], rng: Random) -> bytes:
    """Render `lines` in OCR-B as a JPEG file, with a random size, contrast and blur."""
    font_size = rng.randint(20, 40)
    font = ImageFont.truetype(_OCR_B_PATH, font_size)
    width = round(font.getlength(lines[0])) + 2 * font_size
    image = Image.new("L", (width, 4 * font_size), rng.randint(200, 255))
    for index, line in enumerate(lines):
        position = font_size, font_size * (0.6 + 1.6 * index)
        ImageDraw.Draw(image).text(position, line, rng.randint(0, 60), font)
    blur = ImageFilter.GaussianBlur(rng.uniform(0, 0.03) * font_size)
    return encode_image(image.filter(blur), "JPEG")


def _append_check_digit(text: str) -> str:
    weighted_sum = sum(
        int(character, 36) * _CHECK_DIGIT_WEIGHTS[index % 3]
        for index, character in enumerate(text.replace("<", "0"))
    )
    return f"{text}{weighted_sum % 10}"
