"""Label files: tab-, comma- or semicolon-separated, written by hand or saved by a spreadsheet."""

import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import StartupError
from ...sources.text_files import read_text
from ..common.input_files import INPUT_SUFFIXES, has_input_suffix
from ..common.terminal import print_warning

# The cells of each non-empty row, by the number of the row's first line.
type _Table = dict[int, list[str]]

_DELIMITERS = "\t;,"
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_LABEL_COLUMN = re.compile(
    r"label|text|transcript(ion)?|(ground.?)?truth|gt|words|sentence", re.IGNORECASE
)
_FILE_COLUMN = re.compile(
    r"[\W_]*((file|image|img|picture|photo|audio|path|name|id)s?[\W_]*)+", re.IGNORECASE
)
_FILE_EXTENSION = re.compile(r"\.\d*[a-z][a-z\d]*$", re.IGNORECASE)
_FORMAT_HINT = "each row must have a file name, a tab or a comma, then the text"
_QUOTING_HINT = "enclose the whole text in quotes, and double the quotes inside it"


class _Row(NamedTuple):
    line_number: int
    name: str
    cells: list[str]


class LabelFile(NamedTuple):
    """The header, and the cells by file name. Both exclude the column of file names."""

    path: Path
    header: list[str]
    rows: dict[str, list[str]]

    def get_labels(self, column_name: str | None) -> dict[str, str]:
        """Return the labels by file name, from `column_name` or else from the inferred column."""
        column = self._find_column(column_name) if column_name else self._infer_label_column()
        for name, cells in self.rows.items():
            if len(cells) > max(len(self.header), column + 1):
                raise StartupError(
                    f"{self.path}: the row of {name} has more columns than the header "
                    f"({len(cells) + 1} > {len(self.header) + 1}); quote any text that contains "
                    "the delimiter."
                )
        labels = {name: "".join(cells[column : column + 1]) for name, cells in self.rows.items()}
        return {name: label.replace("\N{NO-BREAK SPACE}", " ") for name, label in labels.items()}

    def _find_column(self, column_name: str) -> int:
        names = [name.casefold() for name in self.header]
        if column_name.casefold() not in names:
            raise StartupError(
                f"--label-column: {self.path} has no column '{column_name}' other than that of "
                "the file names."
            )
        return names.index(column_name.casefold())

    def _infer_label_column(self) -> int:
        """Return the only column with a typical label name, or else the only non-empty one."""
        filled = {index for cells in self.rows.values() for index, cell in enumerate(cells) if cell}
        named = {index for index, name in enumerate(self.header) if _LABEL_COLUMN.fullmatch(name)}
        candidates = named or filled
        if not candidates & filled:
            raise StartupError(f"{self.path} has no text; {_FORMAT_HINT}.")
        if len(candidates) == 1:
            return min(candidates)
        if len(self.header) > 1:
            choices = ", ".join(filter(None, self.header))
            raise StartupError(
                f"{self.path}: the label column is ambiguous; set --label-column to one of "
                f"{choices}."
            )
        longest_row = max(self.rows, key=lambda name: len(self.rows[name]))
        raise StartupError(
            f"{self.path}: the row of {longest_row} has more than two columns; add a header that "
            "names one 'text', or quote any text that contains the delimiter."
        )


def read_label_file(path: Path) -> LabelFile:
    """Parse the file at `path`. Of the rows above the first file name, the last is the header."""
    table = _read_table(path)
    name_counts = Counter(
        index for row in table.values() for index, cell in enumerate(row) if has_input_suffix(cell)
    )
    column = max(sorted(name_counts), key=name_counts.__getitem__, default=0)
    preamble: list[_Row] = []
    rows: dict[str, list[str]] = {}
    for line_number, row in table.items():
        name, cells = "".join(row[column : column + 1]), row[:column] + row[column + 1 :]
        if has_input_suffix(name):
            if rows.setdefault(name.replace("\\", "/"), cells) != cells:
                raise StartupError(
                    f"{path}, line {line_number}: {name} is listed above with different text."
                )
        elif rows or any(map(has_input_suffix, re.split(r"[\s,;]", name))):
            raise _build_file_name_error(path, line_number, name)
        else:
            preamble.append(_Row(line_number, name, cells))
    if not rows:
        raise StartupError(
            f"{path} lists no file name with an extension such as .png; {_FORMAT_HINT}."
        )
    _check_preamble(path, preamble)
    return LabelFile(path, preamble[-1].cells if preamble else [], rows)


def _check_preamble(path: Path, preamble: list[_Row]) -> None:
    """Report each row that may be a label: all but a recognized header and the titles above it."""
    for row in reversed(preamble):
        if _is_header(row):
            return
        if any(row.cells) and _FILE_EXTENSION.search(row.name):
            raise _build_file_name_error(path, row.line_number, row.name)
        text = " ".join([row.name, *row.cells]).strip()
        print_warning(
            f"{path}, line {row.line_number}: skipped '{text[:60]}' as a title or header."
        )


def _is_header(row: _Row) -> bool:
    if _FILE_COLUMN.fullmatch(row.name):
        return True
    return not re.search(r"[\d.]", row.name) and any(map(_LABEL_COLUMN.fullmatch, row.cells))


def _build_file_name_error(path: Path, line_number: int, name: str) -> StartupError:
    return StartupError(
        f"{path}, line {line_number}: '{name[:60]}' is not a file name with a supported extension "
        f"({' '.join(INPUT_SUFFIXES)}); {_FORMAT_HINT}."
    )


def _read_table(path: Path) -> _Table:
    """Parse the file with the delimiter that separates the most file names from other cells."""
    text = read_text(path)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    unquoted_tables = {
        delimiter: _parse_table(path, text, delimiter=delimiter, quoting=csv.QUOTE_NONE)
        for delimiter in _DELIMITERS
    }
    delimiter = max(_DELIMITERS, key=lambda key: _count_file_rows(unquoted_tables[key]))
    unquoted_table = unquoted_tables[delimiter]
    if delimiter == "\t" and not _has_spreadsheet_quotes(path, unquoted_table):
        return unquoted_table
    table = _parse_table(path, text, delimiter=delimiter, skipinitialspace=True)
    if _count_file_rows(table) < _count_file_rows(unquoted_table):
        line_number = next((number for number, row in table.items() if "\n" in "".join(row)), 1)
        raise StartupError(f"{path}, line {line_number}: unterminated quote; {_QUOTING_HINT}.")
    return table


def _parse_table(path: Path, text: str, **dialect: Any) -> _Table:
    reader, table, line_number = csv.reader(io.StringIO(text), strict=True, **dialect), {}, 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while len(cells) > 2 and not cells[-1]:
                cells.pop()
            if any(cells):
                table[line_number] = cells
            line_number = reader.line_num + 1
    except csv.Error:
        message = f"{path}, line {line_number}: misplaced quote; {_QUOTING_HINT}."
        raise StartupError(message) from None
    return table


def _count_file_rows(table: _Table) -> int:
    """Count the rows that have several cells, one of which is a file name."""
    return sum(
        len(row) > 1 and any(has_input_suffix(cell.strip('"')) for cell in row)
        for row in table.values()
    )


def _has_spreadsheet_quotes(path: Path, table: _Table) -> bool:
    """Return whether the quotes in a tab-separated file are CSV quoting, and warn if ambiguous.

    Programs usually write tab-separated labels verbatim, and a label may start with a quote.
    """
    cells = [cell for row in table.values() for cell in row if '"' in cell]
    if not cells or not all(map(_QUOTED_CELL.fullmatch, cells)):
        return False
    if any('""' in cell[1:-1] or has_input_suffix(cell[1:-1]) for cell in cells):
        return True
    print_warning(
        f"{path}: quotes, as in {cells[0]}, are treated as part of the label; if they are not, "
        "save the file as CSV."
    )
    return False
