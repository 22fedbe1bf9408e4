import numpy as np
import pytest

import ctc_core as ctc
from tests.oracles import TWO_FRAME_PROBS, log_softmax


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("class_count", [1, 2, 7, 8, 9, 16, 29, 255, 256, 257, 1000])
def test_softmax_and_best_path_at_every_row_length(class_count, dtype):
    logits = (np.random.default_rng(class_count).normal(size=(9, class_count)) * 30 - 200).astype(
        dtype
    )
    emissions = ctc.Emissions(logits)
    np.testing.assert_allclose(
        emissions.compute_probabilities(), np.exp(log_softmax(logits)), rtol=1e-12
    )
    assert ctc.greedy(emissions).path == logits.argmax(axis=1).tolist()
    assert ctc.greedy(emissions).score == pytest.approx(log_softmax(logits).max(axis=1).sum())


@pytest.mark.parametrize(
    ("matrix", "kind"),
    [
        pytest.param(TWO_FRAME_PROBS, "probs", id="probs"),
        pytest.param(np.log(TWO_FRAME_PROBS), "logits", id="log_probs"),
        pytest.param(np.log(TWO_FRAME_PROBS) + 100, "logits", id="shifted_log_probs"),
        pytest.param([[0.61, 0.4]], "probs", id="probs_within_tolerance"),
    ],
)
def test_auto_kind_is_detected(matrix, kind):
    assert ctc.Emissions(matrix).kind == kind


def test_rows_are_truncated_before_validation_and_renormalized():
    emissions = ctc.Emissions([[0.61, 0.4], [0.5, 0.5], [np.nan, 0]], length=2)
    np.testing.assert_allclose(
        emissions.compute_probabilities(), [[0.61 / 1.01, 0.4 / 1.01], [0.5, 0.5]]
    )


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        pytest.param([[0, 1], [np.nan, 1]], {}, "Row 1 of the matrix contains NaN", id="nan"),
        pytest.param([[np.inf, 1]], {}, "contains inf", id="inf"),
        pytest.param([[np.inf, -np.inf]], {}, "contains inf", id="both_infinities"),
        pytest.param([[-np.inf, -np.inf]], {}, "all -inf", id="all_negative_inf"),
        pytest.param([*TWO_FRAME_PROBS, [0, 0]], {}, "row 2 sums to 0", id="zero_row"),
        pytest.param([[0.5, 0.4]], {"kind": "probs"}, "sums to 0.9", id="unnormalized_probs"),
        pytest.param([[1.5, -0.5]], {"kind": "probs"}, "negative", id="negative_probs"),
        pytest.param(
            TWO_FRAME_PROBS, {"kind": "log_probs"}, "not log-probabilities", id="probs_as_log_probs"
        ),
        pytest.param(TWO_FRAME_PROBS, {"blank": 2}, "2 columns", id="blank_out_of_range"),
        pytest.param(TWO_FRAME_PROBS, {"length": 3}, "from 1 to 2", id="length_out_of_range"),
        pytest.param([[1, 2], [3]], {}, "same length", id="ragged"),
        pytest.param([], {}, "at least one", id="empty"),
        pytest.param(np.zeros((2, 3, 4)), {}, r"\[2, 3, 4\]", id="batch"),
        pytest.param([["a", "b"]], {}, "real numbers", id="strings"),
    ],
)
def test_invalid_matrix_error_names_cause(matrix, options, message):
    with pytest.raises(ctc.MatrixError, match=message):
        ctc.Emissions(matrix, **options)


@pytest.mark.parametrize("column", [0, 7, 15, 16, 250, 256, 299])
def test_nan_is_found_in_any_column(column):
    matrix = np.zeros((2, 300), np.float32)
    matrix[1, column] = np.nan
    with pytest.raises(ctc.MatrixError, match=f"column {column}"):
        ctc.Emissions(matrix)


@pytest.mark.parametrize(
    "operation",
    [
        pytest.param(ctc.prefix_beam_search, id="prefix_beam"),
        pytest.param(ctc.exact_search, id="exact"),
        pytest.param(lambda e: ctc.beam_search(e, n_best=2), id="beam"),
        pytest.param(lambda e: ctc.loss(e, [1]), id="loss"),
        pytest.param(lambda e: ctc.losses(e, [[1]]), id="losses"),
        pytest.param(lambda e: ctc.align(e, [1]), id="align"),
    ],
)
def test_interrupt_stops_operation(operation):
    interrupt = ctc.Interrupt()
    emissions = ctc.Emissions(TWO_FRAME_PROBS, interrupt=interrupt)
    interrupt.set()
    with pytest.raises(ctc.Interrupted):
        operation(emissions)


@pytest.mark.parametrize("residual_mass", [1e-9, 1e-4, 0.3])
def test_wide_float32_rows_are_summed_to_double_precision(residual_mass):
    rows = np.random.default_rng(0).dirichlet(np.full(9001, 0.2), 5) * residual_mass
    rows[:, 4000] += 1 - residual_mass
    probs = rows.astype(np.float32)
    exact = probs.astype(np.float64)
    expected = np.log(exact.max(axis=1) / exact.sum(axis=1)).sum()
    assert ctc.Emissions(probs).best_path_score == pytest.approx(expected, abs=1e-10)


def test_logits_with_overflowing_float32_sum_are_accepted():
    row = np.array([[3e38, -np.inf] * 8 + [3.1e38, 0] * 8], np.float32)
    row[0, 18] = 3.2e38
    assert ctc.greedy(ctc.Emissions(row)).path == [18]
