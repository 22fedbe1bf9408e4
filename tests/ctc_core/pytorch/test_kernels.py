"""What only the Triton backend has: tiles, checks on the device, and compilation."""

import os
import subprocess
import sys

import pytest
import torch

from ctc_core.torch import ctc_loss_from_logits
from tests.ctc_core.pytorch.batches import (
    LOSSES_OF_LOGITS,
    assert_matches_pytorch,
    compute_loss_and_gradient,
    compute_reference_loss,
    make_batch,
)


@pytest.mark.parametrize("is_padded", [False, True])
def test_labels_and_frames_of_several_tiles(kernel_device, monkeypatch, is_padded):
    monkeypatch.setattr("ctc_core.torch.cuda_loss.MAX_SCAN_CELLS", 4)
    monkeypatch.setattr("ctc_core.torch.cuda_loss.MAX_GRADIENT_CELLS", 4)
    monkeypatch.setattr("ctc_core.torch.tiling._MAX_TILE_VALUES", 32)
    logits, targets, _, _ = make_batch(5, 22, 70, 12, device=kernel_device)
    targets[0], targets[1, 2:] = torch.arange(1, 13), 7  # one class spans three tiles
    lengths = [12, 22, 17, 5, 0], torch.tensor([12, 11, 8, 0, 0])
    targets = targets if is_padded else targets[torch.arange(12) < lengths[1][:, None]]
    assert_matches_pytorch(logits, targets, *lengths, reduction="none")
    with torch.no_grad():
        expected = compute_reference_loss(logits, targets, *lengths)
        torch.testing.assert_close(ctc_loss_from_logits(logits, targets, *lengths), expected)


@pytest.mark.parametrize(
    ("argument", "value"),
    [(0, 0), (0, 6), (0, -1), (0, 2**40), (1, 7), (1, -1), (1, 2**32), (2, 3), (2, -1), (2, 2**32)],
)
def test_invalid_device_argument_gives_nan_for_its_item(
    kernel_device, monkeypatch, argument, value
):
    if kernel_device.type == "cpu":
        monkeypatch.setattr("ctc_core.torch.operators.check_host_values", lambda *_: None)
    logits, *labels = make_batch(2, 6, token_count=2, device=kernel_device)
    labels = [torch.as_tensor(values).to(kernel_device) for values in labels]
    expected, _ = compute_loss_and_gradient(
        compute_reference_loss, logits, *labels, reduction="none"
    )
    labels[argument][1] = value
    losses, gradient = compute_loss_and_gradient(
        ctc_loss_from_logits, logits, *labels, 0, "none", True
    )
    torch.testing.assert_close(losses[0], expected[0])
    assert losses[1].isnan()
    assert gradient.isnan().any(2).all(0).tolist() == [False, True]
    if argument == 2:  # no item's offset in concatenated targets is then certain
        losses = ctc_loss_from_logits(logits, labels[0].flatten(), *labels[1:], reduction="none")
        assert losses.isnan().all()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "sizes",
    [
        (300, 32, 37, 12),
        (4, 80, 18710, 25),
        (4, 1500, 32, 400),
        (2, 3000, 32, 2047),
        (2, 7000, 9, 5000),
    ],
    ids=str,
)
def test_float32_error_and_determinism_at_real_sizes(sizes):
    logits, targets, *_ = make_batch(*sizes, torch.float32, "cuda")
    item_count, frame_count, _, token_count = sizes
    lengths = [
        torch.randint(limit * 9 // 10, limit + 1, (item_count,))
        for limit in (frame_count, token_count)
    ]
    lengths[1][0] = token_count
    arguments, options = (logits, targets.cuda(), *lengths), {"reduction": "sum"}
    expected = compute_loss_and_gradient(compute_reference_loss, *arguments, **options)
    for loss in LOSSES_OF_LOGITS.values():
        first, *others = (compute_loss_and_gradient(loss, *arguments, **options) for _ in range(3))
        torch.testing.assert_close(first[0].double(), expected[0], rtol=1e-6, atol=0)
        torch.testing.assert_close(first[1], expected[1], rtol=0, atol=2e-3)
        torch.testing.assert_close(others, [first, first], rtol=0, atol=0)


@pytest.mark.gpu
def test_more_than_two_billion_scores():
    _, targets, *lengths = make_batch(72, 1, 32000, 20)
    logits = torch.randn(1000, 72, 32000, dtype=torch.bfloat16, device="cuda")
    lengths[0] = [1000] * 72
    value, gradient = compute_loss_and_gradient(
        ctc_loss_from_logits, logits, targets, *lengths, 0, "none"
    )
    last = logits[:, -1].float().requires_grad_()
    expected = compute_reference_loss(last, targets[-1], [1000], [20], reduction="sum")
    torch.testing.assert_close(value[-1], expected.float())
    expected_gradient = torch.autograd.grad(expected, last)[0] * 69.5
    torch.testing.assert_close(gradient[:, -1].float(), expected_gradient, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_kernels_compile(kernel_device, tmp_path, architecture):
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = sys.executable, "-m", "tests.ctc_core.pytorch.compile_kernels", architecture
    subprocess.run(command, env=env, check=True)
    compiled = {path.stem for path in tmp_path.glob("*/*.cubin")}
    assert compiled == {"summarize_frames", "compute_losses", "compute_gradients"}
    assert all(f".target sm_{architecture}" in p.read_text() for p in tmp_path.glob("*/*.ptx"))
