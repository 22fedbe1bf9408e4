"""All token sequences that decode to one text, as the arcs of an automaton."""

from collections import defaultdict
from typing import NamedTuple

from ctc_core.interrupt import iter_interruptible
from ctc_core.scoring.graph import Arc
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.unicode import normalize_unicode

_MAX_CHARACTER_BYTES = 4

type _Transitions = defaultdict[int, list[tuple[int, int]]]  # (target, token) by source state


class Tokenizations(NamedTuple):
    """An automaton whose arcs, apart from self-loops, are in topological order."""

    arcs: list[Arc]
    starts: list[int]
    ends: list[int]

    def reverse_arcs(self) -> "Tokenizations":
        arcs = [(target, source, token) for source, target, token in self.arcs[::-1]]
        return Tokenizations(arcs, self.ends, self.starts)


def find_tokenizations(alphabet: Alphabet, text: str) -> Tokenizations | None:
    """Return the tokenizations of `text`, or None if the lattice of one label covers them all.

    State `stride * i + k` has consumed i characters of the text in NFD, and k bytes of the next.
    With word markers, the text is padded with spaces. Paths start after the first and may end
    before the last, and a token may repeat the space that precedes it.
    """
    if alphabet.has_unique_tokenization(text) or (alphabet.has_byte_pieces and "\ufffd" in text):
        return None
    text, has_markers = alphabet.normalize_text(text), alphabet.normalizes_spaces
    padded = (f" {text} " if text else " ") if has_markers else text
    decomposed = normalize_unicode("NFD", padded)
    stride = _MAX_CHARACTER_BYTES if alphabet.has_byte_pieces else 1

    transitions: _Transitions = defaultdict(list)
    for index in iter_interruptible(range(len(decomposed))):
        for end, tokens in alphabet.iter_token_matches(decomposed, index):
            transitions[stride * index] += [(stride * end, token) for token in tokens]
    if alphabet.has_byte_pieces:
        _add_byte_transitions(alphabet, padded, transitions)

    start, last = stride * has_markers, stride * len(decomposed)
    arcs, reached = list[Arc](), {start}
    for source in iter_interruptible(range(start, last + 1)):
        if source not in reached:
            continue
        outgoing = transitions[source]
        if has_markers and not source % stride and decomposed[source // stride - 1] == " ":
            outgoing = transitions[source - stride] + outgoing
        arcs += [(source, target, token) for target, token in outgoing]
        reached.update(target for target, _ in outgoing)
    ends = [last, last - stride] if has_markers and text else [last]
    return Tokenizations(arcs, [start], ends) if reached.intersection(ends) else None


def _add_byte_transitions(alphabet: Alphabet, text: str, transitions: _Transitions) -> None:
    """Add the tokens that hold part of a character, wherever they match the bytes of `text`."""
    states, index = list[int](), 0  # the state at each byte offset
    for character in iter_interruptible(text):
        first = _MAX_CHARACTER_BYTES * index
        states += range(first, first + len(character.encode(errors="replace")))
        index += len(normalize_unicode("NFD", character))
    states.append(_MAX_CHARACTER_BYTES * index)
    data, columns = text.encode(errors="replace"), alphabet.byte_columns
    for length in set(map(len, columns)):
        for offset in iter_interruptible(range(len(data) - length + 1)):
            for token in columns.get(data[offset : offset + length], ()):
                transitions[states[offset]].append((states[offset + length], token))
