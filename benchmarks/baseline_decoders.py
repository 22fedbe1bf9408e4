"""The baseline decoders. Each gets its input in its own format, converted before the timing."""

import logging
from collections.abc import Callable
from pathlib import Path

import ctc_beam_decoder

import ctc_core as ctc
from benchmarks.baseline_process import BaselineProcess
from benchmarks.inputs import Matrix, MatrixCase

logging.getLogger("pyctcdecode").setLevel(logging.ERROR)
import pyctcdecode  # noqa: E402  (it warns on import that KenLM is missing)


def build_single_character_tokens(case: MatrixCase) -> list[str]:
    """Replace all tokens but the blank and the space with characters that no baseline reserves."""
    return [
        token if token in ("", " ") else chr(0x4E00 + index)
        for index, token in enumerate(case.tokens)
    ]


def format_losses(case: MatrixCase, ctcd_text: str, baseline_text: str) -> str:
    """Format the CTC losses of two texts that consist of `build_single_character_tokens(case)`."""
    alphabet = ctc.Alphabet(build_single_character_tokens(case))
    emissions = ctc.Emissions(case.matrix)
    ctcd_loss, baseline_loss = (
        ctc.loss(emissions, alphabet.encode(text)) for text in (ctcd_text, baseline_text)
    )
    return f"loss: ctcd {ctcd_loss:.2f}, baseline {baseline_loss:.2f}"


def build_unguided_searches(case: MatrixCase, beam_width: int) -> dict[str, Callable[[], str]]:
    """Return, for each baseline, a call that decodes `case` by prefix beam search."""
    tokens, log_probs = build_single_character_tokens(case), case.log_probs
    cpp_decoder = ctc_beam_decoder.build_ctcdecoder(tokens)
    python_decoder = pyctcdecode.build_ctcdecoder(tokens)
    return {
        "fast-ctc-decode": BaselineProcess("build_fast_ctc_decode", tokens, case.probs, beam_width),
        "flashlight-text": BaselineProcess("build_flashlight", tokens, log_probs, beam_width),
        "ctc-beam-decoder": lambda: cpp_decoder.decode(log_probs, beam_width=beam_width),
        "pyctcdecode": lambda: python_decoder.decode(log_probs, beam_width=beam_width),
    }


def build_streaming_searches(
    case: MatrixCase, chunks: list[Matrix], beam_width: int
) -> dict[str, Callable[[], str]]:
    """Return, for each baseline, a call that decodes the `chunks` of `case`.

    flashlight-text builds no partial texts. No release of pyctcdecode has `partial_decode_beams`,
    so it gets the whole matrix at once.
    """
    tokens, log_probs = build_single_character_tokens(case), case.log_probs
    decoder = pyctcdecode.build_ctcdecoder(tokens)
    return {
        "flashlight-text": BaselineProcess("build_flashlight_stream", tokens, chunks, beam_width),
        "pyctcdecode, whole matrix": lambda: decoder.decode(log_probs, beam_width=beam_width),
    }


def build_lm_searches(
    cases: list[MatrixCase], arpa_path: Path, words: list[str], beam_width: int
) -> dict[str, Callable[[], list[str]]]:
    """Return, for each baseline, a call that decodes all `cases` with a language model.

    Both use the defaults of ctc-beam-decoder: a weight of 0.5 on natural logarithms, and a word
    bonus of 1.5.
    """
    inputs = [(tuple(case.tokens), case.log_probs) for case in cases]
    decoders = {
        tokens: ctc_beam_decoder.build_ctcdecoder(list(tokens), arpa_path, words)
        for tokens in {tokens for tokens, _ in inputs}
    }
    return {
        "flashlight-text": BaselineProcess(
            "build_flashlight_lm", inputs, str(arpa_path), words, beam_width
        ),
        "ctc-beam-decoder": lambda: [
            decoders[tokens].decode(log_probs, beam_width=beam_width)
            for tokens, log_probs in inputs
        ],
    }
