"""Guides: constraints and scores on the text, compiled to automata for the prefix beam search."""
