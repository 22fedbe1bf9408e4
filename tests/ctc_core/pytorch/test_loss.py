"""The loss's contract, which both backends meet."""

import inspect
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ctc_core as ctc
from ctc_core.torch import CTCLoss, ctc_loss, ctc_loss_from_logits, host_loss
from tests import oracles
from tests.ctc_core.pytorch.batches import (
    LOSSES_OF_LOGITS,
    assert_matches_pytorch,
    compute_loss_and_gradient,
    compute_reference_loss,
    make_batch,
)

for_both_functions = pytest.mark.parametrize("loss", [ctc_loss, ctc_loss_from_logits])
few_examples = settings(max_examples=settings().max_examples // 4)


def test_signatures_match_pytorch():
    actual, fused, expected = (
        [(p.name, p.default) for p in inspect.signature(loss).parameters.values()]
        for loss in (ctc_loss, ctc_loss_from_logits, torch.nn.functional.ctc_loss)
    )
    assert (actual, fused[1:]) == (expected, expected[1:])


def test_library_does_not_import_pytorch():
    code = "import sys; from ctc_core import *; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@few_examples
@given(probs=oracles.probability_matrices(max_frames=4), data=st.data())
def test_loss_and_gradient_match_path_enumeration(device, probs, data):
    frame_count, class_count = probs.shape
    label = data.draw(st.lists(st.integers(1, class_count - 1), max_size=frame_count))
    occupancy = np.zeros(probs.shape)
    for path, probability in oracles.enumerate_paths(probs):
        occupancy[range(frame_count), path] += probability * (
            oracles.collapse_path(path) == (*label,)
        )
    total = occupancy[0].sum()

    log_probs = torch.tensor(probs, device=device).log().requires_grad_()
    value = ctc_loss(log_probs, torch.tensor(label), frame_count, len(label), reduction="sum")
    assert value.neg().exp().item() == pytest.approx(total, rel=1e-9, abs=0)
    if total:
        (gradient,) = torch.autograd.grad(value, log_probs)
        np.testing.assert_allclose(gradient.cpu(), -occupancy / total, rtol=1e-9)


@given(data=st.data())
def test_all_argument_forms_match_pytorch_on_the_host(data):
    check_argument_forms(data, "cpu", [1, 2, 5], [1, 7, 60], [1, 8, 25])


@few_examples
@given(data=st.data())
def test_all_argument_forms_match_pytorch_in_the_kernels(kernel_device, data):
    check_argument_forms(data, kernel_device, [1, 3], [1, 7, 11], [1, 4, 9])


def check_argument_forms(data, device, item_counts, frame_counts, token_counts):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    torch.manual_seed(data.draw(st.integers(0, 2**32)))
    item_count, frame_count, token_count = (
        draw(*item_counts),
        draw(*frame_counts),
        draw(*token_counts),
    )
    class_count, dtype = draw(2, 5, 40), draw(torch.int32, torch.int64)
    blank = data.draw(st.integers(0, class_count - 1))
    logits = torch.randn(frame_count, item_count, class_count, dtype=torch.float64) * draw(1, 30)
    targets = (
        torch.randint(1, class_count, (item_count, token_count), dtype=dtype) + blank
    ) % class_count
    lengths = [
        torch.randint(0, limit + 1, (item_count,), dtype=dtype)
        for limit in (frame_count, token_count)
    ]
    is_padding = torch.arange(token_count) >= lengths[1][:, None]
    targets = targets[~is_padding] if draw(True, False) else targets.masked_fill(is_padding, -100)
    convert = draw(torch.clone, torch.Tensor.tolist, lambda tensor: tensor.to(device))
    assert_matches_pytorch(
        logits.to(device),
        targets.to(draw("cpu", device)),
        *map(convert, lengths),
        losses=[draw(*LOSSES_OF_LOGITS)],
        blank=blank,
        reduction=draw("none", "mean", "sum"),
        zero_infinity=draw(True, False),
    )


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_item_without_batch_dimension(device, reduction):
    logits, targets, _, _ = make_batch(device=device)
    lengths = torch.tensor(11), torch.tensor(4)
    assert_matches_pytorch(logits[:, 0], targets[0], *lengths, reduction=reduction)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_empty_and_infeasible_items(device, zero_infinity):
    logits, *_ = make_batch(item_count=5, frame_count=3, device=device)
    targets = torch.tensor([[1, 1, 2, 3]] * 5)
    lengths = [0, 3, 0, 3, 3], [0, 0, 1, 3, 4]
    assert_matches_pytorch(logits, targets, *lengths, reduction="none", zero_infinity=zero_infinity)


def test_zero_infinity_does_not_modify_the_lengths(device):
    logits, targets, _, target_lengths = make_batch(2, device=device)
    input_lengths = torch.tensor([12, 2])
    ctc_loss_from_logits(logits, targets, input_lengths, target_lengths, zero_infinity=True)
    assert input_lengths.tolist() == [12, 2]


def test_module_matches_pytorch(device):
    logits, targets, *lengths = make_batch(device=device)
    options = {"blank": 5, "reduction": "none", "zero_infinity": True}
    arguments = logits.log_softmax(2), targets - 1, [12, 12, 12, 2], lengths[1]
    expected = torch.nn.CTCLoss(**options)(*arguments)
    torch.testing.assert_close(CTCLoss(**options)(*arguments), expected)
    assert expected[3] == 0


@pytest.mark.parametrize("has_openmp", [True, False])
def test_large_batch_on_several_threads(monkeypatch, has_openmp):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    if not has_openmp:
        monkeypatch.setattr(host_loss, "_run_region", None)
    assert_matches_pytorch(*make_batch(24, 200, 120, 40))


LAYOUTS = {
    "batch first": lambda x: x.view(2, 5, 6).transpose(0, 1),
    "classes first": lambda x: x.view(2, 6, 5).permute(2, 0, 1),
    "sliced": lambda x: x.repeat(2, 1, 2)[::2, :, 1::2],
    "expanded": lambda x: x[:, :1].expand(-1, 2, -1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_unnormalized_input(device, layout):
    scores, targets, *lengths = make_batch(2, 5, token_count=2, device=device)
    arrange, strided_targets = LAYOUTS[layout], targets.T.contiguous().to(device).T
    expected = torch.nn.functional.ctc_loss(arrange(scores).cpu(), targets, *lengths)
    torch.testing.assert_close(ctc_loss(arrange(scores), strided_targets, *lengths).cpu(), expected)
    assert_matches_pytorch(arrange(scores), strided_targets, *lengths, losses=["fused"])
    assert torch.autograd.gradcheck(
        lambda x: ctc_loss(arrange(x), targets, *lengths), scores.requires_grad_(), fast_mode=True
    )


@for_both_functions
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_lower_precisions(device, loss, dtype):
    sizes = (4, 300, 6, 60) if device.type == "cuda" else (2, 20, 6, 6)
    logits, *labels = make_batch(*sizes, dtype, device)
    scores = logits.log_softmax(2)
    value, gradient = compute_loss_and_gradient(loss, scores, *labels, reduction="sum")
    expected = compute_loss_and_gradient(loss, scores.double().cpu(), *labels, reduction="sum")
    torch.testing.assert_close(value.cpu(), expected[0].float())
    tolerance = max(2 * torch.finfo(dtype).eps, 2e-5)
    assert gradient.dtype == dtype
    torch.testing.assert_close(gradient.double().cpu(), expected[1], rtol=0, atol=tolerance)


def test_logits_with_large_offset_keep_their_precision(device):
    logits, *labels = make_batch(2, dtype=torch.float32, device=device)
    actual, expected = (
        compute_loss_and_gradient(loss, logits + 1e5, *labels)
        for loss in (ctc_loss_from_logits, compute_reference_loss)
    )
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=1e-6, check_dtype=False)


@for_both_functions
@pytest.mark.parametrize("invalid_value", [math.nan, math.inf])
@pytest.mark.parametrize("column", [0, 1, 5])
def test_nan_affects_only_its_item_and_not_in_padding(device, loss, invalid_value, column):
    scores = make_batch(3, 5, device=device)[0].log_softmax(2)
    scores[3, 1, column] = scores[4, 2, column] = invalid_value
    labels = torch.tensor([[1, 2]] * 3), [5, 5, 4], [2] * 3
    value, gradient = compute_loss_and_gradient(loss, scores, *labels, 0, "none", True)
    assert value.isnan().tolist() == [False, True, False]
    assert gradient.isnan().any(2).any(0).tolist() == [False, True, False]
    assert not gradient[4, 2].any()


def test_gradient_scaler_skips_the_step_under_autocast(device):
    logits, *labels = make_batch(2, dtype=torch.float32, device=device)
    layer, scaler = torch.nn.Linear(6, 6, device=device), torch.amp.GradScaler(device.type, 64.0)
    optimizer = torch.optim.SGD(layer.parameters(), 0.1)
    for loss in LOSSES_OF_LOGITS.values():
        for factor, is_step_taken in (math.nan, False), (1, True):
            before = layer.weight.clone()
            optimizer.zero_grad()
            with torch.autocast(device.type):
                value = loss(layer(logits * factor), *labels, zero_infinity=True)
            scaler.scale(value).backward()
            scaler.step(optimizer)
            scaler.update()
            assert value.dtype == torch.float32
            assert torch.equal(layer.weight, before) != is_step_taken


def test_retained_gradient_survives_later_steps():
    log_probs, *labels = make_batch()
    log_probs.requires_grad_()

    def compute_gradient(scale):
        return torch.autograd.grad(ctc_loss(log_probs, *labels) * scale, log_probs)[0]

    expected, retained = compute_gradient(1).clone(), compute_gradient(1)[3].numpy()
    for scale in (2, 4):
        torch.testing.assert_close(compute_gradient(scale), expected * scale)
    torch.testing.assert_close(torch.from_numpy(retained), expected[3])


@pytest.mark.parametrize("loss", LOSSES_OF_LOGITS)
def test_masked_classes_leave_the_gradient_finite(device, loss):
    logits, *labels = make_batch(2, device=device)
    logits[::3, :, 1:] = -math.inf
    value, gradient = compute_loss_and_gradient(LOSSES_OF_LOGITS[loss], logits, *labels)
    torch.testing.assert_close(value, compute_reference_loss(logits, *labels))
    _, expected = compute_loss_and_gradient(compute_reference_loss, logits.clamp(min=-200), *labels)
    torch.testing.assert_close(gradient, expected)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        pytest.param({"reduction": "average"}, "reduction", id="unknown reduction"),
        pytest.param({"blank": 6}, "blank must be from 0 to 5.*not 6", id="blank out of range"),
        pytest.param({"log_probs": torch.zeros(6)}, "shape", id="1-D log_probs"),
        pytest.param({"input_lengths": [12, 12, 13, 12]}, "from 0 to 12", id="input too long"),
        pytest.param({"input_lengths": [12.0] * 4}, "an integer", id="float lengths"),
        pytest.param({"target_lengths": [4] * 3}, "each of the 4", id="too few lengths"),
        pytest.param({"target_lengths": [4, 4, 4, -1]}, "from 0 to 4", id="negative length"),
        pytest.param({"targets": torch.ones(3, 4)}, "1-D or of shape", id="too few targets"),
        pytest.param({"targets": torch.ones(15)}, "add up to 16", id="too few tokens"),
        pytest.param({"targets": torch.full((4, 4), 6)}, "not in 0 to 5", id="token too large"),
        pytest.param({"targets": torch.full((16,), -1)}, "not in 0 to 5", id="negative token"),
        pytest.param({"targets": torch.zeros(4, 4)}, "is the blank", id="blank token"),
        pytest.param(
            {
                "targets": torch.tensor([[1, 0], [1, 2], [0, 0], [3, 9]]),
                "target_lengths": [1, 2, 0, 2],
            },
            r"9 at targets\[3, 1\]",
            id="index in padded targets",
        ),
        pytest.param(
            {"targets": torch.tensor([1, 1, 2, 3, 9]), "target_lengths": [1, 2, 0, 2]},
            r"9 at targets\[4\]",
            id="index in concatenated targets",
        ),
    ],
)
def test_invalid_host_arguments_raise(device, overrides, message):
    names = "log_probs", "targets", "input_lengths", "target_lengths"
    with pytest.raises(ctc.CtcError, match=message):
        ctc_loss(**dict(zip(names, make_batch(device=device), strict=True)) | overrides)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_library_accepts_tensors(dtype):
    logits, targets, _, _ = make_batch(dtype=dtype)
    tensor = logits.requires_grad_().transpose(0, 1)
    array, alphabet = tensor.detach().double().numpy(), "_abcde"
    expected = ctc.decode(array[0], alphabet, label=targets[0].tolist())
    assert ctc.decode(tensor[0], alphabet, label=targets[0]) == expected
    assert ctc.loss(ctc.Emissions(tensor[:1]), targets[0]) == expected.label.loss
    assert ctc.Stream(alphabet).feed(tensor[0]).text == expected.text
    lengths = torch.tensor([12] * 4)
    first = ctc.decode_batch(logits, alphabet, lengths=lengths, labels=targets, time_major=True)[0]
    assert (first.text, first.label) == (expected.text, expected.label)
