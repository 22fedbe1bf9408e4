"""`Alphabet`: conversion between text and token ids."""

import codecs
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count

from ctc_core.errors import AlphabetError, LabelError
from ctc_core.interrupt import iter_interruptible
from ctc_core.text import vocabulary
from ctc_core.text.byte_pieces import (
    encode_token,
    escape_bytes,
    has_escaped_bytes,
    parse_byte_names,
)
from ctc_core.text.unicode import describe_character, normalize_unicode
from ctc_core.text.word_boundaries import collapse_space_runs, find_kept_indices, normalize_spaces
from ctc_core.types import NO_DELIMITER, TokenIds

MAX_TOKEN_LENGTH = 256
_PADDLE_HINT = (
    " If the blank is first and a space last, as in PaddleOCR, set blank 0 and space ' '."
)


class Alphabet:
    """The text of each column of a matrix. A token may have several characters.

    `tokens` is a list in column order or a map from token to column. It has one entry per column,
    or omits the blank if `classes`, the number of columns, is specified. `space` is the token or
    marker that represents a space. Special tokens such as `<s>` have no text.

    If spaces come from word markers, `normalizes_spaces` is true: a decoded text has no leading,
    trailing or repeated spaces, whichever markers its tokens contain. `delimiter` is then the
    marker's column, provided that no other token contains a space.
    """

    # Stored only if `classes` was omitted, for `fit_class_count`.
    _constructor_arguments: tuple[tuple[str, ...], int, str | None] | None = None

    def __init__(
        self,
        tokens: Iterable[str] | Mapping[str, int],
        *,
        classes: int | None = None,
        blank: int | None = None,
        space: str | None = None,
    ) -> None:
        texts = vocabulary.list_tokens_by_column(tokens)
        if classes is None and blank is not None:
            self._constructor_arguments = tuple(texts), blank, space
        classes = len(texts) if classes is None else classes
        if len(texts) == classes - 2 and " " not in texts and space == " ":
            texts.append(" ")
            space = ""  # PaddleOCR's space is a character, not a word marker
        if not classes or len(texts) not in (classes, classes - 1):
            hint = _PADDLE_HINT if len(texts) == classes - 2 and " " not in texts else ""
            raise AlphabetError(
                f"The alphabet has {len(texts)} tokens, but there are {classes} classes; "
                f"expected {classes} tokens, or {classes - 1} without the blank.{hint}"
            )
        if (max_length := max(map(len, texts), default=0)) > MAX_TOKEN_LENGTH:
            raise AlphabetError(
                f"The alphabet has a token of {max_length} characters; the limit is "
                f"{MAX_TOKEN_LENGTH}."
            )
        if blank is None:
            if len(texts) < classes:
                raise AlphabetError(
                    f"The alphabet has {len(texts)} tokens for {classes} classes, so it omits the "
                    "blank; specify its column: blank 0 for the first, -1 for the last."
                )
            blank = vocabulary.find_blank(texts)
        if not -classes <= blank < classes:
            raise AlphabetError(f"The blank is column {blank}, but there are {classes} classes.")
        blank %= classes
        if len(texts) < classes:
            texts.insert(blank, "")
        vocabulary.check_blank(texts, blank)
        space = vocabulary.find_space(texts, blank) if space is None else space
        self.blank_has_id = bool(texts[blank])  # whether the model's tokenizer contains the blank
        texts[blank] = ""
        if space and not any(space in text for text in texts):
            raise AlphabetError(
                f"space is {space!r:.40}, but no token of the alphabet contains that marker."
            )
        texts = [vocabulary.convert_token(text, space) for text in iter_interruptible(texts)]
        self.marker = space
        self._set_tokens(texts, blank, has_marker=bool(space))

    def _set_tokens(self, texts: list[str], blank: int, *, has_marker: bool) -> None:
        """Store the token `texts`, and derive the word marker convention and other properties."""
        self.tokens, self.blank = tuple(texts), blank
        self.has_special_tokens = texts.count("") > 1
        pieces = [text for text in texts if len(text) > 1]
        self.marks_word_starts = any(text[0] == " " for text in pieces)
        word_end_count = sum(text[-1] == " " for text in pieces)
        is_majority = 2 * word_end_count > len(texts) - texts.count("")
        self.marks_word_ends = not self.marks_word_starts and (
            is_majority or (has_marker and word_end_count > 0)
        )
        self.normalizes_spaces = has_marker or self.marks_word_starts or self.marks_word_ends
        has_delimiter = self.normalizes_spaces and [text for text in texts if " " in text] == [" "]
        self.delimiter = texts.index(" ") if has_delimiter else NO_DELIMITER
        self.has_pieces = bool(pieces)
        # An estimate that includes the lazily built indexes.
        self.nbytes = (1 << 16) + 500 * len(texts) + 20 * sum(map(len, pieces))
        self.has_byte_pieces = has_escaped_bytes("".join(map(parse_byte_names, pieces)))

    def __len__(self) -> int:
        return len(self.tokens)

    def fit_class_count(self, class_count: int) -> "Alphabet":
        """Return the alphabet for a matrix with `class_count` columns, or raise `AlphabetError`.

        If the alphabet was constructed with `blank` and without `classes`, one extra column means
        that its tokens omit the blank.
        """
        if class_count == len(self):
            return self
        if class_count == len(self) + 1 and self._with_inserted_blank:
            return self._with_inserted_blank
        hint = "; if the tokens omit the blank, specify its column as 'blank' (-1 for the last)"
        raise AlphabetError(
            f"The alphabet has {len(self)} tokens, but there are {class_count} classes"
            f"{hint * (class_count == len(self) + 1)}."
        )

    def decode(self, token_ids: Iterable[int]) -> str:
        """Return the text of `token_ids`, a label without blanks."""
        TokenIds.check_blank(token_ids, self.blank)
        return self.join_texts(self.decode_tokens(token_ids))

    def decode_tokens(self, token_ids: Iterable[int]) -> list[str]:
        """Return each token's text. A character split across byte pieces belongs to the last."""
        tokens = self.tokens
        if not self.has_byte_pieces:
            return [tokens[token] for token in token_ids]
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        pieces = [encode_token(tokens[token]) for token in token_ids]
        return [
            decoder.decode(piece, final=position == len(pieces))
            for position, piece in enumerate(pieces, 1)
        ]

    def join_texts(self, texts: Iterable[str]) -> str:
        """Concatenate token `texts`, and normalize spaces if they come from word markers."""
        text = "".join(texts)
        return normalize_spaces(text) if self.normalizes_spaces else text

    def find_joined_indices(self, characters: str) -> Sequence[int]:
        """Return the indices of the `characters` that `join_texts` keeps."""
        if self.normalizes_spaces:
            return find_kept_indices(characters, " ")
        return range(len(characters))

    def encode(self, text: str) -> list[int]:
        """Tokenize `text`, preferring the longest tokens with which it can be completed.

        `text` may be in any Unicode normalization form. Raise `LabelError` if it has no
        tokenization.
        """
        canonical = self.normalize_text(text)
        if self._standalone_characters.issuperset(canonical):
            return TokenIds.from_iterable(
                map(self._character_ids.__getitem__, canonical), self.blank
            )
        decomposed, max_offset = normalize_unicode("NFD", canonical), 0
        for token_string, text_offset in self._iter_token_strings(canonical):
            ids, reached_offset = self._tokenize_longest_first(token_string)
            if ids is not None:
                return TokenIds.from_iterable(ids, self.blank)
            max_offset = max(max_offset, reached_offset - text_offset)
        position = len(normalize_unicode("NFC", decomposed[: max_offset + 1])) - 1
        raise LabelError(
            f"The alphabet cannot encode {describe_character(canonical[position])} at position "
            f"{position} of the text."
        )

    def encode_unambiguous(self, texts: Collection[str]) -> dict[str, list[int]]:
        """Map canonical `texts` to token ids, one token per character.

        A text is omitted if it is empty, or may have any other tokenization.
        """
        used_characters = self._standalone_characters.intersection("".join(texts))
        ids = {
            c: self._character_ids[c] for c in used_characters if self.has_unique_tokenization(c)
        }
        unambiguous_texts = filter(set(ids).issuperset, filter(None, texts))
        return {
            text: list(map(ids.__getitem__, text))
            for text in iter_interruptible(unambiguous_texts, interval=8)
        }

    def canonicalize(self, text: str) -> str:
        """Return `text` in the form in which characters are compared."""
        return normalize_unicode("NFC", text)

    def normalize_text(self, text: str) -> str:
        """Return `text` in the form in which whole texts are compared, with normalized spaces."""
        return self.join_texts([self.canonicalize(text)])

    def get_output_text(self, text: str) -> str:
        """Return a token's `text` as it appears in a result."""
        return text

    def find_encodable_form(self, text: str) -> str | None:
        """Return `text` as a concatenation of `normalized_tokens`, or None if it is unencodable."""
        canonical = self.normalize_text(text)
        if self._character_tokens.issuperset(canonical):
            return canonical
        try:
            return self.join_texts([self.normalized_tokens[token] for token in self.encode(text)])
        except LabelError:
            return None

    def find_encodable_word_form(self, text: str) -> str | None:
        """Return the encodable form of a substring of a text, or None.

        Its tokens may extend beyond it, as the token "the " does for the word "the".
        """
        canonical = self.normalize_text(text)
        if self.characters.issuperset(canonical):
            return canonical
        return self.find_encodable_form(text)

    def find_encodable_case_form(self, text: str) -> str | None:
        """Return the encodable word form of `text`, else of its upper case, else its lower case."""
        find_form = self.find_encodable_word_form
        return find_form(text) or find_form(text.upper()) or find_form(text.lower())

    def iter_token_matches(self, decomposed: str, start: int) -> Iterator[tuple[int, list[int]]]:
        """Yield (end offset, columns) for each token at `start` in an NFD text, longest first."""
        for length in self._token_lengths.get(decomposed[start], ()):
            end = start + length
            if end <= len(decomposed) and (ids := self.columns.get(decomposed[start:end])):
                yield end, ids

    def has_unique_tokenization(self, text: str) -> bool:
        """Return True only if `text` has at most one tokenization, up to redundant delimiters."""
        if self.has_byte_pieces or (self.normalizes_spaces and self.delimiter == NO_DELIMITER):
            return False
        ambiguous = self._ambiguous_characters
        return not ambiguous or ambiguous.isdisjoint(
            normalize_unicode("NFD", self.canonicalize(text))
        )

    @cached_property
    def is_unambiguous(self) -> bool:
        """True only if no text has more than one tokenization."""
        return self.has_unique_tokenization("") and not self._ambiguous_characters

    @cached_property
    def normalized_tokens(self) -> tuple[str, ...]:
        """The tokens in NFC. A byte piece is represented by its escaped byte."""
        texts = (
            normalize_unicode("NFC", parse_byte_names(text))
            for text in iter_interruptible(self.tokens)
        )
        return tuple(map(collapse_space_runs, texts) if self.normalizes_spaces else texts)

    @cached_property
    def characters(self) -> frozenset[str]:
        return frozenset("".join(self.normalized_tokens))

    @cached_property
    def max_token_length(self) -> int:
        return max(1, *map(len, self.normalized_tokens))

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        """The columns of each token, keyed by its text in NFD. `encode` uses the last column.

        Tokens that are already in NFC sort last, in column order, because PaddleOCR trains on the
        last column of a duplicated token.
        """
        columns = defaultdict(list)
        order = sorted(range(len(self)), key=lambda i: self.tokens[i] == self.normalized_tokens[i])
        for token in iter_interruptible(order):
            if self.normalized_tokens[token]:
                columns[normalize_unicode("NFD", self.normalized_tokens[token])].append(token)
        return dict(columns)

    @cached_property
    def byte_columns(self) -> dict[bytes, list[int]]:
        """The columns of each token that contains a partial character, keyed by its bytes."""
        columns = defaultdict(list)
        for token, text in iter_interruptible(enumerate(self.normalized_tokens)):
            if has_escaped_bytes(text):
                columns[encode_token(text)].append(token)
        return dict(columns)

    @cached_property
    def _with_inserted_blank(self) -> "Alphabet | None":
        if self._constructor_arguments is None:
            return None
        tokens, blank, space = self._constructor_arguments
        return Alphabet(tokens, classes=len(tokens) + 1, blank=blank, space=space)

    @cached_property
    def _token_lengths(self) -> dict[str, list[int]]:
        """The lengths of the NFD tokens that start with each character, in descending order."""
        lengths = defaultdict(set)
        for text in iter_interruptible(self.columns):
            lengths[text[0]].add(len(text))
        return {
            first: sorted(token_lengths, reverse=True) for first, token_lengths in lengths.items()
        }

    @cached_property
    def _character_ids(self) -> dict[str, int]:
        last_columns = (ids[-1] for ids in self.columns.values())
        return {
            self.normalized_tokens[token]: token
            for token in last_columns
            if len(self.normalized_tokens[token]) == 1
        }

    @cached_property
    def _character_tokens(self) -> frozenset[str]:
        return frozenset(self._character_ids)

    @cached_property
    def _standalone_characters(self) -> frozenset[str]:
        """The single-character tokens that occur in no longer token."""
        pieces = "".join(text for text in self.normalized_tokens if len(text) > 1)
        return frozenset() if " " in pieces else self._character_tokens.difference(pieces)

    @cached_property
    def _ambiguous_characters(self) -> frozenset[str]:
        """A set that intersects the characters of every text with several tokenizations.

        Two tokenizations either differ in a duplicated token, or one starts a token in the middle
        of a token of the other.
        """
        duplicated = {text[-1] for text, ids in self.columns.items() if len(ids) > 1}
        inner = set("".join(text[1:] for text in self.columns))
        return frozenset(duplicated | inner.intersection(text[0] for text in self.columns))

    def _iter_token_strings(self, text: str) -> Iterator[tuple[str, int]]:
        """Yield the results of `_iter_marked_strings` for `text` in NFD.

        Byte pieces replace the characters that occur in no token and, in a second attempt, all
        characters that are not tokens themselves.
        """
        if not self.has_byte_pieces:
            yield from self._iter_marked_strings(normalize_unicode("NFD", text))
            return
        for available in (self.characters, self._character_tokens):
            escapes = {
                ord(character): escape_bytes(character.encode(errors="replace"))
                for character in set(text) - available
            }
            yield from self._iter_marked_strings(normalize_unicode("NFD", text.translate(escapes)))

    def _iter_marked_strings(self, text: str) -> Iterator[tuple[str, int]]:
        """Yield each string that `join_texts` maps to `text`, and the offset of `text` in it."""
        if text and self.marks_word_starts:
            yield " " + text, 1
        if text and self.marks_word_ends:
            yield text + " ", 0
        yield text, 0
        if text and self.marks_word_starts:  # a piece may also contain the next word's marker
            yield from ((f" {text} ", 1), (text + " ", 0))

    def _tokenize_longest_first(self, decomposed: str) -> tuple[Sequence[int] | None, int]:
        """Tokenize an NFD text by depth-first search.

        Return the token ids, or None on failure, and the maximum offset that the search reached.
        """
        offsets, ids, dead_ends = [0], [self.blank], set[int]()
        for _ in iter_interruptible(count()):
            if not offsets or offsets[-1] == len(decomposed):
                break
            offset = offsets[-1]
            matches = self.iter_token_matches(decomposed, offset)
            if self.normalizes_spaces and decomposed[offset - 1 : offset] == " ":
                # Adjacent markers collapse, so the next token may repeat this one.
                matches = chain(matches, self.iter_token_matches(decomposed, offset - 1))
            for end, columns in matches:
                if end > offset and end not in dead_ends:
                    offsets.append(end)
                    ids.append(columns[-1])
                    break
            else:
                dead_ends.add(offsets.pop())
                ids.pop()
        return (ids[1:], len(decomposed)) if offsets else (None, max(dead_ends))
