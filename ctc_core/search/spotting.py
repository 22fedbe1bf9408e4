"""Keyword spotting: the best paths that emit a match of a pattern anywhere inside a text.

A path's *cost* is the log-probability that it loses relative to the greedy path, in nats. Its
*excess cost* is its cost minus an allowance per token, clamped at zero; a path is pruned when that
exceeds a limit. Only a few classes of each frame are within the limit, so the search visits a few
cells per frame for any alphabet size.
"""

from typing import NamedTuple

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.frames import (
    Frames,
    Ints,
    Record,
    Records,
    find_next_token,
    get_log_prob,
    to_value_bound,
)
from ctc_core.guides.automaton import DEAD, START, Automaton, follow_arc
from ctc_core.jit import inline_kernel, kernel
from ctc_core.scoring.occurrence import BOUNDARY_KIND, IGNORED_CODE

# `code` is the code point that the pattern reads, after merging. `kind` has one bit for digits and
# another for letters, or is BOUNDARY_KIND. A match neither starts nor ends between two characters
# of the same kind.
CHARACTER = np.dtype([("code", "i4"), ("kind", "i4")])
# A match consists of `length` characters, starting at `text_offset`, of the tokens that
# `backpointer` leads to. No other token occupies the frames [window_start, window_end).
_MATCH_FIELDS = [
    ("cost", "f8"),
    ("backpointer", "i4"),
    ("text_offset", "i4"),
    ("length", "i4"),
    ("window_start", "i4"),
    ("end", "i4"),
]
MATCH = np.dtype([*_MATCH_FIELDS, ("window_end", "i4")], align=True)
BACKPOINTER = np.dtype([("previous", "i4"), ("token", "i4"), ("start", "i4")])

_CELL = np.dtype(
    [
        *_MATCH_FIELDS,
        ("state", "i4"),
        ("last", "i4"),
        ("kind", "i4"),
        ("is_new", "?"),
        ("excess_cost", "f8"),
    ],
    align=True,
)
_CANDIDATE = np.dtype([("cost", "f8"), ("token", "i8")])
_OUTSIDE, _CANNOT_END = -2, -1  # sentinels for `state` and for `kind`
_MAX_FRAME_CANDIDATES, _MAX_CELLS, _MAX_MATCHES_PER_FRAME = 12, 96, 8


class SpottingTarget(NamedTuple):
    """A pattern, and the characters of each token."""

    pattern: Automaton
    characters: Records
    token_starts: Ints


class _Workspace(NamedTuple):
    cells: Records  # the next frame's cells, followed by the scratch cell
    matches: Records
    backpointers: Records
    counts: Ints  # the used length of each of the three arrays


@kernel
def select_frame_candidates(frames: Frames, max_excess_cost: float) -> tuple[Records, Ints]:
    """Return each frame's lowest-cost classes within `max_excess_cost`, and [T + 1] offsets.

    The candidates of frame t are `candidates[frame_offsets[t]:frame_offsets[t + 1]]`.
    """
    candidates = np.empty((len(frames.summary) + 1) * _MAX_FRAME_CANDIDATES, _CANDIDATE)
    frame_offsets = np.zeros(len(frames.summary) + 1, np.int32)
    for t in range(len(frames.summary)):
        start, max_log_prob = frame_offsets[t], frames.summary[t]["log_best"]
        end, min_value = start, to_value_bound(frames, t, max_log_prob - max_excess_cost)
        token = find_next_token(frames, t, 0, frames.class_count, min_value)
        while token < frames.class_count:
            cost, index = max_log_prob - get_log_prob(frames, t, token), end
            while index > start and candidates[index - 1]["cost"] > cost:
                candidates[index], index = candidates[index - 1], index - 1
            candidates[index]["cost"], candidates[index]["token"] = cost, token
            end = min(end + 1, start + _MAX_FRAME_CANDIDATES)
            token = find_next_token(frames, t, token + 1, frames.class_count, min_value)
        frame_offsets[t + 1] = end
    return candidates, frame_offsets


@kernel
def spot_matches(
    frames: Frames,
    candidates: Records,
    frame_offsets: Ints,
    target: SpottingTarget,
    max_excess_cost: float,
    allowance: float,
) -> tuple[Records, Records]:
    """Return the MATCH records, which may overlap, and the BACKPOINTER records of their tokens.

    `allowance` is in nats per token.
    """
    frame_count, cells = len(frames.summary), np.zeros(_MAX_CELLS + 1, _CELL)
    workspace = _Workspace(
        np.empty(_MAX_CELLS + 1, _CELL),
        np.empty(_MAX_MATCHES_PER_FRAME * (frame_count + 1), MATCH),
        np.empty((_MAX_CELLS + _MAX_MATCHES_PER_FRAME) * (frame_count + 1), BACKPOINTER),
        np.zeros(3, np.int32),
    )
    cells[0]["state"] = _OUTSIDE
    cells[0]["last"] = frames.blank
    cells[0]["backpointer"] = -1
    size = 1
    cells[0]["kind"] = BOUNDARY_KIND  # a text has no outer word markers
    for t in range(frame_count):
        workspace.counts[0], new_cell = 0, workspace.cells[_MAX_CELLS]
        stop = frame_offsets[t + 1] * (not simd.is_flag_set(frames.interrupt_flag))
        for candidate in candidates[frame_offsets[t] : stop]:
            token, cost = candidate["token"], candidate["cost"]
            for index in range(size):
                cell = cells[index]
                emits = token != frames.blank and token != cell["last"]
                excess_cost = (
                    max(cell["excess_cost"] - allowance, 0.0) if emits else cell["excess_cost"]
                ) + cost
                if excess_cost > max_excess_cost:
                    continue
                workspace.cells[_MAX_CELLS] = cell
                new_cell["cost"] = cell["cost"] + cost
                new_cell["excess_cost"] = excess_cost
                new_cell["last"] = token
                if emits:
                    _emit_token(workspace, target, cell, t)
                else:
                    if token != frames.blank:
                        new_cell["end"] = t + 1
                    _insert_cell(workspace)
        size = workspace.counts[0]
        for index in range(size):
            cells[index] = workspace.cells[index]
            if cells[index]["is_new"]:
                cells[index]["backpointer"] = _add_backpointer(workspace, cells[index], t)
                cells[index]["is_new"] = False
    for index in range(size):
        _record_match(workspace, target, cells[index], BOUNDARY_KIND, frame_count, False)
    return workspace.matches[: workspace.counts[1]], workspace.backpointers


@inline_kernel
def _emit_token(workspace: _Workspace, target: SpottingTarget, cell: Record, t: int) -> None:
    """Advance the scratch cell over its token's characters. A match may start at any of them."""
    new_cell = workspace.cells[_MAX_CELLS]
    token_start = target.token_starts[new_cell["last"]]
    stop = target.token_starts[new_cell["last"] + 1]
    if cell["state"] != _OUTSIDE:
        _extend_match(workspace, target, token_start, token_start, stop, t)
        return
    kind = cell["kind"]
    for index in range(token_start, stop):
        character = target.characters[index]
        if (
            not kind & character["kind"]
            and follow_arc(target.pattern, START, character["code"]) != DEAD
        ):
            new_cell["state"], new_cell["kind"], new_cell["backpointer"] = START, _CANNOT_END, -1
            new_cell["text_offset"], new_cell["length"] = index - token_start, 0
            new_cell["window_start"] = t if index > token_start else cell["end"]
            _extend_match(workspace, target, token_start, index, stop, t)
        kind = character["kind"]
    new_cell["state"] = _OUTSIDE
    new_cell["kind"] = kind
    new_cell["end"] = t + 1
    new_cell["is_new"] = False
    _insert_cell(workspace)


@inline_kernel
def _extend_match(
    workspace: _Workspace, target: SpottingTarget, token_start: int, start: int, stop: int, t: int
) -> None:
    """Advance the scratch cell, which is inside a match, over characters [start, stop)."""
    new_cell = workspace.cells[_MAX_CELLS]
    for index in range(start, stop):
        character = target.characters[index]
        _record_match(workspace, target, new_cell, character["kind"], t, index > token_start)
        new_cell["length"] += 1
        if character["code"] == IGNORED_CODE:
            new_cell["kind"] = _CANNOT_END
            continue
        if character["kind"] == new_cell["kind"] == BOUNDARY_KIND:
            continue
        new_cell["state"] = follow_arc(target.pattern, new_cell["state"], character["code"])
        new_cell["kind"] = character["kind"]
        if new_cell["state"] == DEAD:
            return
    new_cell["end"], new_cell["is_new"] = t + 1, True
    _insert_cell(workspace)


@inline_kernel
def _record_match(
    workspace: _Workspace,
    target: SpottingTarget,
    cell: Record,
    next_kind: int,
    t: int,
    in_token: bool,
) -> None:
    """Record the match of `cell` if it is complete and may end before a `next_kind` character."""
    if cell["state"] == _OUTSIDE or cell["kind"] == _CANNOT_END or cell["kind"] & next_kind:
        return
    if target.pattern.states[cell["state"]]["min_frames"]:
        return
    if workspace.counts[1] >= _MAX_MATCHES_PER_FRAME * (t + 1):
        return
    match = workspace.matches[workspace.counts[1]]
    match["cost"] = cell["cost"]
    match["window_start"] = cell["window_start"]
    match["window_end"] = t + in_token
    match["text_offset"], match["length"] = cell["text_offset"], cell["length"]
    match["backpointer"] = _add_backpointer(workspace, cell, t) if in_token else cell["backpointer"]
    match["end"] = t + 1 if in_token else cell["end"]
    workspace.counts[1] += 1


@inline_kernel
def _add_backpointer(workspace: _Workspace, cell: Record, t: int) -> int:
    index: int = workspace.counts[2]
    backpointer, workspace.counts[2] = workspace.backpointers[index], index + 1
    backpointer["previous"] = cell["backpointer"]
    backpointer["token"] = cell["last"]
    backpointer["start"] = t
    return index


@inline_kernel
def _insert_cell(workspace: _Workspace) -> None:
    """Insert the scratch cell into the next frame's cells.

    It competes with the cell that has the same state, last token and kind or, if there is none and
    the list is full, with the cell of highest cost. The lower cost is kept; in a tie, the longer
    match.
    """
    new_cell, size, replaced_index = workspace.cells[_MAX_CELLS], workspace.counts[0], 0
    for index in range(size):
        old_cell = workspace.cells[index]
        if (
            old_cell["state"] == new_cell["state"]
            and old_cell["last"] == new_cell["last"]
            and old_cell["kind"] == new_cell["kind"]
        ):
            replaced_index = index
            break
        replaced_index = (
            index if old_cell["cost"] > workspace.cells[replaced_index]["cost"] else replaced_index
        )
    else:
        if size < _MAX_CELLS:
            workspace.cells[size], workspace.counts[0] = new_cell, size + 1
            return
    old_cell = workspace.cells[replaced_index]
    if (new_cell["cost"], -new_cell["length"]) < (old_cell["cost"], -old_cell["length"]):
        workspace.cells[replaced_index] = new_cell
