"""Doing at start-up what a first request would otherwise wait for."""

import contextlib

import numpy as np

import ctc_core as ctc

from ..document.clustering import cluster_boxes
from ..imaging.connected_components import find_components
from ..imaging.skew import estimate_skew
from ..ocr.detection.assignment import assign_glyphs
from ..sources.page_source import start_fork_server
from .lookalikes import get_lookalike_alphabet
from .service import Service


def warm_up(service: Service) -> None:
    """Start the decoders' fork server, load every kernel, and compile the named guides."""
    start_fork_server()
    ctc.load_kernels()
    cluster_boxes(np.ones((1, 4)), np.ones((1, 2)), 1)
    estimate_skew(np.eye(2), 0.1)
    assign_glyphs(np.ones((1, 4, 2)), find_components(np.ones((2, 2), np.uint8)).boxes)

    registry = service.registry
    alphabet = get_lookalike_alphabet(registry.default_model.alphabet)
    for lexicon in registry.lexicons.values():
        ctc.Guide(alphabet, lexicon=lexicon)
    for lm in registry.lms.values():
        with contextlib.suppress(ctc.GuideError):  # its word pieces may be another alphabet's
            ctc.Guide(alphabet, lm=lm, hotwords=["a"])
