"""Time `decode_batch` on a CUDA tensor at width 10, against torchaudio's `cuda_ctc_decoder`."""

import math
import statistics

import torch
from torch import Tensor
from torchaudio.models.decoder import cuda_ctc_decoder

import ctc_core as ctc
from benchmarks.timing import compare_timings, print_table

_BEAM_WIDTH = 10
# Items, frames and classes.
_SHAPES = {
    "handwriting": (256, 100, 80),
    "speech, letters": (64, 750, 32),
    "speech, 500 pieces": (64, 400, 500),
    "speech, 5,000 pieces": (32, 750, 5000),
    "Chinese lines": (64, 80, 6625),
    "PP-OCR lines": (256, 80, 18710),
}


def print_report() -> None:
    rows, speeds = [], []
    for name, shape in _SHAPES.items():
        seconds, comparison = _measure_batch(_generate_log_probs(*shape))
        speeds.append(seconds["torchaudio"] / seconds["ctcd"])
        times = (f"{value * 1e3:.3g}" for value in seconds.values())
        rows.append(
            [f"{name}, {' x '.join(map(str, shape))}", *times, f"{speeds[-1]:.1f}x", comparison]
        )
    print_table(
        "Decoding, ms", ("Batch", *seconds, "Speed", "ctcd's texts: more, less probable"), rows
    )
    print(f"\nGeometric mean: {statistics.geometric_mean(speeds):.2f}x")


def _generate_log_probs(item_count: int, frame_count: int, class_count: int) -> Tensor:
    """Return [N, T, V] unit noise with a peak per frame, which is the blank in two frames of three.

    One frame in ten has a second class within 4 nats of the best.
    """
    torch.manual_seed(0)
    with torch.device("cuda"):
        logits = torch.randn(item_count, frame_count, class_count)
        shape = item_count, frame_count, 1
        peaks = torch.full(shape, math.log(class_count) + 8)
        alternatives = (peaks - 4 * torch.rand(shape)) * (torch.rand(shape) < 0.1)
        for bonus in peaks, alternatives:
            path = torch.randint(1, class_count, shape) * (torch.rand(shape) < 1 / 3)
            logits.scatter_add_(2, path, bonus)
    return logits.log_softmax(2)


def _measure_batch(log_probs: Tensor) -> tuple[dict[str, float], str]:
    """Return each implementation's seconds, and how the probabilities of their texts compare."""
    item_count, frame_count, class_count = log_probs.shape
    alphabet = ctc.Alphabet(["", *(chr(0x4E00 + index) for index in range(1, class_count))])
    peer = cuda_ctc_decoder(list(alphabet.tokens), nbest=1, beam_size=_BEAM_WIDTH)
    lengths = torch.full((item_count,), frame_count, dtype=torch.int32, device="cuda")
    runners = {
        "torchaudio": lambda: peer(log_probs, lengths),
        "ctcd": lambda: ctc.decode_batch(
            log_probs, alphabet, beam_width=_BEAM_WIDTH, details=False
        ),
        "with details": lambda: ctc.decode_batch(log_probs, alphabet, beam_width=_BEAM_WIDTH),
        "full copy": lambda: ctc.decode_batch(log_probs.cpu(), alphabet, beam_width=_BEAM_WIDTH),
    }
    readings, expected = runners["with details"](), runners["full copy"]()
    assert [reading.text for reading in readings] == [reading.text for reading in expected]
    differences = []
    for matrix, reading, actual, (best,) in zip(
        log_probs, expected, readings, runners["torchaudio"](), strict=True
    ):
        assert abs(actual.log_prob - reading.log_prob) < 1e-4
        peer_loss = ctc.loss(ctc.Emissions(matrix), list(map(int, best.tokens)))
        differences.append(reading.log_prob + peer_loss)
    counts = sum(d > 1e-6 for d in differences), sum(d < -1e-6 for d in differences)
    return compare_timings(runners, rounds=5), "{}, {}".format(*counts)
