"""Tokens that contain only some bytes of a UTF-8 character.

Such a byte is named `<0xE2>` in `Alphabet.tokens`, and is a lone surrogate in
`Alphabet.normalized_tokens`.
"""

import re

_BYTE_NAME = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
# Byte-level BPE writes a printable Latin-1 byte as itself, and the others as U+0100 onwards.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_LEVEL_SYMBOLS = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}


def escape_bytes(data: bytes) -> str:
    """Decode `data` as ASCII, with a lone surrogate for each other byte."""
    return data.decode("ascii", "surrogateescape")


def has_escaped_bytes(text: str) -> bool:
    return bool(_ESCAPED_BYTE.search(text))


def parse_byte_names(token: str) -> str:
    """Replace each name such as `<0xE2>` with its escaped byte."""
    if "<0x" not in token:
        return token
    return _BYTE_NAME.sub(lambda match: escape_bytes(bytes.fromhex(match[1])), token)


def format_byte_names(text: str) -> str:
    """Replace each escaped byte with its name."""
    return _ESCAPED_BYTE.sub(lambda match: f"<0x{ord(match[0]) & 0xFF:02X}>", text)


def encode_token(token: str) -> bytes:
    """Return the UTF-8 bytes that an entry of `Alphabet.tokens` adds to a text."""
    return parse_byte_names(token).encode(errors="surrogateescape")


def decode_byte_level(token: str) -> str:
    """Convert a byte-level BPE token such as `ĠcafÃ` to ` caf<0xC3>`; keep any other token."""
    if not BYTE_LEVEL_SYMBOLS.keys() >= set(token):
        return token
    data = bytes(map(BYTE_LEVEL_SYMBOLS.__getitem__, token))
    return format_byte_names(data.decode(errors="surrogateescape"))
