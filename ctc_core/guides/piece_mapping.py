"""Detection of language models over word pieces, and mapping of their words to token ids."""

from collections.abc import Mapping

from ctc_core._kernels.frames import Floats
from ctc_core.errors import GuideError
from ctc_core.interrupt import iter_interruptible
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.byte_pieces import parse_byte_names
from ctc_core.text.merging import MergedAlphabet
from ctc_core.text.unicode import normalize_unicode
from ctc_core.text.vocabulary import convert_token, find_piece_marker

_NEMO_OFFSET = 100  # NeMo writes token id i as chr(i + 100)
_MIN_MARKED_FRACTION = 0.1  # a word model may contain a few words that resemble pieces


def map_tokens_to_words(
    alphabet: Alphabet, words: Mapping[str, int], unigrams: Floats
) -> dict[int, int]:
    """Map each token id that the model contains to its word id; empty unless it is a piece model.

    Of the tokens that the alphabet merges, the one with the highest score in `unigrams` is used.
    """
    base = alphabet.base if isinstance(alphabet, MergedAlphabet) else alphabet
    pairs = _match_nemo_ids(base, words) or _match_piece_texts(base, words)
    targets = (
        alphabet.targets.tolist() if isinstance(alphabet, MergedAlphabet) else range(len(base))
    )
    return {targets[token]: word for token, word in sorted(pairs, key=lambda p: unigrams[p[1]])}


def _match_nemo_ids(alphabet: Alphabet, words: Mapping[str, int]) -> list[tuple[int, int]]:
    """Return (token id, word id) pairs if `words` are NeMo-encoded token ids, else no pairs.

    Such a model resembles a character model, so the interpretation with the larger overlap with the
    alphabet is selected.
    """
    columns = [i for i in range(len(alphabet)) if i != alphabet.blank or alphabet.blank_has_id]
    if not alphabet.normalizes_spaces or not all(
        len(word) == 1 and 0 <= ord(word) - _NEMO_OFFSET < len(columns) for word in words
    ):
        return []
    model_characters = set("".join(words).lower())
    characters = set("".join(alphabet.characters).lower())
    character_overlap = len(model_characters & characters) / len(model_characters | characters)
    if len(words) / len(columns) <= character_overlap:
        return []
    return [(columns[ord(word) - _NEMO_OFFSET], index) for word, index in words.items()]


def _match_piece_texts(alphabet: Alphabet, words: Mapping[str, int]) -> list[tuple[int, int]]:
    """Return (token id, word id) pairs if `words` are marked word pieces, else no pairs."""
    marker, marked_count = find_piece_marker(words)
    if not marker:
        return []
    pairs = []
    for word, index in iter_interruptible(words.items()):
        text = normalize_unicode("NFD", parse_byte_names(convert_token(word, marker)))
        forms = map(alphabet.columns.get, (text, text.upper(), text.lower()))
        pairs += [(token, index) for token in next(filter(None, forms), ())]
    matched_count = len({index for _, index in pairs})
    if alphabet.has_pieces and 2 * matched_count > len(words):
        return pairs
    if marked_count < _MIN_MARKED_FRACTION * len(words):
        return []
    raise GuideError(
        f"The language model is over word pieces marked with {marker!r}, but only {matched_count} "
        f"of its {len(words)} pieces are tokens of the alphabet; use a model that was trained with "
        "the same tokenizer, or one over words."
    )
