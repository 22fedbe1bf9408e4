"""UTF-8 text files, with or without a BOM: alphabets, word lists and manifests."""

from pathlib import Path

from ..errors import StartupError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StartupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise StartupError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def read_lines(path: Path) -> list[str]:
    """Return the non-empty lines without stripping them, since a single space is a valid token."""
    return [line for line in read_text(path).split("\n") if line]


def read_entries(path: Path) -> frozenset[str]:
    """Return the stripped, non-blank lines. Raise `StartupError` if there are none."""
    entries = frozenset(filter(None, map(str.strip, read_lines(path))))
    if not entries:
        raise StartupError(f"{path} is empty; expected one entry per line.")
    return entries
