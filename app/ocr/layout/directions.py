"""Grouping quads by the direction of their text."""

import math

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.geometry import Indices, Quads, compute_quad_angles, compute_quad_sizes

_MAX_OFFSET_RADIANS = math.radians(20)  # within one direction, as under perspective
_MAX_SHORT_OFFSET_RADIANS = math.radians(50)
_MIN_RELIABLE_ASPECT = 2.5  # the angle of a shorter quad follows the shapes of its glyphs
_MAX_NEIGHBOR_DISTANCE_HEIGHTS = 2
_CANDIDATE_ANGLES = np.radians(np.arange(0, 360, 5))


def group_by_direction(quads: Quads) -> list[Indices]:
    """Partition the quads' indices by direction. The direction with the most text comes first."""
    (lengths, heights), angles = compute_quad_sizes(quads), compute_quad_angles(quads)
    aspects = lengths / heights.clip(1e-6)
    is_reliable = aspects >= _MIN_RELIABLE_ASPECT
    min_cosines = np.cos(np.where(is_reliable, _MAX_OFFSET_RADIANS, _MAX_SHORT_OFFSET_RADIANS))
    groups, pending = list[Indices](), np.arange(len(quads))
    while len(pending):
        margins = np.cos(angles[pending] - _CANDIDATE_ANGLES[:, None]) - min_cosines[pending]
        support = (margins / (1 - min_cosines[pending])).clip(0) @ (aspects[pending] + 1)
        best = support.argmax()
        is_member = margins[best] > 0
        is_tilted = np.cos(angles[pending] - _CANDIDATE_ANGLES[best]) < math.cos(
            _MAX_OFFSET_RADIANS
        )
        others = pending[~is_member & is_reliable[pending]]
        if len(others) and not is_tilted.all():
            for index in iter_interruptible(np.flatnonzero(is_member & is_tilted), interval=8):
                is_member[index] = not _has_parallel_neighbor(quads[pending[index]], quads[others])
        groups.append(pending[is_member])
        pending = pending[~is_member]
    return groups


def _has_parallel_neighbor(quad: Quads, others: Quads) -> bool:
    """Check whether `quad` has the direction of one of `others`, and lies near a corner of it."""
    cosines = np.cos(compute_quad_angles(others) - compute_quad_angles(quad))
    corners = others[cosines > math.cos(_MAX_OFFSET_RADIANS)].reshape(-1, 1, 2)
    max_distance = _MAX_NEIGHBOR_DISTANCE_HEIGHTS * compute_quad_sizes(quad)[1]
    return bool((np.linalg.norm(corners - quad, axis=-1) < max_distance).any())
