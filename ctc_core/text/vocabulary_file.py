"""Parsers for the vocabulary files of common toolkits."""

import json
import re
from os import PathLike
from pathlib import Path

from ctc_core.errors import AlphabetError
from ctc_core.text.vocabulary import list_tokens_by_column

_NUMBERED_LINE = re.compile(r"(.*?)[ \t]+(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")
_TABLE_ROW = re.compile(r'.+[,;]"?-?[\d.]+"?[,;]*')
_JSON_START = re.compile(r'\s*(\{\s*"[^\n]*"\s*:|\[\s*"[^\n]*"\s*[,\]])')
_DISAMBIGUATION = re.compile(r"#\d+")  # Kaldi and k2 symbols that have no column


def read_vocabulary(path: str | PathLike[str]) -> list[str]:
    """Read a vocabulary file, and return its tokens in column order for `Alphabet` or `decode`.

    Supported formats: JSON with a list of tokens or a map from token to id (`vocab.json`); a token
    and its id per line (`tokens.txt`); a token and its score per line (SentencePiece's `.vocab`);
    one token per line.
    """
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        is_json = Path(path).suffix.lower() == ".json" or _JSON_START.match(text)
        return _parse_json(text) if is_json else _parse_lines(text)
    except OSError as error:
        raise AlphabetError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise AlphabetError(
            f"{path} is not UTF-8 text; save it as UTF-8, or for a SentencePiece .model pass the "
            ".vocab file."
        ) from None
    except json.JSONDecodeError as error:
        raise AlphabetError(f"{path} is not valid JSON: {error}.") from None
    except AlphabetError as error:
        raise AlphabetError(f"{path}: {error}") from None


def _parse_json(text: str) -> list[str]:
    tokens = json.loads(text)
    tokens = tokens if isinstance(tokens, dict | list) else [tokens]
    ids = tokens.values() if isinstance(tokens, dict) else ()
    if any(type(token) is not str for token in tokens) or any(type(i) is not int for i in ids):
        raise AlphabetError("The JSON must be a list of tokens, or a map from token to id.")
    return list_tokens_by_column(tokens)


def _parse_lines(text: str) -> list[str]:
    # A line that consists of one whitespace character is a token.
    lines = [line.rstrip(" \t") or line for line in text.split("\n")]
    lines = [line for line in lines if line.strip(" \t") or len(line) == 1]
    if not lines:
        raise AlphabetError("The file has no tokens.")
    matches = list(map(_NUMBERED_LINE.fullmatch, lines))
    rows = [(match[1] or " ", float(match[2])) for match in matches if match]
    if 2 * len(rows) <= len(lines):
        if 2 * sum(bool(_TABLE_ROW.fullmatch(line)) for line in lines) > len(lines):
            raise AlphabetError(
                "Separate each token from its number with a space or a tab, not a comma or "
                "semicolon."
            )
        return lines
    if len(rows) < len(lines):
        unnumbered = lines[matches.index(None)]
        raise AlphabetError(
            f"The line {unnumbered[:40]!r} has no number, but {len(rows)} of {len(lines)} lines "
            "have one."
        )
    if all(score <= 0 for _, score in rows):
        return [token for token, _ in rows]
    rows.sort(key=lambda row: row[1])
    while len(rows) > 1 and _DISAMBIGUATION.fullmatch(rows[-1][0]):
        rows.pop()
    rows = [("", 0), *rows] if rows[0][1] == 1 else rows  # id 0 is reserved for the blank
    if [column for _, column in rows] != list(range(len(rows))):
        raise AlphabetError(
            f"The numbers are not the ids 0 to {len(rows) - 1}. If they are counts, as in "
            "fairseq, list all of the model's tokens in column order, one per line."
        )
    return [token for token, _ in rows]
