"""The total probability and the best path of the texts that the hard guides accept."""

import math
from functools import partial

import numpy as np

from ctc_core._kernels.frames import Floats, Ints, Records, gather_path_log_probs
from ctc_core._kernels.token_pools import (
    NO_POOL,
    find_probable_tokens,
    move_token_probabilities,
    sum_pool_probabilities,
)
from ctc_core.emissions import Emissions
from ctc_core.guides.constraint import Constraint
from ctc_core.guides.guide import Guide
from ctc_core.scoring.forward import NO_POOLS, ForwardResult, get_best_tokens, run_graph_forward
from ctc_core.scoring.graph import create_lazy_graph

_SEARCH_BUDGET = 4_000_000  # cells: about a tenth of a second
_TOLERANCE, _LARGE_AUTOMATON_TOLERANCE = 1e-5, 0.1  # relative errors
_LARGE_AUTOMATON_STATES = 5_000
_LARGE_DICTIONARY_CELLS, _LARGE_DICTIONARY_BEAM = 200_000, math.log(1e4)  # cells, nats
_MAX_UNPRUNED_CELLS = 5_000  # below this, keeping all cells is faster than pruning them
_PATH_MARGIN = 14.0  # nats
_UNPOOLED_LOG_PROB = math.log(1e-4)  # a token that reaches this in any frame is not pooled
_BUDGET_PER_FRAME = 2000  # cells
_VITERBI_MARGINS = (20.0, 80.0, 320.0, math.inf)  # nats below the greedy path


def compute_match_log_prob(
    emissions: Emissions, guide: Guide, known_log_prob: float, path: Ints
) -> float:
    """Return the total log-probability of all matches.

    `known_log_prob` and `path` are the log-probability and the best path of one probable match.

    A cell contributes at most its own probability, so the floor is lowered until the pruned cells
    together are below the tolerance. That bound is too expensive where the match is still far above
    its final probability, as early in a long text; there, the floor follows `path`.
    """
    constraint, automata = guide.constraint, (guide.hard_guide if guide.is_soft else guide).automata
    assert constraint and automata
    symbols, pool_log_probs = _pool_symbols(emissions, constraint)
    budget = _SEARCH_BUDGET + _BUDGET_PER_FRAME * len(emissions)
    run_forward = partial(
        run_graph_forward,
        emissions,
        partial(create_lazy_graph, symbols),
        budget=budget,
        guide=automata,
        pool_log_probs=pool_log_probs,
    )
    state_count = max(len(automaton.states) for automaton in constraint.rules[:2])
    cell_count = state_count * len(symbols) * len(emissions)
    if cell_count < _MAX_UNPRUNED_CELLS or (
        constraint.rules.separates_words and cell_count > _LARGE_DICTIONARY_CELLS
    ):
        # A dictionary restarts after each word, so an error bound would need too many texts.
        result = run_forward(
            np.full(len(emissions), -np.inf),
            beam=math.inf if cell_count < _MAX_UNPRUNED_CELLS else _LARGE_DICTIONARY_BEAM,
        )
        return min(max(result.log_prob, known_log_prob) if result else known_log_prob, 0.0)

    if state_count <= _LARGE_AUTOMATON_STATES:
        # A low-confidence text is rarely the only match, so start with a high floor.
        tolerance = _TOLERANCE
        floor_ratio = min(_TOLERANCE / 30 * math.exp(min(max(-known_log_prob - 8, 0), 20)), 1e-3)
    else:
        tolerance, floor_ratio = _LARGE_AUTOMATON_TOLERANCE, 1e-4 if known_log_prob > -2 else 5e-4
    path_log_probs = gather_path_log_probs(emissions.frames, path).cumsum()
    floors = np.maximum(path_log_probs - _PATH_MARGIN, known_log_prob)
    total_log_prob = known_log_prob
    while result := run_forward(floors + math.log(floor_ratio)):
        total_log_prob = max(result.log_prob, known_log_prob)
        error_ratio = (
            result.dropped * floor_ratio * math.exp(known_log_prob - total_log_prob) / tolerance
        )
        if error_ratio <= 1:
            break
        floor_ratio /= 4 * error_ratio
    return min(total_log_prob, 0.0)


def _pool_symbols(emissions: Emissions, constraint: Constraint) -> tuple[Records, Floats]:
    """Merge equivalent improbable tokens into pools.

    Returns the symbols of the graph, and the [T, pool count] log-probabilities of the pools.
    """
    if (pooling := constraint.pooling) is None:
        return constraint.symbols, NO_POOLS
    pool_by_token, runs, unpooled_symbols, pool_symbols = pooling
    probable_tokens = find_probable_tokens(emissions.frames, _UNPOOLED_LOG_PROB)
    probable_tokens = probable_tokens[pool_by_token[probable_tokens] != NO_POOL]
    sums = sum_pool_probabilities(emissions.frames, runs, len(pool_symbols))
    moves = np.full((len(probable_tokens), 3), NO_POOL, np.int32)
    moves[:, 0], moves[:, 1] = probable_tokens, pool_by_token[probable_tokens]
    move_token_probabilities(emissions.frames, 0, sums, moves)
    probable_symbols = constraint.symbols[constraint.symbols["token"].searchsorted(probable_tokens)]
    with np.errstate(divide="ignore"):
        return np.concatenate((unpooled_symbols, probable_symbols, pool_symbols)), np.log(sums)


def find_match(emissions: Emissions, guide: Guide) -> list[int] | None:
    """Return the match with the most probable path, or None if a fixed budget finds none."""
    for margin in _VITERBI_MARGINS:
        result = _run_viterbi(emissions, guide, margin, _SEARCH_BUDGET + 100 * len(emissions))
        if result is None or result.log_prob > -math.inf:
            return get_best_tokens(result, emissions) if result else None
    return None


def find_match_above(emissions: Emissions, guide: Guide, log_prob: float) -> list[int] | None:
    """Return the match with the most probable path, if that path is near or above `log_prob`.

    Returns None otherwise, or if the search exceeds _BUDGET_PER_FRAME.
    """
    margin = emissions.best_path_score - log_prob + _VITERBI_MARGINS[0] / 2
    result = _run_viterbi(emissions, guide, margin, _BUDGET_PER_FRAME * len(emissions))
    return get_best_tokens(result, emissions) if result and result.log_prob > -math.inf else None


def _run_viterbi(
    emissions: Emissions, guide: Guide, margin: float, budget: float
) -> ForwardResult | None:
    """Run a Viterbi pass over the paths that stay within `margin` nats of the greedy path."""
    automata = guide.hard_guide.automata
    assert guide.constraint and automata
    floors = emissions.frames.summary["log_best"].cumsum() - margin
    create_graph = partial(create_lazy_graph, guide.constraint.symbols)
    return run_graph_forward(
        emissions, create_graph, floors, budget, guide=automata, viterbi=True, keeps_history=True
    )
