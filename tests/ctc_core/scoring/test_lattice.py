import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctc_core as ctc
from ctc_core.scoring import lattice
from ctc_core.scoring.texts import compute_text_loss
from tests import oracles
from tests.oracles import TWO_FRAME_PROBS, log_softmax, probability_matrices
from tests.samples import generate_speech


def draw_label(data, probs, blank):
    tokens = [token for token in range(probs.shape[1]) if token != blank]
    return data.draw(st.lists(st.sampled_from(tokens), max_size=4))


@given(probability_matrices(), st.data())
def test_loss_and_alignment_agree_with_enumeration(probs, data):
    blank = data.draw(st.integers(0, probs.shape[1] - 1))
    label = draw_label(data, probs, blank)
    paths = {
        p: v
        for p, v in oracles.enumerate_paths(probs)
        if oracles.collapse_path(p, blank) == tuple(label)
    }
    with np.errstate(divide="ignore"):
        forms = {"probs": probs, "log_probs": np.log(probs), "logits": np.log(probs) + 7}
    for kind, matrix in forms.items():
        emissions = ctc.Emissions(matrix, kind=kind, blank=blank)
        assert math.exp(-ctc.loss(emissions, label)) == pytest.approx(sum(paths.values()), 1e-10, 0)
        assert ctc.losses(emissions, [[], label])[1] == pytest.approx(ctc.loss(emissions, label))
        alignment = ctc.align(emissions, label)
        if not paths:
            assert alignment is None
            continue
        assert paths[tuple(alignment.path)] == pytest.approx(max(paths.values()), 1e-10, 0)
        assert math.exp(alignment.score) == pytest.approx(max(paths.values()), 1e-10, 0)
        for token, start, end, peak in zip(label, *alignment[2:], strict=True):
            assert set(alignment.path[start:end]) == {token}
            assert peak == pytest.approx(probs[start:end, token].max())


@given(
    probability_matrices(max_frames=4), st.sampled_from(["probs", "log_probs", "logits"]), st.data()
)
def test_gradient_agrees_with_finite_differences(probs, kind, data):
    label = tuple(draw_label(data, probs, 0))
    with np.errstate(divide="ignore"):
        matrix = probs if kind == "probs" else np.log(probs)
    to_probs = {"probs": np.array, "log_probs": np.exp, "logits": lambda x: np.exp(log_softmax(x))}

    def compute_probability(values):
        return oracles.enumerate_labels(to_probs[kind](values)).get(label, 0.0)

    loss, gradient = ctc.loss_and_gradient(ctc.Emissions(matrix, kind=kind), label)
    if not compute_probability(matrix):
        assert loss == math.inf
        assert not gradient.any()
        return
    for cell in np.ndindex(matrix.shape):
        perturbation = np.zeros(matrix.shape)
        perturbation[cell] = 0.1 if kind == "probs" else 1e-5  # P is linear in each probability
        derivative = (
            compute_probability(matrix + perturbation) - compute_probability(matrix - perturbation)
        ) / (2 * perturbation[cell])
        assert gradient[cell] == pytest.approx(
            -derivative / compute_probability(matrix), rel=1e-5, abs=1e-7
        )


@pytest.mark.parametrize(
    ("kind", "row"),
    [("logits", [0.225, -0.225]), ("log_probs", [-0.375, -0.625]), ("probs", [-0.625, -1.5625])],
    ids=["logits", "log_probs", "probs"],
)
def test_gradient_matches_known_values(kind, row):
    emissions = ctc.Emissions(
        TWO_FRAME_PROBS if kind == "probs" else np.log(TWO_FRAME_PROBS), kind=kind
    )
    loss, gradient = ctc.loss_and_gradient(emissions, [1])
    assert loss == pytest.approx(0.446287, abs=1e-6)
    np.testing.assert_allclose(gradient, [row, row])


@pytest.mark.parametrize("history_blocks", [1 << 17, 40], ids=["full_history", "checkpoints"])
@pytest.mark.parametrize(
    ("frame_count", "label_length", "sharpness"),
    [(30, 7, 1), (30, 8, 3), (40, 16, 9), (300, 100, 1), (300, 200, 30), (900, 120, 200)],
)
def test_long_improbable_labels_match_reference(
    monkeypatch, frame_count, label_length, sharpness, history_blocks
):
    monkeypatch.setattr(lattice, "_HISTORY_BLOCKS", history_blocks)
    rng = np.random.default_rng(frame_count + label_length)
    logits, label = rng.normal(size=(frame_count, 5)) * sharpness, rng.integers(1, 5, label_length)
    emissions, log_probs = ctc.Emissions(logits), log_softmax(logits)
    loss, gradient = ctc.loss_and_gradient(emissions, label)
    assert loss == pytest.approx(-oracles.compute_forward(log_probs, label)[1], rel=1e-11)
    np.testing.assert_allclose(
        gradient, np.exp(log_probs) - oracles.compute_occupancy(log_probs, label), atol=1e-8
    )
    alignment = ctc.align(emissions, label)
    best = oracles.compute_forward(log_probs, label, combine=np.maximum)[1]
    assert oracles.collapse_path(alignment.path) == tuple(label)
    assert log_probs[np.arange(frame_count), alignment.path].sum() == pytest.approx(best, rel=1e-11)


@pytest.mark.parametrize("is_label_wrong", [False, True])
def test_long_high_confidence_input_does_not_underflow(is_label_wrong):
    rng = np.random.default_rng(0)
    path = rng.integers(1, 6, 10_000) * (rng.random(10_000) < 0.1)
    logits = rng.normal(size=(10_000, 7)) + 70 * oracles.one_hot(path, 7)
    label = [6] * 800 if is_label_wrong else list(oracles.collapse_path(path))
    expected = -oracles.compute_forward(log_softmax(logits), label)[1]
    assert expected > 50_000 or not is_label_wrong
    loss, gradient = ctc.loss_and_gradient(ctc.Emissions(logits), label)
    assert loss == pytest.approx(expected, rel=1e-11, abs=1e-9)
    np.testing.assert_allclose(gradient.sum(axis=1), 0, atol=1e-9)


@pytest.mark.parametrize("history_blocks", [1 << 17, 500], ids=["full_history", "checkpoints"])
@pytest.mark.parametrize("mismatch", ["substitutions", "deletion", "insertion", "unrelated"])
def test_pruning_is_exact_for_mismatched_labels(monkeypatch, mismatch, history_blocks):
    monkeypatch.setattr(lattice, "_HISTORY_BLOCKS", history_blocks)
    logits, label = generate_speech(2000, peak=40, word_error_rate=0.1)
    other = generate_speech(2000, seed=1)[1]
    label = {
        "substitutions": label,
        "deletion": np.r_[label[:50], label[200:]],
        "insertion": np.r_[label[:50], other[:150], label[50:]],
        "unrelated": other,
    }[mismatch]
    emissions, log_probs = ctc.Emissions(logits.astype(float)), log_softmax(logits)
    loss, gradient = ctc.loss_and_gradient(emissions, label)
    assert loss == pytest.approx(-oracles.compute_forward(log_probs, label)[1], rel=1e-12)
    np.testing.assert_allclose(
        gradient, np.exp(log_probs) - oracles.compute_occupancy(log_probs, label), atol=1e-8
    )
    path = ctc.align(emissions, label).path
    best = oracles.compute_forward(log_probs, label, combine=np.maximum)[1]
    assert oracles.collapse_path(path) == tuple(label)
    assert log_probs[np.arange(2000), path].sum() == pytest.approx(best, rel=1e-12)


def test_max_cells_counts_only_visited_cells():
    logits, label = generate_speech(18_000)
    emissions = ctc.Emissions(logits, max_cells=18_000 * len(label) / 10)
    assert ctc.loss(emissions, label) < math.inf
    message = f"{len(label):,} tokens over 18,000 frames .* {emissions.max_cells:,.0f} lattice"
    with pytest.raises(ctc.LimitError, match=message):
        ctc.loss(emissions, label[::-1])


def test_max_cells_limits_sum_over_tokenizations():
    alphabet = ctc.Alphabet(["<pad>", "a", "aa"])
    emissions = ctc.Emissions(np.zeros((50, 3)), max_cells=100)
    with pytest.raises(ctc.LimitError, match="over 50 frames exceeds the limit of 100 lattice"):
        compute_text_loss(emissions, alphabet, "aaaa", [2, 2])


@pytest.mark.parametrize("peak", [0, 14, 25, 200])
def test_float32_input_with_many_classes_matches_reference(peak):
    rng = np.random.default_rng(peak)
    path = rng.integers(0, 3001, 20)
    logits = (rng.normal(size=(20, 3001)) + 50 + peak * oracles.one_hot(path, 3001)).astype("f4")
    logits[:, 1000:1300][path[:, None] != np.arange(1000, 1300)] = -1e4
    label, log_probs = list(oracles.collapse_path(path)), log_softmax(logits)
    loss, gradient = ctc.loss_and_gradient(ctc.Emissions(logits), label)
    assert loss == pytest.approx(-oracles.compute_forward(log_probs, label)[1], rel=1e-6, abs=1e-12)
    expected = np.exp(log_probs) - oracles.compute_occupancy(log_probs, label)
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=2e-7)
    assert not gradient[logits == -1e4].any()


@pytest.mark.parametrize("mask", [-1e9, np.finfo(np.float32).min, np.finfo(np.float64).min])
def test_masked_logits_give_finite_gradients(mask):
    emissions = ctc.Emissions([[0, 1, mask], [1, 0, mask]])
    assert ctc.loss(emissions, [1]) == pytest.approx(
        ctc.loss(ctc.Emissions([[0, 1], [1.0, 0]], kind="logits"), [1])
    )
    assert np.isfinite(ctc.loss_and_gradient(emissions, [2])[1]).all()


def test_forward_pass_visits_only_feasible_band():
    emissions = ctc.Emissions(np.zeros((400, 3)))
    bands = lattice.Lattice(emissions, np.array([1, 2] * 195, np.int32), full_band=True).bands
    assert np.diff(bands[:-1]).max() <= 3  # of 49 blocks: a path lags by at most 10 tokens


def test_occupancy_is_nonzero_only_in_feasible_states():
    def get_occupied_states(word, frame_count):
        # A separate column for each token exposes its occupancy in the gradient.
        label = list(range(1, len(word) + 1))
        uniform = np.full((frame_count, len(word) + 1), -np.log(len(word) + 1))
        gradient = ctc.loss_and_gradient(ctc.Emissions(uniform, kind="log_probs"), label)[1]
        return (gradient < 0).astype(int).tolist()

    assert get_occupied_states("cat", 3) == [[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert get_occupied_states("state", 12)[0] == [1, 1, 0, 0, 0, 0]
    assert get_occupied_states("state", 12)[4] == [1, 1, 1, 1, 1, 1]
    apple = [1, 2, 2, 3, 4]
    assert ctc.frames_needed(apple) == 6
    assert ctc.loss(ctc.Emissions(np.zeros((5, 5))), apple) == math.inf
    assert ctc.loss(ctc.Emissions(np.zeros((6, 5))), apple) == pytest.approx(6 * math.log(5))


@pytest.mark.parametrize(
    "label",
    [[0], [2], [-1], [1.5], [[1]], [2**70]],
    ids=["blank", "out_of_range", "negative", "float", "nested", "int64_overflow"],
)
def test_invalid_label_raises_label_error(label):
    with pytest.raises(ctc.LabelError):
        ctc.loss(ctc.Emissions(TWO_FRAME_PROBS), label)


@pytest.mark.parametrize(
    "alphabet",
    [None, "_abc", ["<pad>", "a", "aa", "<unk>"]],
    ids=["token_ids", "characters", "word_pieces"],
)
def test_gradient_has_input_shape(alphabet):
    logits = np.random.default_rng(0).normal(size=(1, 6, 4))
    label = "aa" if alphabet else [1]

    def compute_gradient(matrix, **options):
        return ctc.decode(matrix, alphabet, label=label, gradient=True, **options).label.gradient

    expected = np.concatenate([compute_gradient(logits[0, :4]), np.zeros((2, 4))])[None]
    np.testing.assert_array_equal(compute_gradient(logits, length=4), expected, strict=True)
    for ids in [1], [1] * 9:
        assert ctc.loss_and_gradient(ctc.Emissions(logits, length=4), ids)[1].shape == (1, 6, 4)
