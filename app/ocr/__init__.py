"""From an image to the emissions of its rows of text, in reading order."""
