"""The grid of decoder settings to compare."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ctc_core.options import OPTION_DEPENDENCIES, TEXT_SELECTION_OPTIONS

from ..common.input_files import InputOptions
from ..common.sweep import build_sweep_points, format_point_name

DEFAULT_DECODERS = ("greedy", "prefix_beam")
DEFAULT_TOP_N = 5


class DecoderSetting(NamedTuple):
    """One entry of the summary's `settings`. `guides` names the guide options that are on."""

    name: str
    guides: tuple[str, ...]
    top_n: int
    options: InputOptions


def build_grid(
    arguments: argparse.Namespace, fields: Mapping[str, Any], paths: Sequence[Path]
) -> list[DecoderSetting]:
    """Return greedy, then each decoder and width with no guide, each guide, and all guides."""
    decoders = ["greedy", *(arguments.decoder or DEFAULT_DECODERS)]
    sweep_arguments = argparse.Namespace(**vars(arguments) | {"decoder": decoders})
    grid = []
    for point in build_sweep_points(sweep_arguments, fields, ()):
        InputOptions.parse_fields(point, paths)  # rejects a weight without its guide
        all_guides = tuple(
            name
            for name in TEXT_SELECTION_OPTIONS
            if name in point and name not in OPTION_DEPENDENCIES
        )
        top_n = point.get("n_best", min(DEFAULT_TOP_N, point.get("beam_width", 1)))
        for guides in dict.fromkeys([(), *((name,) for name in all_guides), all_guides]):
            active = {name: value for name, value in point.items() if _is_active(name, guides)}
            name = " + ".join([format_point_name(point), *guides])
            options = InputOptions.parse_fields(active, paths)
            grid.append(DecoderSetting(name, guides, top_n, options))
    return grid


def _is_active(option_name: str, guides: tuple[str, ...]) -> bool:
    """Return whether the option applies when only `guides` are on."""
    if option_name in OPTION_DEPENDENCIES:
        return any(name in guides for name in OPTION_DEPENDENCIES[option_name])
    return option_name not in TEXT_SELECTION_OPTIONS or option_name in guides
