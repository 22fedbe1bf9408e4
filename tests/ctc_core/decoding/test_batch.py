"""`decode_batch` on host arrays, compared with `decode` for each matrix."""

import math
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctc_core as ctc
from tests.oracles import log_softmax, one_hot


def approximate(value):
    if isinstance(value, dict):
        return {name: approximate(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(approximate, value))
    return pytest.approx(value, rel=1e-11, abs=1e-13) if isinstance(value, float) else value


@given(st.data())
def test_batch_equals_single_calls(data):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    item_count, frame_count = draw(1, 3, 20), draw(1, 9, 150, 600)
    log_probs = log_softmax(rng.normal(size=(item_count * frame_count, 5)) * draw(2, 8)).reshape(
        item_count, frame_count, 5
    )
    array = draw(np.exp, np.array)(log_probs).astype(draw("f2", "f4", ">f8"))
    lengths = draw(None, rng.integers(1, frame_count + 1, item_count))
    for matrix, length in zip(array, lengths if lengths is not None else (), strict=False):
        matrix[length:] = draw(0, math.nan)
    alphabet = draw(None, "_ abc", ["a", "b", " ", "c", ""], ["", "a", "b", "ab", "c"])
    alphabet = draw(alphabet, ["<pad>", "|", "a", "b", "c"])
    options = draw({}, {"details": False}, {"beam_width": 3, "prune": 0}, {"n_best": 2})
    options = draw(options, options | {"ignore": "c"}, {"allow": "ab"}) if alphabet else options
    time_major = draw(False, True)
    batch = array.swapaxes(0, 1).copy() if time_major else array
    results = ctc.decode_batch(batch, alphabet, lengths=lengths, time_major=time_major, **options)
    for item, (matrix, reading) in enumerate(zip(array, results, strict=True)):
        length = None if lengths is None else lengths[item]
        expected = ctc.decode(matrix, alphabet, length=length, **options)
        assert asdict(reading) == approximate(asdict(expected))


@pytest.mark.parametrize("max_frames", [9, 600])
@pytest.mark.parametrize("options", [{}, {"details": False}, {"allow": "ab"}], ids=str)
def test_list_of_unequal_matrices_equals_single_calls(max_frames, options):
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=(count, 5)) * 4 for count in (3, max_frames, 1, 7)]
    matrices = [matrices[0].tolist(), matrices[1].astype("f4"), matrices[2], matrices[3][None]]
    *readings, error = ctc.decode_batch([*matrices, np.zeros((0, 5))], "_ abc", **options)
    expected = [asdict(ctc.decode(matrix, "_ abc", **options)) for matrix in matrices]
    assert list(map(asdict, readings)) == approximate(expected)
    assert isinstance(error, ctc.MatrixError)


def test_length_beyond_a_listed_matrix_is_an_item_error():
    short, long = one_hot([1, 2], 3), one_hot([2, 0, 2, 1], 3)
    error, reading = ctc.decode_batch([short, long], "_ab", lengths=[3, 3])
    assert ("from 1 to 2" in str(error), reading.text) == (True, "bb")


@pytest.mark.parametrize("frame_count", [4, 600])
def test_invalid_item_does_not_affect_the_others(frame_count):
    array = np.tile(one_hot([1] + [0] * (frame_count - 1), 3), (6, 1, 1))
    array[1, 2, 2] = math.nan
    lengths, labels = (
        [frame_count, frame_count, 0, frame_count + 1, 2, 2],
        ["a", "a", "a", "a", "x", [2]],
    )
    results = ctc.decode_batch(array, "_ab", lengths=lengths, labels=labels)
    errors = [ctc.MatrixError] * 3 + [ctc.LabelError]
    assert list(map(type, results)) == [ctc.Reading, *errors, ctc.Reading]
    assert [(r.text, r.label.loss) for r in results[::5]] == [("a", 0), ("a", None)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param({"array": np.zeros((4, 3))}, "items, frames, classes", id="2-D array"),
        pytest.param(
            {"array": [np.zeros((4, 3)), np.zeros((2, 5))]},
            "Item 1 of the batch has 5 classes",
            id="unequal class counts",
        ),
        pytest.param(
            {"array": [np.zeros((4, 3)), np.zeros(3)]}, "Item 1 of the batch must be", id="1-D item"
        ),
        pytest.param({"lengths": [4]}, "1 lengths for 2", id="too few lengths"),
        pytest.param({"lengths": [4.0, 4.0]}, "integers.*not float64", id="float lengths"),
        pytest.param({"lengths": [4, 4], "length": 4}, "not both", id="length and lengths"),
        pytest.param({"labels": "ab"}, "list of 2 labels", id="string as labels"),
        pytest.param({"labels": ["a", "b"], "details": False}, "details", id="labels, no details"),
        pytest.param({"alphabet": "_abcd"}, "5 tokens", id="alphabet too large"),
        pytest.param({"pattern": "("}, "pattern", id="invalid pattern"),
    ],
)
def test_error_that_applies_to_all_items_is_raised(arguments, message):
    with pytest.raises(ctc.CtcError, match=message):
        ctc.decode_batch(**{"array": np.zeros((2, 4, 3)), "alphabet": "_ab"} | arguments)
