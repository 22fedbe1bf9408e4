"""Results and geometry: pages, lines, boxes and quads."""
