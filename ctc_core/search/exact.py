"""Exact decoding by best-first prefix search (Graves et al., 2006, section 3.2).

Prefixes are strings of characters, so all tokenizations of a text count toward one hypothesis.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from ctc_core._kernels.frames import Floats, Ints
from ctc_core.emissions import Emissions
from ctc_core.jit import kernel
from ctc_core.results import Hypothesis
from ctc_core.scoring.loss import loss
from ctc_core.scoring.texts import compute_text_loss, find_best_tokenization
from ctc_core.search.prefix_beam import prefix_beam_search
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.unicode import normalize_unicode
from ctc_core.text.word_boundaries import normalize_label

DEFAULT_BUDGET = 1_000_000_000  # multiplications or equivalent work: about half a second
_ROUNDING_TOLERANCE = 1e-9
_NEGLIGIBLE_RATIO = 1e-12
_MIN_PROBABILITY = 1e-280  # denormals are slow
_STEP_COST, _FRAME_COST, _CHILD_COST = 28_000, 100, 4_000
_NO_PATHS: Floats = np.empty((0, 0))
_NO_TOKENS: Ints = np.empty(0, np.int32)


# (paths, last tokens, one tokenization). `paths[i, t]` is the probability of the paths that emit
# the prefix in t frames and end in last token i. Last token 0 is the blank.
_Prefix = tuple[Floats, Ints, tuple[int, ...]]
# (mass, token, remaining characters of the token, prefix): a token that follows a prefix. The mass
# is the probability of all texts that start with both.
_Step = tuple[float, int, str, _Prefix]


def exact_search(
    emissions: Emissions, *, alphabet: Alphabet | None = None, budget: int = DEFAULT_BUDGET
) -> tuple[Hypothesis, bool]:
    """Return the best text found within `budget`, and whether it is proved to be the most probable.

    `budget` counts multiplications or equivalent work. Without an alphabet, each token sequence is
    a distinct text. The total probability of the texts that start with a prefix bounds each of
    them, so the proof is complete when that total is below the best text's for every unexplored
    prefix.
    """
    if alphabet is not None:
        emissions = emissions.with_delimiter(alphabet.delimiter)

    def compute_log_prob(ids: list[int]) -> float:
        if alphabet is None:
            return -loss(emissions, ids)
        return -compute_text_loss(emissions, alphabet, alphabet.decode(ids), ids)

    best_ids = prefix_beam_search(emissions)[0].token_ids
    score = compute_log_prob(best_ids)
    best_probability = math.exp(score)
    # At 0.5 the result is already proved; below 1e-200, no budget is sufficient.
    if best_probability >= 0.5 or best_probability < 1e-200:
        return Hypothesis(None, best_ids, score), best_probability >= 0.5

    search = _BestFirstSearch(emissions, alphabet, best_probability, budget)
    # Byte pieces can encode a character in a second way, which the prefix masses do not include.
    is_partial = alphabet is not None and alphabet.has_byte_pieces
    for ids, probability in search.iter_texts():
        label = normalize_label(list(ids), emissions.blank, emissions.delimiter)
        if is_partial and probability > search.best_probability / 2:
            probability = math.exp(compute_log_prob(label))
        if probability > search.best_probability:
            search.best_probability, best_ids = probability, label
    if alphabet is not None and alphabet.normalizes_spaces:  # the prefixes omit redundant markers
        best_ids = find_best_tokenization(emissions, alphabet, alphabet.decode(best_ids), best_ids)
    is_proved = search.is_complete and not is_partial
    return Hypothesis(None, best_ids, compute_log_prob(best_ids)), is_proved


def outweighs_the_rest(log_prob: float, alternative_log_probs: Sequence[float] = ()) -> bool:
    """Return whether a text with `log_prob` is provably the most probable.

    That holds if it is at least as probable as each of the distinct alternative texts, and as all
    remaining texts together.
    """
    remaining_mass = 1 - math.exp(log_prob) - sum(map(math.exp, alternative_log_probs))
    exceeds_remainder = math.exp(log_prob) >= remaining_mass + _ROUNDING_TOLERANCE
    return exceeds_remainder and all(log_prob >= other for other in alternative_log_probs)


class _BestFirstSearch:
    """Visits the prefixes whose mass exceeds `best_probability`, in order of decreasing mass.

    With word markers, a prefix is *at a boundary* if it is empty or ends in a space. It absorbs
    further spaces, and as a complete text it counts toward the prefix without its space.
    """

    def __init__(
        self, emissions: Emissions, alphabet: Alphabet | None, best_probability: float, budget: int
    ) -> None:
        self.best_probability, self._budget, self._emissions = best_probability, budget, emissions
        self._probs, self._insertion_order = emissions.compute_probabilities(), count()
        self._frontier: list[tuple[float, int, str, list[_Step]]] = []
        self._has_markers = alphabet is not None and alphabet.normalizes_spaces
        if alphabet is None:
            texts = [chr(token) for token in range(emissions.class_count)]
        else:
            texts = [normalize_unicode("NFD", text) for text in alphabet.normalized_tokens]
        self._tokens = self._boundary_tokens = _group_tokens(texts, self._has_markers)
        if self._has_markers:
            stripped = [text.removeprefix(" ") for text in texts]
            self._boundary_tokens = _group_tokens(stripped, has_markers=True)
        self._markers = np.flatnonzero([text == " " for text in texts]).astype(np.int32)

    @property
    def is_complete(self) -> bool:
        max_mass = self.best_probability * (1 + _ROUNDING_TOLERANCE)
        return not self._frontier or -self._frontier[0][0] <= max_mass

    def iter_texts(self) -> Iterator[tuple[tuple[int, ...], float]]:
        """Yield one tokenization and the probability of each text that the search reaches."""
        blank = self._emissions.blank
        paths = np.concatenate(([1.0], self._probs[:, blank].cumprod()))[None]
        root = paths, np.array([blank], np.int32), ()
        probability, steps = self._expand_prefix(root, [], 0.0, self._has_markers)
        yield (), probability
        self._push_steps(steps)
        while not self.is_complete and self._budget > 0:
            self._emissions.interrupt.check()
            _, _, character, steps = heapq.heappop(self._frontier)
            is_boundary = self._has_markers and character == " "
            probability, token_ids = 0.0, tuple[int, ...]()
            if prefix := self._merge_completed_steps(steps):
                probability, steps = self._expand_prefix(
                    prefix, steps, self.best_probability, is_boundary
                )
                token_ids = prefix[2]
            if self._has_markers and not is_boundary:
                probability, token_ids = self._add_trailing_markers(probability, token_ids, steps)
            if token_ids and not is_boundary:
                yield token_ids, probability
            self._push_steps(steps)

    def _add_trailing_markers(
        self, probability: float, token_ids: tuple[int, ...], steps: list[_Step]
    ) -> tuple[float, tuple[int, ...]]:
        """Add the paths that end in word markers, if the sum could exceed `best_probability`."""
        endings = [
            (mass, token, "", parent)
            for mass, token, remaining_text, parent in steps
            if remaining_text == " "
        ]
        upper_bound = probability + sum(mass for mass, *_ in endings)
        if upper_bound > self.best_probability and (prefix := self._merge_completed_steps(endings)):
            paths, _ = _absorb_markers(self._probs, prefix[0], prefix[1], self._markers)
            return probability + float(paths[:, -1].sum()), token_ids or prefix[2]
        return probability, token_ids

    def _merge_completed_steps(self, steps: list[_Step]) -> _Prefix | None:
        """Merge the paths of the steps that have no remaining characters, if there are any."""
        paths, last_tokens, max_mass, token_ids = _NO_PATHS, _NO_TOKENS, 0.0, tuple[int, ...]()
        for mass, token, remaining_text, parent in steps:
            if not remaining_text:
                parent_paths, parent_last_tokens, parent_token_ids = parent
                paths, last_tokens = _extend_paths(
                    self._probs, parent_paths, parent_last_tokens, token, paths, last_tokens
                )
                if mass > max_mass:
                    max_mass, token_ids = mass, (*parent_token_ids, token)
                self._budget -= _STEP_COST + _FRAME_COST * len(self._probs)
        return (paths, last_tokens, token_ids) if token_ids else None

    def _expand_prefix(
        self, prefix: _Prefix, steps: list[_Step], min_mass: float, is_boundary: bool
    ) -> tuple[float, list[_Step]]:
        """Return the probability of `prefix` as a complete text, and the steps that continue it.

        Those are the unfinished `steps`, and a new step for each token whose first character could
        have a mass above `min_mass`.
        """
        steps = [step for step in steps if step[2]]
        texts, groups = self._boundary_tokens if is_boundary else self._tokens
        if is_boundary:
            prefix = *_absorb_markers(self._probs, prefix[0], prefix[1], self._markers), prefix[2]
        for mass, *_ in steps:
            min_mass -= mass
        negligible_mass = self.best_probability * _NEGLIGIBLE_RATIO / len(self._probs)
        probability, children, visited_frames = _compute_child_masses(
            self._probs, prefix[0], prefix[1], groups, negligible_mass, min_mass
        )
        steps += [(mass, token, texts[token], prefix) for mass, token in children if texts[token]]
        child_cost = _CHILD_COST + 50 * len(prefix[2])
        self._budget -= visited_frames * len(texts) + child_cost * len(steps)
        return probability, steps

    def _push_steps(self, steps: list[_Step]) -> None:
        """Group `steps` by their next character, and push the groups onto the frontier."""
        masses, groups = dict[str, float](), dict[str, list[_Step]]()
        for mass, token, remaining_text, parent in steps:
            if remaining_text:
                masses[remaining_text[0]] = masses.get(remaining_text[0], 0.0) + mass
                groups.setdefault(remaining_text[0], []).append(
                    (mass, token, remaining_text[1:], parent)
                )
        for character, mass in masses.items():
            if mass > self.best_probability:
                entry = -mass, next(self._insertion_order), character, groups[character]
                heapq.heappush(self._frontier, entry)


def _group_tokens(texts: list[str], has_markers: bool) -> tuple[list[str], Ints]:
    """Return `texts`, and a group id for each by its first character. Word markers are group 0."""
    group_ids: dict[str | None, int] = {" " if has_markers else None: 0}
    groups = [group_ids.setdefault(text[:1], len(group_ids)) for text in texts]
    return texts, np.array(groups, np.int32)


@kernel
def _absorb_markers(
    probs: Floats, parent_paths: Floats, parent_last_tokens: Ints, markers: Ints
) -> tuple[Floats, Ints]:
    """Return `parent_paths` with an additional row per marker, and the last token of each row.

    Each new row holds the paths that continue with any number of markers and end in that marker.
    """
    first_marker_row = len(parent_paths)
    paths = np.zeros((first_marker_row + len(markers), len(probs) + 1))
    last_tokens, blank = np.concatenate((parent_last_tokens, markers)), 0.0
    for row in range(first_marker_row):
        for t in range(len(probs) + 1):
            paths[row, t] = parent_paths[row, t]
    for t in range(len(probs)):
        absorbed = blank
        for row in range(first_marker_row, len(paths)):
            absorbed += paths[row, t]
        for row in range(first_marker_row, len(paths)):
            mass = absorbed
            for parent_row in range(first_marker_row):
                mass += (
                    parent_paths[parent_row, t]
                    if parent_last_tokens[parent_row] != last_tokens[row]
                    else 0.0
                )
            mass *= probs[t, last_tokens[row]]
            paths[row, t + 1] = mass if mass > _MIN_PROBABILITY else 0.0
        blank = absorbed * probs[t, last_tokens[0]]
        blank = blank if blank > _MIN_PROBABILITY else 0.0
        paths[0, t + 1] += blank
    return paths, last_tokens


@kernel
def _extend_paths(
    probs: Floats,
    parent_paths: Floats,
    parent_last_tokens: Ints,
    token: int,
    sibling_paths: Floats,
    sibling_last_tokens: Ints,
) -> tuple[Floats, Ints]:
    """Return `sibling_paths`, which may be empty, with one more row, and each row's last token.

    The new row holds the paths that extend `parent_paths` by `token`.
    """
    row = max(len(sibling_paths), 1)
    paths, last_tokens = np.zeros((row + 1, len(probs) + 1)), np.empty(row + 1, np.int32)
    for source_row in range(len(sibling_paths)):
        last_tokens[source_row] = sibling_last_tokens[source_row]
        for t in range(len(probs) + 1):
            paths[source_row, t] = sibling_paths[source_row, t]
    last_tokens[0], last_tokens[row], blank, non_blank = parent_last_tokens[0], token, 0.0, 0.0
    for t in range(len(probs)):
        extension_mass = 0.0
        for source_row in range(len(parent_paths)):
            extension_mass += (
                parent_paths[source_row, t] if parent_last_tokens[source_row] != token else 0.0
            )
        blank = (blank + non_blank) * probs[t, last_tokens[0]]
        non_blank = (non_blank + extension_mass) * probs[t, token]
        blank = blank if blank > _MIN_PROBABILITY else 0.0
        non_blank = non_blank if non_blank > _MIN_PROBABILITY else 0.0
        paths[0, t + 1] += blank
        paths[row, t + 1] = non_blank
    return paths, last_tokens


@kernel
def _compute_child_masses(
    probs: Floats,
    paths: Floats,
    last_tokens: Ints,
    groups: Ints,
    negligible_mass: float,
    min_mass: float,
) -> tuple[float, list[tuple[float, int]], int]:
    """Return a prefix's probability as a complete text, its children, and the frames visited.

    A child is (mass, token), where mass is the probability of all texts that continue with the
    token. It is listed only if the token's group is 0 or has a total mass above `min_mass`.
    """
    masses, group_masses, visited_frames = np.zeros(len(groups)), np.zeros(len(groups) + 1), 0
    for t in range(len(probs) + 1):
        prefix_mass = 0.0
        for row in range(len(paths)):
            prefix_mass += paths[row, t]
        if prefix_mass > negligible_mass and t < len(probs):
            for token in range(len(masses)):
                masses[token] += prefix_mass * probs[t, token]
            for row in range(1, len(paths)):  # a repeat needs a blank first
                masses[last_tokens[row]] -= paths[row, t] * probs[t, last_tokens[row]]
            visited_frames += 1
    masses[last_tokens[0]], group_masses[0] = 0.0, np.inf
    for token in range(len(masses)):
        group_masses[groups[token]] += masses[token]
    children = [
        (masses[token], token)
        for token in range(len(masses))
        if masses[token] > negligible_mass and group_masses[groups[token]] > min_mass
    ]
    return prefix_mass, children, visited_frames
