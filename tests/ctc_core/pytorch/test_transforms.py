"""The loss under `torch.compile`, `torch.func` and CUDA graphs."""

import pytest
import torch

from ctc_core.torch import ctc_loss, ctc_loss_from_logits
from tests.ctc_core.pytorch.batches import (
    LOSSES_OF_LOGITS,
    compute_loss_and_gradient,
    compute_reference_loss,
    make_batch,
)

for_both_functions = pytest.mark.parametrize(
    "loss", LOSSES_OF_LOGITS.values(), ids=list(LOSSES_OF_LOGITS)
)


def make_device_batch(*sizes, dtype=torch.float32):
    logits, *labels = make_batch(*sizes, dtype=dtype, device="cuda")
    return logits, *(torch.as_tensor(values).cuda() for values in labels)


@for_both_functions
def test_compile_without_graph_break(device, loss):
    torch.compiler.reset()
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    compiled = torch.compile(loss, backend=backend, fullgraph=True)
    for sizes in (2, 6, 5, 2), (3, 9, 5, 4), (4, 3, 5, 2):  # later sizes are traced as symbols
        batch = make_batch(*sizes, device=device)
        expected = compute_loss_and_gradient(compute_reference_loss, *batch)
        torch.testing.assert_close(compute_loss_and_gradient(compiled, *batch), expected)


@pytest.mark.parametrize("from_logits", [False, True])
def test_operators_agree_with_their_schemas_and_fakes(device, from_logits):
    logits, targets, *lengths = make_batch(2, 5, token_count=2, device=device)
    scores = logits.transpose(0, 1).contiguous().transpose(0, 1)
    options = 0, "none", False, from_logits, True
    arguments = scores, targets, *map(torch.tensor, lengths), *options
    loss, *buffers = torch.ops.ctcd.ctc_loss_forward(*arguments)
    checks = "test_schema", "test_faketensor"
    torch.library.opcheck(torch.ops.ctcd.ctc_loss_forward, arguments, test_utils=checks)
    buffers = [buffer.nan_to_num() for buffer in buffers]  # which are partly uninitialized
    torch.library.opcheck(torch.ops.ctcd.ctc_loss_backward, (loss, scores, *buffers, *options))


@for_both_functions
def test_func_grad_and_jacrev(device, loss):
    logits, *labels = make_batch(2, 6, token_count=2, device=device)
    for transform, reduction in (torch.func.grad, "mean"), (torch.func.jacrev, "none"):
        actual = transform(loss)(logits, *labels, 0, reduction)
        expected = torch.autograd.functional.jacobian(
            lambda x, reduction=reduction: compute_reference_loss(x, *labels, reduction=reduction),
            logits,
        )
        torch.testing.assert_close(actual, expected)


@for_both_functions
def test_vmap_inside_and_outside_grad(device, loss):
    logits, targets, _, _ = make_batch(3, 6, token_count=2, device=device)
    labels = targets, torch.tensor([6, 5, 4]), torch.tensor([2, 1, 2])
    expected = torch.func.grad(compute_reference_loss)(logits, *labels, reduction="sum")
    per_item = torch.func.vmap(torch.func.grad(loss), (1, 0, 0, 0), 1)
    torch.testing.assert_close(per_item(logits, *labels, reduction="sum"), expected)
    mapped = torch.func.vmap(loss, (1, 0, 0, 0))
    actual = torch.func.grad(lambda x: mapped(x, *labels, reduction="sum").sum())(logits)
    torch.testing.assert_close(actual, expected)


def test_second_derivative_raises(device):
    logits, *labels = make_batch(1, 6, token_count=2, device=device)
    value = ctc_loss(logits.requires_grad_().log_softmax(2), *labels)
    (gradient,) = torch.autograd.grad(value, logits, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        gradient.square().sum().backward()


@pytest.mark.gpu
@for_both_functions
@pytest.mark.parametrize("has_host_lengths", [False, True])
def test_cuda_graph_replays_with_new_values(loss, has_host_lengths):
    logits, targets, *lengths = make_device_batch(8, 50, 30, 10, dtype=torch.float64)
    lengths = [values.cpu() if has_host_lengths else values for values in lengths]
    logits.requires_grad_()

    def run_step(loss):
        value = loss(logits, targets, *lengths)
        return value, *torch.autograd.grad(value, logits)

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        run_step(loss)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        outputs = run_step(loss)
    for _ in range(3):
        logits.detach().normal_()
        targets.random_(1, 30)
        if not has_host_lengths:
            lengths[1].random_(0, 11)
        loss(logits, targets, [20] * 8, [1] * 8)  # would reuse a released staging buffer
        graph.replay()
        torch.testing.assert_close(outputs, run_step(compute_reference_loss))


@pytest.mark.gpu
def test_compile_with_cuda_graphs():
    torch.compiler.reset()
    compiled = torch.compile(ctc_loss_from_logits, mode="reduce-overhead", fullgraph=True)
    logits, *labels = make_device_batch(8, 50, 30, 10, dtype=torch.float64)
    for _ in range(4):
        expected = compute_loss_and_gradient(compute_reference_loss, logits.normal_(), *labels)
        torch.testing.assert_close(compute_loss_and_gradient(compiled, logits, *labels), expected)


@pytest.mark.gpu
@for_both_functions
@pytest.mark.parametrize("label_device", ["cpu", "cuda"])
@pytest.mark.parametrize("is_padded", [False, True])
def test_no_host_synchronization(loss, label_device, is_padded):
    logits, targets, *lengths = make_device_batch(8, 50, 30, 10)
    labels = [t.to(label_device) for t in (targets if is_padded else targets.flatten(), *lengths)]
    loss(logits.requires_grad_(), *labels).backward()  # compiles the kernels
    torch.cuda._sleep(2_000_000_000)  # clock cycles
    loss(logits, *labels).backward()
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()
