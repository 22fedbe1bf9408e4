# /// script
# requires-python = "==3.11.*"
# dependencies = ["fast-ctc-decode==0.3.7", "flashlight-text==0.0.7", "numpy"]
# ///
"""The baselines that require Python 3.11. `BaselineProcess` runs this script.

flashlight-text has no build for 3.14, and fast-ctc-decode crashes there. Each `build_` function
prepares its input and returns the call to time.
"""

import contextlib
import pickle
import sys
import timeit
from collections.abc import Callable
from itertools import groupby
from typing import Any

import fast_ctc_decode
import numpy as np
from flashlight.lib.text import decoder as flashlight
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

# flashlight-text has no defaults. It gets the 10 best tokens of each frame, and a threshold of
# 6.9 nats, which corresponds to the threshold of 1e-3 that ctcd uses.
_TOKENS_PER_FRAME, _BEAM_THRESHOLD, _LM_BEAM_THRESHOLD = 10, 6.9, 25.0
_CTC = flashlight.CriterionType.CTC


def build_fast_ctc_decode(tokens: list[str], probs: Matrix, beam_width: int) -> Callable[[], str]:
    threshold = min(1e-3, 0.99 / len(tokens))  # must be less than 1 / class count
    return lambda: fast_ctc_decode.beam_search(probs, tokens, beam_width, threshold)[0]


def build_flashlight(tokens: list[str], log_probs: Matrix, beam_width: int) -> Callable[[], str]:
    decoder = _create_lexicon_free_decoder(beam_width)
    return lambda: _decode_matrix(decoder, tokens, log_probs)


def build_flashlight_stream(
    tokens: list[str], chunks: list[Matrix], beam_width: int
) -> Callable[[], str]:
    decoder = _create_lexicon_free_decoder(beam_width)

    def decode_chunks() -> str:
        decoder.decode_begin()
        for chunk in chunks:
            decoder.decode_step(chunk.ctypes.data, *chunk.shape)
        decoder.decode_end()
        return _collapse_path(tokens, decoder.get_best_hypothesis(0).tokens)

    return decode_chunks


def build_flashlight_lm(
    inputs: list[tuple[tuple[str, ...], Matrix]], arpa_path: str, words: list[str], beam_width: int
) -> Callable[[], list[str]]:
    """Return a call that decodes all `inputs`, which are (tokens, log probabilities) pairs."""
    alphabets = {tokens for tokens, _ in inputs}
    decoders = {
        tokens: _create_lm_decoder(tokens, arpa_path, words, beam_width) for tokens in alphabets
    }
    return lambda: [_decode_matrix(decoders[tokens], tokens, matrix) for tokens, matrix in inputs]


def _create_lexicon_free_decoder(beam_width: int) -> Any:
    options = flashlight.LexiconFreeDecoderOptions(
        beam_width, _TOKENS_PER_FRAME, _BEAM_THRESHOLD, 0, 0, True, _CTC
    )
    return flashlight.LexiconFreeDecoder(options, flashlight.ZeroLM(), 0, 0, [])


def _create_lm_decoder(
    tokens: tuple[str, ...], arpa_path: str, words: list[str], beam_width: int
) -> Any:
    vocabulary, token_ids = Dictionary(), {token: index for index, token in enumerate(tokens)}
    space_id = token_ids[" "]
    for word in [*words, "<unk>"]:
        vocabulary.add_entry(word)
    model, trie = KenLM(arpa_path, vocabulary), flashlight.Trie(len(tokens), space_id)
    start_state = model.start(False)
    for index, word in enumerate(words):
        if token_ids.keys() >= set(word):
            word_token_ids = [token_ids[character] for character in word + " "]
            trie.insert(word_token_ids, index, model.score(start_state, index)[1])
    trie.smear(flashlight.SmearingMode.MAX)
    lm_weight, word_bonus = 0.5 * 2.3026, 1.5  # 2.3026 = ln 10; KenLM scores are base 10
    options = flashlight.LexiconDecoderOptions(
        beam_width,
        _TOKENS_PER_FRAME,
        _LM_BEAM_THRESHOLD,
        lm_weight,
        word_bonus,
        -np.inf,
        0,
        True,
        _CTC,
    )
    return flashlight.LexiconDecoder(options, trie, model, space_id, 0, len(words), [], False)


def _decode_matrix(decoder: Any, tokens: Any, log_probs: Matrix) -> str:
    return _collapse_path(tokens, decoder.decode(log_probs.ctypes.data, *log_probs.shape)[0].tokens)


def _collapse_path(tokens: Any, path: list[int]) -> str:
    return "".join(tokens[token_id] for token_id, _ in groupby(path))


def serve_requests() -> None:
    """Build one call, send its result, and then send the seconds for each requested call count."""
    requests, responses = sys.stdin.buffer, sys.stdout.buffer
    builder_name, arguments = pickle.load(requests)
    call = globals()[builder_name](*arguments)
    response = call()
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(response, responses)
            responses.flush()
            response = timeit.timeit(call, "gc.enable()", number=pickle.load(requests))


if __name__ == "__main__":
    serve_requests()
