"""`TextLayer`: the text that a PDF page both holds and shows. Lengths are in pixels of the page."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..document.geometry import Boxes, Flags, Floats, Indices, Points, Segments


class Characters(NamedTuple):
    """Parallel arrays with one entry for each character. Spaces have none."""

    codes: Indices
    """Unicode code points, as the font's character map claims them."""
    origins: Points
    """The left end of the character's baseline."""
    advances: Floats
    angles: Floats
    """The direction of the baseline, in radians clockwise from the x axis."""
    sizes: Floats
    """Of the em square."""
    font_ids: Indices
    """Equal on all pages of a file."""
    is_bold: Flags
    is_legible: Flags
    """False if the glyph shows only in part, so that its code must not be returned."""
    follows_space: Flags
    """Whether the content stream has a space before it."""

    def select(self, selection: Indices | Flags) -> Characters:
        arrays: list[Any] = [np.asarray(array)[selection] for array in self]
        return Characters(*arrays)


class TextLayer(NamedTuple):
    page_size: tuple[int, int]
    characters: Characters
    """In drawing order. Those that do not show at all are omitted."""
    object_indices: list[int]
    """Of the text objects that draw `characters`, or that those may cover."""
    rules: Segments
    """Visible lines, and the edges of shaded areas."""
    graphics: Boxes
    """Around each image, and each path that is no rule or rectangle."""
    unexplained: Boxes
    """Around all that may show other text: `graphics`, annotations and the other text objects."""


class LayeredPage(NamedTuple):
    """A PDF page that shows text of its own. It is rendered in full only on demand."""

    layer: TextLayer
    preview: Image.Image
    """The page in gray, possibly reduced, and without the images that touch no text."""
    render: Callable[[Sequence[int]], Image.Image]
    """Renders the page without the objects that have the given indices."""

    @property
    def size(self) -> tuple[int, int]:
        return self.layer.page_size

    def create_blank(self) -> Image.Image:
        """Return an image with only the page's size and resolution."""
        image = Image.new("L", self.size, None)
        image.info = self.preview.info
        return image


type PageContent = Image.Image | LayeredPage
