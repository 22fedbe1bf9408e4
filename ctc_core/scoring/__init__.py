"""Exact scores of a known text: its loss, gradient and alignment."""
