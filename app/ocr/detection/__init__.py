"""Text detection: from an image to a quad around each piece of text."""
