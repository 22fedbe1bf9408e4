"""The entry point of the `ctcd` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from ..errors import InferenceError, RequestError, StartupError
from .commands import evaluate, load, read, serve
from .common.terminal import print_warning

_COMMANDS = {"serve": serve, "read": read, "eval": evaluate, "load": load}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to `sys.argv[1:]`, and return the exit status."""
    # Read when NumPy loads. Idle OpenBLAS threads spin, and ctcd has threads of its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's encoding may lack some characters
    try:
        try:
            return _dispatch_command(list(sys.argv[1:] if argv is None else argv))
        finally:
            _flush_output()
    except (StartupError, RequestError, InferenceError) as error:
        print_warning(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        return 141
    except OSError as error:
        print_warning(f"I/O error: {error}")
        return 1


def _dispatch_command(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="ctcd",
        description="CTC decoding, loss and text-line recognition.",
        epilog="example: ctcd serve --model builtin",
    )
    parser.add_argument("--version", action="version", version=f"ctcd {version('ctcd')}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        command.add_arguments(
            subparsers.add_parser(
                name,
                help=command.SUMMARY,
                description=command.SUMMARY,
                epilog=command.EPILOG,
                formatter_class=argparse.RawDescriptionHelpFormatter,
                allow_abbrev=False,
            )
        )
    if not argv or argv[0] not in _COMMANDS:
        parser.parse_args(argv)  # exits with the help, the version or a usage error
        parser.error("COMMAND must be the first argument")
    # Only a parser without subparsers accepts positional arguments and flags in any order.
    arguments = subparsers.choices[argv[0]].parse_intermixed_args(argv[1:])
    exit_status: int = _COMMANDS[argv[0]].run_command(arguments)
    return exit_status


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # discard the buffer, or the interpreter's flush at exit fails again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
