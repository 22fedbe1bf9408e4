"""Detection of a vocabulary's blank, word marker and special tokens from naming conventions."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from ctc_core.errors import AlphabetError
from ctc_core.interrupt import iter_interruptible
from ctc_core.text.byte_pieces import (
    BYTE_LEVEL_SYMBOLS,
    decode_byte_level,
    format_byte_names,
    parse_byte_names,
)

_BLANK = re.compile(r"[<\[](?:pad|blank|blk|ctc[_-]?blank)[>\]]", re.IGNORECASE)
_SPECIAL = re.compile(
    rf"{_BLANK.pattern}|</?s>|<\|[\w.-]+\|>"
    r"|[<\[](?:unk|eps|[bes]os|sos/eos|cls|sep|mask|extra_id_\d+|unused\d+)[>\]]",
    re.IGNORECASE,
)
SENTENCEPIECE, BYTE_LEVEL, WORDPIECE, SUBWORD_NMT = "▁", "Ġ", "##", "@@"
# The one group that matches is the piece's marker.
_MARKED_PIECE = re.compile(r"(▁).+|(Ġ).+|(##)\w.*|.*\w(@@)|.*(</w>)")
# WordPiece's decoder puts no space before a token with one of these prefixes.
_ATTACHED_PREFIXES = (".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re")
_BLANK_PLACEHOLDERS = ("_", "-")


def list_tokens_by_column(tokens: Iterable[str] | Mapping[str, int]) -> list[str]:
    """Return `tokens`, a sequence or a map from token to column, as a list in column order."""
    if not isinstance(tokens, Mapping):
        return list(tokens)
    by_id = {column: text for text, column in tokens.items()}
    if missing := set(range(len(tokens))) - by_id.keys():
        raise AlphabetError(
            f"The alphabet's ids must run from 0 to {len(tokens) - 1}, each once, "
            f"but no token has id {min(missing)}."
        )
    return [by_id[column] for column in range(len(tokens))]


def find_blank(texts: list[str]) -> int:
    """Return the column of the only empty token, else of the only one like `<pad>`, else 0.

    Raise `AlphabetError` if two columns are plausible.
    """
    empty = [column for column, text in enumerate(texts) if not text]
    candidates = empty or [column for column, text in enumerate(texts) if _BLANK.fullmatch(text)]
    if not candidates:
        is_text = texts[0].isalnum() or texts[0].isspace()
        if is_text and texts[-1] in _BLANK_PLACEHOLDERS:
            raise _build_ambiguous_blank_error(texts, 0, len(texts) - 1)
        return 0
    if candidates[0] == 0 or len(empty) == 1:
        return candidates[0]
    if len(candidates) > 1:
        raise _build_ambiguous_blank_error(texts, *candidates[:2])
    # fairseq has a <pad> token, but its blank is <s>.
    if texts[0] == "_" or _SPECIAL.fullmatch(texts[0]):
        raise _build_ambiguous_blank_error(texts, 0, candidates[0])
    return candidates[0]


def check_blank(texts: list[str], blank: int) -> None:
    """Raise `AlphabetError` if column `blank` has text while exactly one other token is empty."""
    if texts[blank] and texts.count("") == 1 and not _BLANK.fullmatch(texts[blank]):
        raise AlphabetError(
            f"blank is column {blank}, but the alphabet's empty token is in column "
            f"{texts.index('')}; set blank to that column, or specify that column's text."
        )


def _build_ambiguous_blank_error(texts: list[str], first: int, second: int) -> AlphabetError:
    return AlphabetError(
        f"The blank could be column {first} ({texts[first][:20]!r}) or column {second} "
        f"({texts[second][:20]!r}); specify 'blank'."
    )


def find_space(texts: list[str], blank: int) -> str:
    """Return the word marker if the convention is unambiguous, else an empty string."""
    if any(" " in text for text in texts):
        return ""
    marker, _ = find_piece_marker(texts)
    if marker in ("", BYTE_LEVEL) and _is_byte_level(texts, has_marked_pieces=bool(marker)):
        return BYTE_LEVEL
    if marker not in ("", BYTE_LEVEL):
        return marker
    if "<space>" in texts:
        return "<space>"
    if SENTENCEPIECE in texts:
        return SENTENCEPIECE
    if "|" in texts and any(map(_SPECIAL.fullmatch, texts)):
        if texts[blank].lower() not in ("<pad>", "[pad]", "<s>"):  # wav2vec2's blanks
            raise AlphabetError(
                "The token '|' may be a word marker; specify 'space' as '|', or as '' for none."
            )
        return "|"
    return ""


def find_piece_marker(texts: Collection[str]) -> tuple[str, int]:
    """Return the most frequent word-piece marker in `texts` and its count, or `("", 0)`."""
    matches = map(_MARKED_PIECE.fullmatch, iter_interruptible(texts))
    counts = Counter(match[match.lastindex or 0] for match in matches if match)
    return counts.most_common(1)[0] if counts else ("", 0)


def _is_byte_level(texts: list[str], *, has_marked_pieces: bool) -> bool:
    """Return whether `texts` is a byte-level BPE vocabulary.

    `Ġ` is also a Maltese letter, so this requires pieces that start with it, or all 256 bytes.
    """
    symbols = BYTE_LEVEL_SYMBOLS.keys()
    if not (has_marked_pieces or symbols <= set(texts)):
        return False
    return symbols >= set("".join(text for text in texts if not _SPECIAL.fullmatch(text)))


def convert_token(token: str, marker: str) -> str:
    """Return the text that `token` adds under the convention of `marker`.

    A non-ASCII byte that is only part of a character is written as its name, such as `<0xE2>`.
    """
    if not token or (len(token) > 2 and token != marker and _SPECIAL.fullmatch(token)):
        return ""
    if marker == BYTE_LEVEL:
        return decode_byte_level(token)
    if marker == WORDPIECE:
        if token.startswith(marker) and token != marker:
            return token.removeprefix(marker)
        return token if token.startswith(_ATTACHED_PREFIXES) else " " + token
    if marker == SUBWORD_NMT:
        is_continued = token.endswith(marker) and token != marker
        return token.removesuffix(marker) if is_continued else token + " "
    if marker and marker in token:
        return token.replace(marker, " ")
    return format_byte_names(parse_byte_names(token)) if "<0x" in token else token
