"""Requests that several test modules send."""

import numpy as np

from tests.oracles import TWO_FRAME_PROBS
from tests.samples import encode_npy

SMALL_REQUEST = {"logits": TWO_FRAME_PROBS, "alphabet": "_a"}
NPY_HEADERS, JSON_HEADERS = (
    {"content-type": "application/x-npy"},
    {"content-type": "application/json"},
)
# Takes minutes: the exact probabilities of 100 long, low-confidence hypotheses.
SLOW_BODY = encode_npy(np.random.default_rng(0).normal(size=(40_000, 3)).astype("f2"))
SLOW_PATH = "/v1/decode?beam_width=100&n_best=100"
