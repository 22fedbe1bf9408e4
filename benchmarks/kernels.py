"""Decoding and loss against the baselines, on one core. ctcd's times include input validation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ctc_core as ctc
from benchmarks import baseline_decoders
from benchmarks.inputs import MatrixCase, build_invoice_case, load_kernel_cases
from benchmarks.timing import Comparison, compare_timings


def measure_prefix_beam_search(data_directory: Path | None) -> Iterator[Comparison]:
    """Compare prefix beam search with the fastest baseline for each input and beam width."""
    for case in load_kernel_cases(data_directory):
        for beam_width in (10, 100):
            yield _compare_prefix_beam_search(case, beam_width)


def _compare_prefix_beam_search(case: MatrixCase, beam_width: int) -> Comparison:
    alphabet = ctc.Alphabet(baseline_decoders.build_single_character_tokens(case))

    def run_ctcd() -> str:
        hypotheses = ctc.prefix_beam_search(ctc.Emissions(case.matrix), beam_width=beam_width)
        return alphabet.decode(hypotheses[0].token_ids)

    baselines = baseline_decoders.build_unguided_searches(case, beam_width)
    times = compare_timings({"ctcd": run_ctcd} | baselines)
    fastest = min(baselines, key=times.__getitem__)
    note = baseline_decoders.format_losses(case, run_ctcd(), baselines[fastest]())
    name = f"{case.title}, width {beam_width}"
    return Comparison(name, times["ctcd"], fastest, times[fastest], note)


def measure_loss(data_directory: Path | None) -> Iterator[Comparison]:
    """Compare the loss and gradient of one matrix of logits with PyTorch's."""
    torch.set_num_threads(1)
    return map(_compare_loss, load_kernel_cases(data_directory))


def _compare_loss(case: MatrixCase) -> Comparison:
    logits, label = case.log_probs, np.array(case.label)
    logits_tensor, targets = torch.tensor(logits, requires_grad=True), torch.tensor(label)

    def run_ctcd() -> tuple[Any, Any]:
        return ctc.loss_and_gradient(ctc.Emissions(logits, kind="logits"), label)

    def run_pytorch() -> tuple[Any, Any]:
        lengths = [len(logits)], [len(label)]
        loss = torch.nn.functional.ctc_loss(
            logits_tensor.log_softmax(1), targets, *lengths, reduction="sum"
        )
        return loss.item(), torch.autograd.grad(loss, logits_tensor)[0]

    for actual, expected in zip(run_ctcd(), run_pytorch(), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)
    times = compare_timings({"ctcd": run_ctcd, "PyTorch": run_pytorch})
    return Comparison(case.title, times["ctcd"], "PyTorch", times["PyTorch"])


def measure_greedy_decoding(_data_directory: Path | None) -> Iterator[Comparison]:
    """Compare greedy decoding with NumPy's `argmax`, which does not validate its input."""
    case = build_invoice_case()

    def run_ctcd() -> list[int]:
        return ctc.greedy(ctc.Emissions(case.matrix)).token_ids

    def run_numpy() -> object:
        path = case.matrix.argmax(axis=1)
        return path[(path != 0) & np.concatenate(([True], path[1:] != path[:-1]))].tolist()

    assert run_ctcd() == run_numpy()
    times = compare_timings({"ctcd": run_ctcd, "NumPy": run_numpy})
    yield Comparison(case.title, times["ctcd"], "NumPy argmax", times["NumPy"])
