"""`Resources`: what every handler receives besides its request."""

from typing import NamedTuple

from ..settings import Settings
from .registry import Registry


class Resources(NamedTuple):
    settings: Settings
    registry: Registry
