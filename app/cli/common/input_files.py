"""Input files (images, PDF files and matrices), and the operation and options for each type."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...errors import MalformedInputError, StartupError
from ...service.options import (
    DECODE,
    DOCUMENT,
    IMAGE_OPTIONS,
    MATRIX_OPTIONS,
    RECOGNIZE,
    Operation,
    Options,
)
from .directory_tree import scan_directory

DOCUMENT_OPTIONS = ("pages", "text_layer", "password")
_MATRIX_SUFFIX = ".npy"
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".heic", ".heif")
INPUT_SUFFIXES = (".png", *_PHOTO_SUFFIXES, ".tif", ".tiff", ".bmp", ".gif", ".pdf", _MATRIX_SUFFIX)


def has_input_suffix(name: str) -> bool:
    return name.lower().endswith(INPUT_SUFFIXES)


def get_file_operation(path: Path) -> Operation:
    """Return `DECODE` for a matrix file and `RECOGNIZE` for any other."""
    return DECODE if path.suffix.lower() == _MATRIX_SUFFIX else RECOGNIZE


def expand_directories(paths: Iterable[Path]) -> list[Path]:
    """Replace each directory with its input files and its inaccessible entries.

    An inaccessible entry may have held inputs, and the attempt to read it reports the cause.
    """
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        tree = scan_directory(path)
        entries = [file for file in tree.files if has_input_suffix(file.name)] + tree.inaccessible
        if not entries:
            raise build_no_inputs_error(path)
        files += sorted(entries)
    return files


def build_no_inputs_error(directory: Path) -> StartupError:
    return StartupError(f"{directory} contains no images, PDF files or .npy files.")


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise MalformedInputError(f"Cannot read the file: {error.strerror}.") from None


class InputOptions(NamedTuple):
    """The validated options of a run, for each type of input."""

    matrix: Options
    image: Options
    document: Options
    """Only the `DOCUMENT_OPTIONS`."""

    @classmethod
    def parse_fields(cls, fields: Mapping[str, Any], paths: Sequence[Path]) -> Self:
        """Validate `fields` for the types of input in `paths`.

        In a run with both types, matrix options do not apply to the images, image options do not
        apply to the matrices, and `model` does not apply to matrices that have an `alphabet`.
        """
        operations = set(map(get_file_operation, paths))
        matrix_fields, image_fields = dict(fields), dict(fields)
        if operations != {RECOGNIZE}:
            image_fields = _omit_fields(fields, *MATRIX_OPTIONS)
        document_fields = {name: image_fields.pop(name, None) for name in DOCUMENT_OPTIONS}
        if RECOGNIZE in operations:
            matrix_fields = _omit_fields(fields, *IMAGE_OPTIONS, *DOCUMENT_OPTIONS)
            if "alphabet" in fields:
                matrix_fields.pop("model", None)
        return cls(
            DECODE.parse_options(matrix_fields, from_text=True),
            RECOGNIZE.parse_options(image_fields, from_text=True),
            DOCUMENT.parse_options(document_fields),
        )

    def get_file_options(self, path: Path) -> Options:
        return self.matrix if get_file_operation(path) is DECODE else self.image

    def build_document_options(self) -> Options:
        """Return the options for `DOCUMENT`. Raise `RequestError` if one needs a single text."""
        fields = self.image.model_dump(exclude_unset=True)
        return DOCUMENT.parse_options(fields | self.document.model_dump(exclude_unset=True))

    def select_operation(
        self, path: Path, data: object, *, as_document: bool = False
    ) -> tuple[Operation, Options]:
        """Return the operation and options for the file at `path`, whose content is `data`.

        An image is one text, unless it has pages, `pages` is set, or `as_document` is true.
        """
        from ...sources.file_formats import is_paged_document

        operation = get_file_operation(path)
        if (
            operation is RECOGNIZE
            and isinstance(data, bytes)
            and (as_document or self.document.pages or is_paged_document(data))
        ):
            return DOCUMENT, self.build_document_options()
        return operation, self.get_file_options(path)


def _omit_fields(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
