"""Slow reference implementations that share no code with the product."""

import itertools
import math
import unicodedata
from collections import defaultdict

import numpy as np
from hypothesis import strategies as st

TEXTBOOK_PROBS = [[0.25, 0.4, 0.35], [0.4, 0.35, 0.25], [0.1, 0.5, 0.4]]
TWO_FRAME_PROBS = [[0.6, 0.4], [0.6, 0.4]]


def collapse_path(path, blank=0):
    return tuple(token for token, _ in itertools.groupby(path) if token != blank)


def enumerate_paths(probs):
    for path in itertools.product(range(len(probs[0])), repeat=len(probs)):
        if probability := math.prod(row[token] for row, token in zip(probs, path, strict=True)):
            yield path, probability


def enumerate_labels(probs, blank=0):
    """Return the probability of every possible label, by enumerating the paths."""
    labels = defaultdict(float)
    for path, probability in enumerate_paths(probs):
        labels[collapse_path(path, blank)] += probability
    return dict(labels)


def normalize_nfc(text):
    return unicodedata.normalize("NFC", text)


def decode_tokens(ids, tokens):
    return normalize_text("".join(tokens[i] for i in ids), tokens)


def normalize_text(text, tokens):
    """Convert `text` to NFC, and collapse word markers (`|`, or the spaces of word pieces)."""
    pieces = [token for token in tokens if len(token) > 1]
    marks_starts = any(piece[0] == " " for piece in pieces)
    marks_ends = 2 * sum(piece[-1] == " " for piece in pieces) > sum(map(bool, tokens))
    if marks_starts or marks_ends or "|" in tokens:
        text = " ".join(text.replace("|", " ").split())
    return normalize_nfc(text)


def enumerate_texts(probs, tokens):
    """Return the probability of every possible text, summed over its tokenizations."""
    texts = defaultdict(float)
    for ids, probability in enumerate_labels(probs).items():
        texts[decode_tokens(ids, tokens)] += probability
    return dict(texts)


def compute_text_gradient(probs, tokens, text):
    """Return the gradient of -log P(text) with respect to `probs`.

    P is linear in each entry, so its derivative there is P with that frame replaced by a one-hot
    row.
    """
    derivatives = np.zeros(probs.shape)
    for path in np.ndindex(*[len(tokens)] * len(probs)):
        if decode_tokens(collapse_path(path), tokens) == text:
            for t, token in enumerate(path):
                derivatives[t, token] += np.delete(probs[range(len(path)), path], t).prod()
    return -derivatives / (derivatives[0] @ probs[0])


def log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def compute_forward(log_probs, label, blank=0, combine=np.logaddexp):
    """Return the [T, 2L + 1] table of log alpha, and the label's log-probability."""
    states = np.full(2 * len(label) + 1, blank)
    states[1::2] = label
    skips = np.r_[False, False, states[2:] != states[:-2]][: len(states)]
    row, table = np.r_[0.0, np.full(len(states) - 1, -np.inf)], []
    for frame in log_probs:
        padded = np.r_[-np.inf, -np.inf, row]
        skipped = np.where(skips, padded[:-2], -np.inf)
        row = combine(combine(row, padded[1:-1]), skipped) + frame[states]
        table.append(row)
    return np.array(table), combine.reduce(row[-2:])


def compute_occupancy(log_probs, label, blank=0):
    alpha, total = compute_forward(log_probs, label, blank)
    beta = compute_forward(log_probs[::-1], label[::-1], blank)[0][::-1, ::-1]
    states = np.full(2 * len(label) + 1, blank)
    states[1::2] = label
    result = np.zeros(log_probs.shape)
    np.add.at(result, (slice(None), states), np.exp(alpha + beta - log_probs[:, states] - total))
    return result


def run_textbook_prefix_beam(probs, width, blank=0):
    beam = {(): (1.0, 0.0)}
    for row in probs:
        candidates = defaultdict(lambda: [0.0, 0.0])
        for prefix, (blank_mass, non_blank_mass) in beam.items():
            candidates[prefix][0] += (blank_mass + non_blank_mass) * row[blank]
            for token in set(range(len(row))) - {blank}:
                repeats = prefix[-1:] == (token,)
                candidates[prefix][1] += non_blank_mass * row[token] * repeats
                extension_mass = blank_mass + non_blank_mass * (not repeats)
                candidates[(*prefix, token)][1] += extension_mass * row[token]
        beam = dict(sorted(candidates.items(), key=lambda item: -sum(item[1]))[:width])
    return {prefix: sum(masses) for prefix, masses in beam.items() if sum(masses)}


@st.composite
def probability_matrices(draw, class_count=None, max_frames=5, allow_zeros=True):
    """Draw a [T, V] probability matrix, from nearly uniform to peaked, possibly with zeros."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, max_frames)), class_count or draw(st.integers(2, 4))
    probs = np.exp(rng.normal(size=shape) * draw(st.sampled_from([0.3, 2, 6])))
    if allow_zeros and draw(st.booleans()):
        dropped = rng.random(shape) < 0.4
        dropped[np.arange(shape[0]), probs.argmax(axis=1)] = False
        probs[dropped] = 0
    return probs / probs.sum(axis=1, keepdims=True)


def one_hot(path, class_count):
    return np.eye(class_count)[list(path)]
