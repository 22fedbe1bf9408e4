"""The order in which long requests run, and which of them cannot meet their deadline.

The order is first come, first served, with backfilling as in batch schedulers: a much shorter
request goes ahead of a longer one that has the slack for it. All times are seconds from now.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_MIN_BACKFILL_RATIO = 4  # the overtaken request's remaining time over the other's total time
_BACKFILL_SAFETY_FACTOR = 1.25  # on the finish time of the overtaken request
# A rejection is final, while an admission is revised at each page. So a wait is discounted.
_WAIT_DISCOUNT = 0.9
_MAX_HEADROOM_RATIO = 0.5  # of the wait


class Estimate(NamedTuple):
    """The timing of one request, assuming that it gets all threads that serve long requests."""

    time_to_deadline: float
    total_time: float
    remaining_time: float
    required_time: float | None
    """The minimum time to the deadline after its wait, or None if it is never rejected."""
    is_measured: bool = True
    """If false, `total_time` and `remaining_time` only order it, and delay no other request."""
    is_new: bool = False
    deferred_time: float = 0.0
    """The work that a long document leaves to its later turns. The other times cover one turn."""


class Plan[Key](NamedTuple):
    order: list[Key]
    rejected: dict[Key, float]
    """The time for which each rejected request would have waited."""


@dataclass
class _Entry[Key]:
    key: Key
    estimate: Estimate
    finish_time: float


def build_plan[Key](estimates: Mapping[Key, Estimate], capacity: int) -> Plan[Key]:
    """Order at most `capacity` of the requests in `estimates`, which is sorted by arrival."""
    entries: list[_Entry[Key]] = []
    rejected: dict[Key, float] = {}
    for key, estimate in estimates.items():
        index = len(entries)
        while index and _may_overtake(estimate, entries[index - 1]):
            index -= 1
        wait = _get_release_time(entries[index - 1]) if index else 0.0
        wait_bound = _WAIT_DISCOUNT * wait
        if estimate.is_new:
            wait_bound += _get_headroom(estimate, next(iter(estimates.values())), wait)
        required_time = estimate.required_time
        is_late = (
            required_time is not None and wait_bound + required_time > estimate.time_to_deadline
        )
        if is_late or (estimate.is_new and len(estimates) > capacity):
            rejected[key] = wait
            continue
        duration = estimate.remaining_time if estimate.is_measured else 0.0
        for entry in entries[index:]:
            entry.finish_time += duration
        entries.insert(index, _Entry(key, estimate, wait + duration))
    return Plan([entry.key for entry in entries], rejected)


def _may_overtake[Key](estimate: Estimate, entry: _Entry[Key]) -> bool:
    """Return whether `estimate` is much shorter than `entry`, and would not make it late.

    A request that will miss its deadline in any case may be overtaken, unless it has later turns.
    """
    other = entry.estimate
    other_time = other.remaining_time + other.deferred_time
    if estimate.deferred_time or other_time < _MIN_BACKFILL_RATIO * estimate.total_time:
        return False
    delayed_finish_time = _BACKFILL_SAFETY_FACTOR * (entry.finish_time + estimate.remaining_time)
    is_late = entry.finish_time > other.time_to_deadline and not other.deferred_time
    return is_late or delayed_finish_time <= other.time_to_deadline


def _get_release_time[Key](entry: _Entry[Key]) -> float:
    """Return when the request ends. One that is never rejected may be stopped at its deadline."""
    if entry.estimate.required_time is not None:
        return entry.finish_time
    return min(entry.finish_time, max(entry.estimate.time_to_deadline, 0.0))


def _get_headroom(new: Estimate, oldest: Estimate, wait: float) -> float:
    """Return the time that a new request must have in reserve: the age of the queue, capped.

    A burst thus fills the whole deadline, but a standing queue only about 70% of it. Without the
    headroom, every request under sustained overload would finish at its deadline or just miss it.
    """
    queue_age = new.time_to_deadline - oldest.time_to_deadline
    return min(queue_age, _MAX_HEADROOM_RATIO * wait)
