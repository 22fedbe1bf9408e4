import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctc_core as ctc
from tests import oracles
from tests.oracles import TEXTBOOK_PROBS, probability_matrices


def get_probabilities(hypotheses):
    return {tuple(h.token_ids): math.exp(h.score) for h in hypotheses}


def test_decoders_match_textbook_example():
    emissions = ctc.Emissions(TEXTBOOK_PROBS, kind="probs", blank=0)
    assert ctc.greedy(emissions).path == [1, 0, 1]
    assert get_probabilities([ctc.greedy(emissions)]) == pytest.approx({(1, 1): 0.08})
    paths = ctc.beam_search(emissions, beam_width=2, n_best=2)
    assert [math.exp(h.score) for h in paths] == pytest.approx([0.08, 0.07])
    assert get_probabilities(ctc.prefix_beam_search(emissions, beam_width=2)) == pytest.approx(
        {(1, 2): 0.12}
    )
    assert get_probabilities(ctc.prefix_beam_search(emissions, beam_width=3)) == pytest.approx(
        {(2, 1): 0.2185}
    )
    best, is_proved = ctc.exact_search(emissions)
    assert is_proved
    assert get_probabilities([best]) == pytest.approx({(2, 1): 0.2185})


@given(probability_matrices(), st.integers(1, 12), st.sampled_from([0, 0.1]))
def test_beam_search_returns_most_probable_paths(probs, n_best, prune):
    paths = dict(oracles.enumerate_paths(probs))
    expected = sorted((p for p in paths.values() if p >= prune * max(paths.values())), reverse=True)
    hypotheses = ctc.beam_search(ctc.Emissions(probs), beam_width=12, n_best=n_best, prune=prune)
    assert [math.exp(h.score) for h in hypotheses] == pytest.approx(expected[:n_best], 1e-9, 0)
    assert [paths[tuple(h.path)] for h in hypotheses] == pytest.approx(expected[:n_best], 1e-9, 0)
    assert len({tuple(h.path) for h in hypotheses}) == len(hypotheses)
    assert all(tuple(h.token_ids) == oracles.collapse_path(h.path) for h in hypotheses)


@given(probability_matrices(), st.data())
def test_wide_prefix_beam_matches_enumeration(probs, data):
    blank = data.draw(st.integers(0, probs.shape[1] - 1))
    hypotheses = ctc.prefix_beam_search(
        ctc.Emissions(probs, blank=blank), beam_width=400, n_best=400
    )
    assert get_probabilities(hypotheses) == pytest.approx(
        oracles.enumerate_labels(probs, blank), 1e-9, 0
    )
    assert [h.score for h in hypotheses] == sorted((h.score for h in hypotheses), reverse=True)


@given(st.sampled_from([2, 3, 5, 70, 300]), st.integers(1, 20), st.booleans(), st.data())
def test_unpruned_prefix_beam_matches_reference(class_count, width, as_logits, data):
    probs = data.draw(
        probability_matrices(
            class_count, max_frames=30 if class_count < 70 else 6, allow_zeros=False
        )
    )
    emissions = ctc.Emissions(np.log(probs) if as_logits else probs)
    hypotheses = ctc.prefix_beam_search(emissions, beam_width=width, n_best=width, prune=0)
    assert get_probabilities(hypotheses) == pytest.approx(
        oracles.run_textbook_prefix_beam(probs, width), 1e-8, 0
    )


@given(probability_matrices(max_frames=6))
def test_exact_search_returns_proved_optimum(probs):
    best, is_proved = ctc.exact_search(ctc.Emissions(probs))
    labels = oracles.enumerate_labels(probs)
    assert is_proved
    assert labels[tuple(best.token_ids)] == pytest.approx(max(labels.values()), 1e-8)


def test_exact_search_corrects_suboptimal_beam_result():
    corrected_count = 0
    for seed in range(60):
        emissions = ctc.Emissions(np.random.default_rng(seed).normal(size=(9, 4)))
        wide = ctc.prefix_beam_search(emissions, beam_width=30_000, prune=0)[0]
        best, is_proved = ctc.exact_search(emissions)
        assert (best.token_ids, is_proved) == (wide.token_ids, True)
        corrected_count += best.token_ids != ctc.prefix_beam_search(emissions)[0].token_ids
    assert corrected_count


def test_exact_search_is_unproved_when_budget_is_exhausted():
    noise = ctc.Emissions(np.random.default_rng(0).normal(size=(40, 20)))
    assert not ctc.exact_search(noise, budget=1_000_000)[1]


@given(probability_matrices(), st.integers(0, 3))
def test_outweighs_the_rest_implies_optimality(probs, alternative_count):
    labels = sorted(oracles.enumerate_labels(probs).values(), reverse=True)
    for index, probability in enumerate(labels[:4]):
        others = [math.log(p) for p in labels[index + 1 :][:alternative_count]]
        if ctc.outweighs_the_rest(math.log(probability), others):
            assert probability == labels[0]
    assert ctc.outweighs_the_rest(math.log(0.4), [math.log(0.3)])


def test_uniform_matrix_fills_beam_with_distinct_texts():
    hypotheses = ctc.prefix_beam_search(
        ctc.Emissions(np.zeros((20, 500))), beam_width=64, n_best=64
    )
    assert len(get_probabilities(hypotheses)) == 64


def test_n_best_is_not_pruned_by_score_gap():
    hypotheses = ctc.prefix_beam_search(ctc.Emissions([[1000, -1000], [1000, -1000]]), n_best=2)
    assert [h.score for h in hypotheses] == pytest.approx([0, -1999.306853])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"n_best": 17}, "n_best .* beam_width=16, got 17", id="n_best_above_width"),
        pytest.param({"beam_width": 0}, "beam_width=0", id="zero_width"),
        pytest.param({"prune": math.nan}, "prune .* got nan", id="nan_prune"),
    ],
)
@pytest.mark.parametrize("decoder", [ctc.beam_search, ctc.prefix_beam_search])
def test_invalid_option_raises_option_error(decoder, options, message):
    with pytest.raises(ctc.OptionError, match=message):
        decoder(ctc.Emissions(TEXTBOOK_PROBS), **options)


@given(st.integers(0, 2**32), st.booleans())
def test_confident_frame_and_dominance_pruning_are_exact(seed, as_logits):
    rng = np.random.default_rng(seed)
    probs = oracles.one_hot(rng.choice(3, 24, p=[0.5, 0.25, 0.25]), 3)
    probs[rng.choice(24, 6)] = rng.dirichlet([4, 4, 4], 6)
    labels = oracles.run_textbook_prefix_beam(probs, 800)
    emissions = ctc.Emissions(np.log(probs + 1e-30) if as_logits else probs)
    (hypothesis,) = ctc.prefix_beam_search(emissions, beam_width=800, prune=1e-12)
    assert math.exp(hypothesis.score) == pytest.approx(max(labels.values()), 1e-7)
    assert labels[tuple(hypothesis.token_ids)] == pytest.approx(max(labels.values()), 1e-7)


def test_dominated_prefixes_do_not_evict_best_hypothesis():
    # The variants of six ambiguous frames fill a narrow beam, which then loses paths.
    ambiguous_frames = [[0, 0.51, 0.49], [1, 0, 0]] * 6
    rows = [*ambiguous_frames, *([0.6, 0.4, 0],) * 2, [0.64, 0, 0.36], [0.9, 0.05, 0.05]]
    best = max((labels := oracles.run_textbook_prefix_beam(np.array(rows), 2000)), key=labels.get)
    hypotheses = ctc.prefix_beam_search(ctc.Emissions(rows), beam_width=8)
    assert get_probabilities(hypotheses) == pytest.approx({best: labels[best]}, 1e-2)


def test_hypothesis_that_merges_with_its_prefix_is_not_dropped():
    rows = [[0.3, 0.3, 0.4, 0], [1, 0, 0, 0], [0.3, 0.35, 0, 0.35], [1, 0, 0, 0]]
    labels = oracles.enumerate_labels(rows)
    assert max(labels, key=labels.get) == (1,)
    assert get_probabilities(ctc.prefix_beam_search(ctc.Emissions(rows))) == pytest.approx(
        {(1,): labels[1,]}
    )
