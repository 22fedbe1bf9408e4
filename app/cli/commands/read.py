"""`ctcd read`."""

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path

from ...errors import StartupError
from ...exporters.registry import FORMATS_BY_NAME, JSON, TEXT, OutputFormat
from ...service.options import DECODE, IMAGE_OPTIONS
from ..common.input_files import (
    DOCUMENT_OPTIONS,
    InputOptions,
    expand_directories,
    get_file_operation,
)
from ..common.option_flags import (
    LOCAL_FLAG_OVERRIDES,
    add_detector_flag,
    add_option_flags,
    collect_option_fields,
)
from ..common.terminal import StandardOutput, create_progress_bar

SUMMARY = "Recognize images and PDF files, and decode .npy matrices, without a server."
EPILOG = """\
json has one line for each file, and ndjson one for each page. hocr and markdown are one document
with all pages. pdf is a searchable copy of one file. The exit status is 1 if any file or page
failed, or had no match for a hard guide.

examples:
  ctcd read receipt.jpg
  ctcd read scan.pdf --format pdf > searchable.pdf
  ctcd read report.pdf --pages 1-3 --format markdown --password-file secret.txt
  ctcd read plates/ --pattern '[A-Z]{3}[0-9]{4}' --ignore ' -' --json
  ctcd read logits.npy --alphabet abcdefghijklmnopqrstuvwxyz --blank -1 --n-best 3"""

# With only these options, an image has the same text as a document and as a single reading.
_LINE_INDEPENDENT_OPTIONS = frozenset(("model", "find", *IMAGE_OPTIONS, *DOCUMENT_OPTIONS))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [options]"
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="An image, a PDF file, a [frames, classes] .npy matrix, or a directory of them.",
    )
    parser.add_argument("--format", choices=FORMATS_BY_NAME, help=f"Default: {TEXT.name}.")
    add_detector_flag(parser)
    add_option_flags(parser, LOCAL_FLAG_OVERRIDES)


def run_command(arguments: argparse.Namespace) -> int:
    from ..common import local_service
    from ..reading import ReadRun

    paths, fields = expand_directories(arguments.files), collect_option_fields(arguments)
    output_format = _select_output_format(arguments, paths)
    _check_standard_output(output_format, paths)
    InputOptions.parse_fields(fields, paths)  # report invalid flags before any model download
    service, fields = local_service.create_service(fields, paths, arguments.detector)
    # A document is decoded line by line, which takes less memory.
    as_document = output_format.requires_pages or (
        not output_format.includes_details and fields.keys() <= _LINE_INDEPENDENT_OPTIONS
    )
    show_file_names = len(paths) > 1 or paths != arguments.files
    with (
        output_format.writer_class(StandardOutput(), show_file_names=show_file_names) as writer,
        create_progress_bar(len(paths)) as progress_bar,
    ):
        run = ReadRun(
            service,
            InputOptions.parse_fields(fields, paths),
            writer,
            progress_bar,
            as_document=as_document,
            continue_on_error=output_format.streams_pages,
        )
        run.process_files(paths)
    return int(run.has_failed)


def _select_output_format(arguments: argparse.Namespace, paths: list[Path]) -> OutputFormat:
    output_format = FORMATS_BY_NAME.get(arguments.format, JSON if arguments.json else TEXT)
    if arguments.json and output_format is not JSON:
        raise StartupError(f"--json conflicts with --format {output_format.name}; use only one.")
    matrix_path = next((path for path in paths if get_file_operation(path) is DECODE), None)
    if output_format.requires_pages and matrix_path:
        raise StartupError(
            f"--format {output_format.name} requires page coordinates, but {matrix_path} is a "
            "matrix; use --json."
        )
    if output_format.is_binary and len(paths) > 1:
        raise StartupError(
            f"--format {output_format.name} converts one file, but there are {len(paths):,} "
            "inputs; run the command once for each."
        )
    return output_format


def _check_standard_output(output_format: OutputFormat, paths: list[Path]) -> None:
    """Reject a terminal for a binary format, and a redirection to one of the inputs."""
    if output_format.is_binary and sys.stdout.isatty():
        raise StartupError(
            f"--format {output_format.name} is binary, and standard output is a terminal; "
            f"append '> output.{output_format.name}'."
        )
    for path in paths:
        with suppress(OSError):  # an inaccessible input is reported when it is read
            if path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno())):
                raise StartupError(f"Standard output is the input {path}; use another file.")
