"""`decode_batch` on a device, compared with the host. Without a GPU, the device is the CPU."""

import math
from dataclasses import asdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ctc_core as ctc
from ctc_core.decoding.matrices import Matrices
from ctc_core.torch import reduction
from tests import oracles

HAN = [chr(0x4E00 + index) for index in range(3000)]
ALPHABETS = {
    "none": lambda count: None,
    "plain": lambda count: ["", " ", *HAN[: count - 2]],
    "blank last": lambda count: [*HAN[: count - 1], ""],
    "wav2vec2": lambda count: ["<pad>", "<s>", "<unk>", *HAN[: count - 4], "|"],
    "duplicate token": lambda count: ["", HAN[0], *HAN[: count - 2]],
    "word pieces": lambda count: ["", "▁a", "b", "▁ab", *HAN[: count - 4]],
}


@pytest.fixture
def to_device(monkeypatch):
    if torch.cuda.is_available():
        return lambda tensor: tensor.cuda()
    monkeypatch.setattr("ctc_core.decoding.matrices.is_on_gpu", torch.is_tensor)
    return lambda tensor: tensor


@pytest.fixture
def copied_indices(monkeypatch):
    """The indices of the items that were copied to the host in full."""
    indices, copy_to_host = [], Matrices.copy_to_host
    monkeypatch.setattr(
        Matrices,
        "copy_to_host",
        lambda self, items: indices.extend(items) or copy_to_host(self, items),
    )
    return indices


def make_logits(item_count, frame_count, class_count, seed=0, spread=4):
    """Return noise with up to four peaks per frame, two of them among the first three classes."""
    torch.manual_seed(seed)
    logits = torch.randn(item_count, frame_count, class_count)
    shape = item_count, frame_count, 2
    for limit in 3, class_count:
        peaks = math.log(class_count) + 8 + spread * torch.randn(shape)
        logits.scatter_(2, torch.randint(limit, shape), peaks)
    return logits


def approximate(value):
    if isinstance(value, dict):
        return {name: approximate(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(approximate, value))
    return pytest.approx(value, rel=0, abs=1e-4) if isinstance(value, float) else value


def describe_result(result):
    return (type(result), str(result)) if isinstance(result, Exception) else asdict(result)


def assert_matches_host(results, matrices, alphabet, lengths=None, **options):
    arrays = [matrix.cpu().double().numpy() for matrix in matrices]
    expected = ctc.decode_batch(arrays, alphabet, lengths=lengths, **options)
    assert list(map(describe_result, results)) == approximate(list(map(describe_result, expected)))


@given(data=st.data())
def test_readings_match_the_host(to_device, data):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    item_count, frame_count, class_count = draw(1, 5), draw(1, 12, 60), draw(6, 40, 700)
    logits = make_logits(item_count, frame_count, class_count, draw(*range(999)), draw(1, 4))
    kind = draw("logits", "log_probs", "probs")
    by_kind = {"logits": logits, "log_probs": logits.log_softmax(2), "probs": logits.softmax(2)}
    scores = to_device(by_kind[kind].to(draw(torch.float32, torch.float64, torch.float16)))
    alphabet = ALPHABETS[draw(*ALPHABETS)](class_count)
    options = draw({}, {"decoder": "greedy"}, {"beam_width": 3, "prune": 0.05}, {"n_best": 2})
    options |= {"kind": draw("auto", kind), "details": draw(True, False)}
    lengths = torch.randint(1, frame_count + 1, (item_count,)).tolist()
    for matrix, length in zip(scores, lengths, strict=True):
        matrix[length:] = draw(0, math.nan, math.inf)
    arguments = draw(
        {"array": scores, "lengths": lengths},
        {"array": scores.transpose(0, 1).contiguous(), "lengths": lengths, "time_major": True},
        {"array": [matrix[:length] for matrix, length in zip(scores, lengths, strict=True)]},
    )
    results = ctc.decode_batch(alphabet=alphabet, **arguments, **options)
    assert_matches_host(results, scores, alphabet, lengths, **options)


@given(probs=oracles.probability_matrices(class_count=4))
def test_confidence_matches_path_enumeration(to_device, probs):
    (reading,) = ctc.decode_batch(to_device(torch.tensor(probs[None])), beam_width=400, prune=1e-9)
    labels = oracles.enumerate_labels(probs)
    assert reading.confidence == pytest.approx(max(labels.values()))
    assert reading.confidence == pytest.approx(labels[tuple(reading.token_ids)])


@pytest.mark.parametrize("frame_count", [40, 600])
@pytest.mark.parametrize("alphabet", ["none", "plain", "wav2vec2"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_only_needed_columns_are_copied(
    to_device, copied_indices, monkeypatch, frame_count, alphabet, dtype
):
    shapes, copy_to_host = [], reduction._copy_to_host
    monkeypatch.setattr(
        reduction,
        "_copy_to_host",
        lambda *tensors: shapes.append(tensors[0].shape) or copy_to_host(*tensors),
    )
    monkeypatch.setattr("ctc_core.decoding.reduced_batch._MAX_CHUNK_VALUES", 2 * frame_count * 3000)
    logits, tokens = make_logits(3, frame_count, 3000, spread=2), ALPHABETS[alphabet](3000)
    logits[1] = torch.randn(frame_count, 3000)  # too flat
    scores = to_device(logits.to(dtype)).requires_grad_()
    assert_matches_host(ctc.decode_batch(scores, tokens), scores.detach(), tokens)
    assert copied_indices == [1]
    assert [shape[0] for shape in shapes] == [2, 1]
    assert max(shape[2] for shape in shapes) <= 2 * frame_count + 4


@pytest.mark.parametrize("kind", ["auto", "logits", "log_probs", "probs"])
@pytest.mark.parametrize("is_log", [False, True])
def test_invalid_items_get_the_same_errors_as_on_the_host(to_device, kind, is_log):
    logits = make_logits(10, 6, 5)
    scores = logits.log_softmax(2) if is_log else logits.softmax(2)
    scores[1, 2, 3], scores[2, 2, 3], scores[3, 4], scores[4, 4:] = math.nan, math.inf, -math.inf, 0
    scores[5, 3] *= 0.5
    scores[6, 1, 0] = -0.5
    scores[7] = torch.rand(6, 5)
    lengths = [6] * 8 + [0, 7]
    results = ctc.decode_batch(to_device(scores), "_abcd", lengths=lengths, kind=kind)
    assert_matches_host(results, scores, "_abcd", lengths, kind=kind)
    assert all(isinstance(results[index], ctc.MatrixError) for index in (1, 2, 3, 8, 9))


@pytest.mark.parametrize(
    "options",
    [
        {"labels": ["a", "b"]},
        {"pattern": "a+"},
        {"candidates": ["d"]},
        {"ignore": "a"},
        {"prune": 0},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_that_need_all_columns_copy_the_batch(to_device, copied_indices, options):
    logits = make_logits(2, 9, 5)
    results = ctc.decode_batch(to_device(logits), "_abcd", **options)
    assert_matches_host(results, logits, "_abcd", **options)
    assert copied_indices == [0, 1]


def test_interrupt_stops_the_search(to_device):
    (interrupt := ctc.Interrupt()).set()
    with pytest.raises(ctc.Interrupted):
        interrupt.run(ctc.decode_batch, to_device(make_logits(2, 9, 5)))
