"""`Stream` against the streaming interfaces of the baselines, on one core."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ctc_core as ctc
from benchmarks import baseline_decoders
from benchmarks.inputs import MatrixCase, load_network_cases
from benchmarks.timing import Comparison, compare_timings

_CHUNK_FRAME_COUNT, _BEAM_WIDTH = 20, 16


def measure_streaming(data_directory: Path | None) -> Iterator[Comparison]:
    for case in load_network_cases(data_directory):
        yield from _compare_streaming(case)


def _compare_streaming(case: MatrixCase) -> Iterator[Comparison]:
    alphabet = ctc.Alphabet(baseline_decoders.build_single_character_tokens(case))
    offsets = range(_CHUNK_FRAME_COUNT, len(case.matrix), _CHUNK_FRAME_COUNT)
    chunks = np.split(case.log_probs, offsets)

    def run_ctcd() -> str:
        stream = ctc.Stream(alphabet, kind="log_probs", beam_width=_BEAM_WIDTH)
        for chunk in chunks:
            stream.feed(chunk)
        return stream.finish()[0].text or ""

    baselines = baseline_decoders.build_streaming_searches(case, chunks, _BEAM_WIDTH)
    times = compare_timings({"ctcd": run_ctcd} | baselines)
    for name, run_baseline in baselines.items():
        note = baseline_decoders.format_losses(case, run_ctcd(), run_baseline())
        yield Comparison(case.title, times["ctcd"], name, times[name], note)
