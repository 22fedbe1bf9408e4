"""Conversion between text and tokens: alphabets, vocabularies, Unicode forms and merges."""
