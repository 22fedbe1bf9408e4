"""The option `region`: a box, or the four corners of a quadrilateral."""

import contextlib
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
_Box = Annotated[list[_Coordinate], Field(min_length=4, max_length=4)]
_Corner = Annotated[list[_Coordinate], Field(min_length=2, max_length=2)]
_Corners = Annotated[list[_Corner], Field(min_length=4, max_length=4)]
_FORMAT_HINT = "Give [left, top, right, bottom], or four [x, y] corners"
_MAX_TEXT_LENGTH = 1000


def _parse_region(value: Any) -> Any:
    """Accept a box or corners, as a list or as comma-separated text with optional brackets."""
    if isinstance(value, str) and len(value) < _MAX_TEXT_LENGTH:
        with contextlib.suppress(ValueError):
            value = [float(number.strip("[]() ")) for number in value.split(",")]
    if not isinstance(value, list | tuple) or len(value) not in (4, 8):
        raise ValueError(_FORMAT_HINT)
    if len(value) == 8:
        value = list(zip(value[::2], value[1::2], strict=True))
    return [list(part) if isinstance(part, tuple) else part for part in value]


def _check_region_area(region: Any) -> Any:
    if not isinstance(region[0], list):
        if region[0] >= region[2] or region[1] >= region[3]:
            raise ValueError(f"{_FORMAT_HINT}; left must be less than right, and top than bottom")
        return region
    for index in range(4):
        (x0, y0), (x1, y1), (x2, y2) = (region[index - offset] for offset in (2, 1, 0))
        if (x1 - x0) * (y2 - y1) - (y1 - y0) * (x2 - x1) < 1:
            raise ValueError("The corners must go clockwise around a convex area")
    return region


Region = Annotated[
    _Box | _Corners, BeforeValidator(_parse_region), AfterValidator(_check_region_area)
]
