"""The overhead of guides, and the speed of search with a language model against the baselines."""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

import ctc_core as ctc
from benchmarks import baseline_decoders
from benchmarks.inputs import MatrixCase, build_ppocr_case, load_recorded_case
from benchmarks.labels import PLATE_PATTERN, load_labeled_images
from benchmarks.models import get_ppocr_service
from benchmarks.timing import Comparison, compare_timings
from ctc_core.decoding import match_validation
from ctc_core.guides.arpa import ArpaModel

_ARPA_PATH = "arpa/words200k.arpa"  # relative to the data directory
_RECORDED_MATRICES = ("iam_line", "iam_word", "bentham_0", "bentham_1", "bentham_2", "speech")
_BEAM_WIDTHS = (16, 100)
_WORDS_PATTERN = "[a-z]+(,? [a-z]+)*"
# Runs in a new process. The first guide initializes Numba, so that this is not measured.
_MODEL_LOADING_SCRIPT = """
import os, sys, time, ctc_core as ctc
from benchmarks.operations import process_memory
alphabet = ctc.Alphabet("_ abcdefghijklmnopqrstuvwxyz'")
ctc.Guide(alphabet, hotwords=["start the compiler's runtime"])
initial_mb, start_time = process_memory.reset_peak(os.getpid()), time.perf_counter()
guide = ctc.Guide(alphabet, lm=ctc.LanguageModel(sys.argv[1]))
peak_mb = process_memory.get_peak_mb(os.getpid())
print(f"{time.perf_counter() - start_time:.2f} s with a peak of {peak_mb - initial_mb:.0f} MB")
"""


def measure_guided_search(data_directory: Path) -> Iterator[Comparison]:
    """Compare guided with unguided prefix beam search, in seconds per matrix."""
    words = _load_vocabulary(data_directory)
    line = [load_recorded_case(data_directory, "iam_line")]
    word = [load_recorded_case(data_directory, "iam_word")]
    plates = _build_ppocr_cases(data_directory / "plates", 20)
    scene_words = _build_ppocr_cases(data_directory / "scene", 20)
    few_hotwords, many_hotwords = (
        frozenset(words[:: len(words) // count][:count]) for count in (10, 5000)
    )
    upper_case_words = frozenset(map(str.upper, words))
    scenarios: list[tuple[str, list[MatrixCase], dict[str, Any]]] = [
        ("pattern, handwritten line", line, {"pattern": _WORDS_PATTERN}),
        ("pattern, license plates", plates, {"pattern": PLATE_PATTERN}),
        ("200,000 entries, handwritten word", word, {"lexicon": frozenset(words)}),
        ("200,000 entries, scene words", scene_words, {"lexicon": upper_case_words}),
        ("10 hotwords, handwritten line", line, {"hotwords": few_hotwords}),
        ("5,000 hotwords, handwritten line", line, {"hotwords": many_hotwords}),
        ("5,000 hotwords, scene words", scene_words, {"hotwords": many_hotwords}),
    ]
    for name, cases, guide_options in scenarios:
        for beam_width in _BEAM_WIDTHS:
            searches = {
                "guided": _build_search(cases, beam_width, **guide_options),
                "unguided": _build_search(cases, beam_width),
            }
            guided, unguided = (total / len(cases) for total in compare_timings(searches).values())
            yield Comparison(f"{name}, width {beam_width}", guided, "unguided", unguided)


def measure_language_model(data_directory: Path) -> Iterator[Comparison]:
    """Compare search with an ARPA model with the fastest baseline, in seconds for all matrices."""
    arpa_path, words = data_directory / _ARPA_PATH, _load_vocabulary(data_directory)
    model = ctc.LanguageModel(arpa_path)
    cases = [load_recorded_case(data_directory, name) for name in _RECORDED_MATRICES]
    expected_words = [ctc.Alphabet(case.tokens).decode(case.label).split() for case in cases]
    command = [sys.executable, "-c", _MODEL_LOADING_SCRIPT, str(arpa_path)]
    loading_cost = subprocess.check_output(command, text=True).strip()

    def count_word_errors(texts: list[str]) -> int:
        return sum(map(Levenshtein.distance, expected_words, map(str.split, texts), strict=True))

    for beam_width in _BEAM_WIDTHS:
        searches = {"ctcd": _build_search(cases, beam_width, lm=model)}
        searches |= baseline_decoders.build_lm_searches(cases, arpa_path, words, beam_width)
        times = compare_timings(searches)
        errors = [f"{name} {count_word_errors(search())}" for name, search in searches.items()]
        fastest = min(times.keys() - {"ctcd"}, key=times.__getitem__)
        note = (
            f"word errors in {sum(map(len, expected_words))} words: {', '.join(errors)}; "
            f"the model loads in {loading_cost}"
        )
        name = f"six matrices, width {beam_width}"
        yield Comparison(name, times["ctcd"], fastest, times[fastest], note)


def measure_candidates(data_directory: Path) -> Iterator[Comparison]:
    """Compare the decoding of a license plate with and without `candidates`."""
    service, plates = get_ppocr_service(), load_labeled_images(data_directory / "plates")
    matrix = build_ppocr_case(plates[0][0]).matrix
    candidates = [f"{label[:-1]}{digit}" for _, label in plates for digit in range(5)]
    decode = partial(service.decode, matrix, model=service.registry.default_model.name)
    times = compare_timings({"with": partial(decode, candidates=candidates), "without": decode})
    name = f"{len(candidates):,} `candidates`, license plate"
    yield Comparison(name, times["with"], "without `candidates`", times["without"])


def measure_match_probability(data_directory: Path) -> Iterator[Comparison]:
    """Compare decoding with and without `match_probability`, and a broad with a literal pattern."""
    line = load_recorded_case(data_directory, "iam_line")
    word = load_recorded_case(data_directory, "iam_word")
    (plate,) = _build_ppocr_cases(data_directory / "plates", 1)
    (scene_word,) = _build_ppocr_cases(data_directory / "scene", 1)
    words = _load_vocabulary(data_directory)
    upper_case_words = ctc.WordList(map(str.upper, words))
    scenarios: list[tuple[str, MatrixCase, dict[str, Any]]] = [
        ("pattern, handwritten line", line, {"pattern": _WORDS_PATTERN}),
        ("pattern, license plate", plate, {"pattern": PLATE_PATTERN}),
        ("200,000 entries, handwritten word", word, {"lexicon": ctc.WordList(words)}),
        ("200,000 entries, scene word", scene_word, {"lexicon": upper_case_words}),
        (
            "dictionary of 200,000 words, handwritten line",
            line,
            {"dictionary": ctc.WordList(words)},
        ),
    ]
    for name, case, options in scenarios:
        decode = partial(ctc.decode, case.matrix, ctc.Alphabet(case.tokens), force=True, **options)
        times = compare_timings({"with": decode, "without": _disable_match_probability(decode)})
        yield Comparison(name, times["with"], "without `match_probability`", times["without"])

    decode = partial(ctc.decode, scene_word.matrix, ctc.Alphabet(scene_word.tokens))
    first_letter = scene_word.tokens[scene_word.label[0]]
    patterns = {"broad": f".*{first_letter}.*", "literal": re.escape(decode().text or "")}
    times = compare_timings({name: partial(decode, pattern=patterns[name]) for name in patterns})
    yield Comparison(
        "`.*X.*`, scene word", times["broad"], "the word as the pattern", times["literal"]
    )


def _load_vocabulary(data_directory: Path) -> list[str]:
    """Return the words of the ARPA model, without markers such as `<s>`."""
    return [word for word in ArpaModel.read(data_directory / _ARPA_PATH).words if word[0] != "<"]


def _build_ppocr_cases(directory: Path, image_count: int) -> list[MatrixCase]:
    return [build_ppocr_case(image) for image, _ in load_labeled_images(directory)[:image_count]]


def _build_search(
    cases: list[MatrixCase], beam_width: int, **guide_options: Any
) -> Callable[[], list[str]]:
    """Return a call that decodes all `cases`. Like a request, it gets each guide from the cache."""
    token_sets = {tuple(case.tokens) for case in cases}
    alphabet_by_tokens = {tokens: ctc.Alphabet(tokens) for tokens in token_sets}
    alphabets = [alphabet_by_tokens[tuple(case.tokens)] for case in cases]

    def decode_case(case: MatrixCase, alphabet: ctc.Alphabet) -> str:
        guide = ctc.Guide(alphabet, **guide_options) if guide_options else None
        emissions = ctc.Emissions(case.matrix)
        hypotheses = ctc.prefix_beam_search(emissions, beam_width=beam_width, guide=guide)
        return alphabet.decode(hypotheses[0].token_ids)

    return lambda: list(map(decode_case, cases, alphabets, strict=True))


def _disable_match_probability(decode: Callable[[], object]) -> Callable[[], None]:
    """Wrap `decode` so that it skips the forward pass that computes `match_probability`."""
    original = match_validation.compute_match_log_prob

    def decode_with_stub() -> None:
        # This is timed, and `mock.patch` would add its own overhead to every call.
        match_validation.compute_match_log_prob = lambda *_: 0.0
        decode()
        match_validation.compute_match_log_prob = original

    return decode_with_stub
