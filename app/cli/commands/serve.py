"""`ctcd serve`."""

import argparse
import json
import os

from ...settings import Settings, check_api_key, load_settings
from ..common.flags import add_field_flags, get_flag_pairs

SUMMARY = "Start the HTTP service."
EPILOG = """\
Each flag is also an environment variable, such as CTCD_MAX_FRAMES. In a variable, a list is
comma-separated or JSON.

example:
  ctcd serve --model builtin --model plates=./plate-model --lexicon cities=cities.txt"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_field_flags(parser, Settings, Settings.model_fields)


def run_command(arguments: argparse.Namespace) -> int:
    from ...server.supervisor import run_server

    # Worker processes inherit the flags as environment variables.
    for name, value in get_flag_pairs(arguments, Settings.model_fields):
        is_list = Settings.model_fields[name].default == []
        os.environ[f"CTCD_{name.upper()}"] = (
            json.dumps(getattr(arguments, name)) if is_list else value
        )
    settings = load_settings()
    check_api_key(settings)
    run_server(settings)
    return 0
