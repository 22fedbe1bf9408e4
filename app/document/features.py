"""`PageFeatures`: what a page shows besides its characters, from which its blocks are derived."""

from typing import NamedTuple

import numpy as np

from .geometry import Flags, Floats, Quads, Segments


class PageFeatures(NamedTuple):
    """Coordinates and lengths are in pixels of the page."""

    rules: Segments
    """Printed lines, and the edges of shaded areas."""
    word_quads: Quads = np.empty((0, 4, 2))
    """Around each word of a PDF file's own text. Recognized words have no entry."""
    font_sizes: Floats = np.empty(0)
    """The em size of each of `word_quads`."""
    is_bold: Flags = np.empty(0, bool)
    figure_quads: Quads = np.empty((0, 4, 2))
    """Around the images and drawings that a PDF page places among its text."""
