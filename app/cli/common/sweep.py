"""Parameter sweeps over decoders and beam widths."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ctc_core.options import DEFAULT_BEAM_WIDTH, UNSUPPORTED_OPTIONS

from ...errors import StartupError
from ...service.options import DECODE
from .flags import format_flag

SWEEP_OPTIONS = ("decoder", "beam_width")


def build_sweep_overrides(default_decoders: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the help texts of the flags in `SWEEP_OPTIONS`."""
    defaults = {"decoder": ", ".join(default_decoders), "beam_width": DEFAULT_BEAM_WIDTH}
    return {
        name: {"help": f"Repeat the flag to compare. Default: {default}."}
        for name, default in defaults.items()
    }


def build_sweep_points(
    arguments: argparse.Namespace, fields: Mapping[str, Any], default_decoders: Sequence[str]
) -> list[dict[str, Any]]:
    """Return, for each decoder and beam width, those of `fields` that the decoder supports.

    An option that no point supports raises `StartupError`, as the HTTP API would reject it.
    """
    decoders = _parse_option_values("decoder", arguments.decoder) or default_decoders
    beam_widths = _parse_option_values("beam_width", arguments.beam_width) or [DEFAULT_BEAM_WIDTH]
    n_best = _parse_option_values("n_best", arguments.n_best, beam_width=max(beam_widths))
    points = []
    for decoder in decoders:
        unsupported = UNSUPPORTED_OPTIONS[decoder]
        for beam_width in [1] if "beam_width" in unsupported else beam_widths:
            point = {**fields, "decoder": decoder, "beam_width": beam_width}
            point |= {"n_best": min(*n_best, beam_width)} if n_best else {}
            points.append({name: value for name, value in point.items() if name not in unsupported})
    for name in [*fields, *(name for name in SWEEP_OPTIONS if getattr(arguments, name))]:
        if not any(name in point for point in points):
            raise StartupError(
                f"No selected decoder supports {format_flag(name)} (selected: "
                f"{', '.join(decoders)}); add --decoder prefix_beam."
            )
    return points


def format_point_name(point: Mapping[str, Any]) -> str:
    return " ".join(str(point[name]) for name in SWEEP_OPTIONS if name in point)


def _parse_option_values(name: str, flag_values: list[str] | None, **fields: int) -> list[Any]:
    """Validate the comma-separated values of option `name`, with `fields`, and deduplicate them."""
    texts = [text.strip() for flag_value in flag_values or () for text in flag_value.split(",")]
    parsed = (DECODE.parse_options({name: text, **fields}, from_text=True) for text in texts)
    return list(dict.fromkeys(getattr(options, name) for options in parsed))
