"""Decoders that search an emission matrix for its most probable paths or texts."""
