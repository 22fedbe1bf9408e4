"""Tests of whether a hard guide's best match is supported by the input.

A hard guide nearly always has a best match, even for an input that shows a different text.
"""

import math

import numpy as np

from ctc_core._kernels.frames import gather_path_log_probs
from ctc_core.emissions import Emissions
from ctc_core.scoring.alignment import Alignment

MIN_PROBABILITY_RATIO = 1e-4  # of a match to the unguided text
MAX_COST = -math.log(MIN_PROBABILITY_RATIO)  # nats
TOKEN_COST_ALLOWANCE = 2.0  # nats for each token of a segment after its first


def is_within_ratio(log_prob: float, unguided_log_prob: float) -> bool:
    """Return whether the ratio of the two probabilities reaches `MIN_PROBABILITY_RATIO`."""
    return log_prob - unguided_log_prob >= -MAX_COST


def has_only_small_corrections(emissions: Emissions, alignment: Alignment) -> bool:
    """Return whether every segment of n tokens costs at most MAX_COST + (n - 1) * the allowance.

    A frame's cost is the log-ratio of its best class to the class on the alignment's path. A
    single ratio for the whole text would reject a long text for a few confusable characters.
    """
    frames = emissions.frames
    costs = frames.summary["log_best"] - gather_path_log_probs(frames, alignment.path)
    cumulative = np.concatenate(([0.0], costs.cumsum()))
    # Segment [i, j] runs from the end of token i - 1 to the start of token j + 1.
    starts, ends = np.append(0, alignment.ends[:-1]), np.append(alignment.starts[1:], len(costs))
    allowances = TOKEN_COST_ALLOWANCE * np.arange(len(starts))
    excess = cumulative[ends] - allowances - np.minimum.accumulate(cumulative[starts] - allowances)
    return bool(excess.max() <= MAX_COST)
