"""The rotated rectangle of each word, from its upright bounding box and its line's quad."""

from typing import NamedTuple

from ...document.results import TextLine

_MIN_DETERMINANT = 0.5  # near 45 degrees, a bounding box does not determine the rectangle in it


class PlacedWord(NamedTuple):
    """A rectangle in pixels. `direction` is a unit vector along the text, as x + iy with y down."""

    text: str
    center: complex
    direction: complex
    width: float
    height: float

    def get_point(self, width_fraction: float, height_fraction: float) -> complex:
        """Return the point at these fractions of the size from the text's top left corner."""
        offset = complex((width_fraction - 0.5) * self.width, (height_fraction - 0.5) * self.height)
        return self.center + offset * self.direction


def place_words(line: TextLine) -> list[PlacedWord]:
    top_left, top_right, bottom_right, bottom_left = (complex(*corner) for corner in line.quad)
    axis = (top_right - top_left) + (bottom_right - bottom_left) or 1
    direction = axis / abs(axis)
    line_height = abs((bottom_left - top_left) + (bottom_right - top_right)) / 2
    cos, sin = abs(direction.real), abs(direction.imag)
    words = []
    for word in line.words:
        if not (word.box and word.text and word.text.strip()):
            continue
        left, top, right, bottom = word.box
        # The box's sides are width * cos + height * sin, and width * sin + height * cos.
        box_width, box_height = right - left, bottom - top
        height = line_height
        if abs(determinant := cos * cos - sin * sin) > _MIN_DETERMINANT:
            height = (box_height * cos - box_width * sin) / determinant
            if not 1 <= height <= line_height + 1:  # the word is not parallel to its line
                height = min(line_height, box_height if cos > sin else box_width)
        width = box_width * cos + box_height * sin - 2 * height * cos * sin
        center = complex(left + right, top + bottom) / 2
        words.append(PlacedWord(word.text, center, direction, max(width, 1), max(height, 1)))
    return words
