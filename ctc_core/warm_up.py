"""`load_kernels`: moving the cost of compilation out of the first call."""

from ctc_core.decoding.batch import decode_batch
from ctc_core.decoding.decoder import decode
from ctc_core.emissions import Emissions
from ctc_core.guides.guide import Guide
from ctc_core.guides.state import score_tokens
from ctc_core.scoring.matches import find_match
from ctc_core.text.alphabet import Alphabet


def load_kernels() -> None:
    """Compile the kernels of `decode` and `decode_batch`, or load them from the disk cache.

    Those of a language model are loaded when it is first used in a `Guide`.
    """
    matrix, pieces = [[0.3, 0.26, 0.24, 0.2]] * 3, ["", "a", "b", "ab"]
    for label in ([1], "ab"):
        decode(matrix, pieces, decoder="exact", label=label, gradient=True, candidates=["a"])
    decode(matrix, "_ab|", space="|", decoder="exact")
    decode(matrix, decoder="beam", n_best=2)
    decode_batch([matrix])
    decode(matrix, pieces, pattern="a", hotwords=["a"], lexicon=["a"], dictionary=["a"])
    decode(matrix, pieces, find={"a": "a"})
    large_alphabet = ["", *map(chr, range(256, 456))]  # enough tokens to be pooled
    decode([list(range(len(large_alphabet)))], large_alphabet, pattern=".")
    emissions, guide = Emissions(matrix), Guide(Alphabet(pieces), pattern="a")
    assert guide.automata
    find_match(emissions, guide)
    score_tokens(guide.automata, emissions.check_label([1]))
