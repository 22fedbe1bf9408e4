"""`Progress`: the page counters of a request, and the estimate of its remaining time."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from .costs import PageClass, PageCost
from .planning import Estimate
from .scheduler import TaskGroup

_SAFETY_DEVIATIONS = 1.5  # standard deviations of a page's cost
# One slow first page must not reject a burst's requests, since rejection is final. Where a cost
# delays other requests, it is discounted by this fraction divided by the number of samples.
_SAMPLING_DISCOUNT = 0.2
_SERIAL_FRACTION = 0.25  # of a page's cost: decoding the file, and measuring its text
_UNMEASURED_DEADLINE_FRACTION = 0.25  # must remain to start a request of unknown cost
_TURN_DEADLINE_FRACTION = 0.125  # so about eight long documents can take turns


@dataclass(eq=False, slots=True)
class Progress:
    """The scheduling state of a request. Any image counts as a page, also an item of a batch.

    A request with `has_page_deadline` runs in turns. After each, it joins the end of the queue as
    if it had just arrived, but is never rejected.
    """

    arrival_time: float
    timeout: float
    expiry_time: float
    """When the request times out. Infinite while each page has a timer of its own."""
    cancel: Callable[[], None] | None = None
    request_number: int = field(default_factory=itertools.count().__next__)
    group: TaskGroup = field(default_factory=TaskGroup)

    variant: Hashable = None
    """The operation and those of its options on which a page's cost depends most."""
    page_class: PageClass | None = None
    page_count: int = 1
    started_page_count: int = 0
    setup_seconds: float = 0.0
    projected_seconds: float | None = None
    has_page_deadline: bool = False
    turn_start_seconds: float = 0.0
    """The thread time of the earlier turns."""

    has_started: bool = False
    has_finished_page: bool = False
    is_waiting_for_client: bool = False
    arrived_when_idle: bool = False
    retry_after: int | None = None
    """Set when the request is rejected."""

    def get_cost_key(self) -> Hashable:
        """Return the key for `CostModel`.

        Opening a file has a fixed cost, so files of 1, 2 to 3, and more pages have separate keys.
        """
        return self.variant, self.page_class, min(self.page_count, 4).bit_length()

    def start_page(self) -> None:
        if not self.started_page_count:
            self.setup_seconds = self.group.get_busy_seconds()
        self.started_page_count += 1

    def project_total_seconds(self) -> float:
        """Extrapolate the thread time so far. Unfinished pages make this a lower bound."""
        page_seconds = (
            self.group.get_busy_seconds() - self.setup_seconds
        ) / self.started_page_count
        self.projected_seconds = self.setup_seconds + page_seconds * self.page_count
        return self.projected_seconds

    def is_turn_over(self, parallelism: float) -> bool:
        turn_seconds = self.group.get_busy_seconds() - self.turn_start_seconds
        return turn_seconds >= _TURN_DEADLINE_FRACTION * self.timeout * parallelism

    def start_turn(self, now: float) -> None:
        self.arrival_time, self.turn_start_seconds = now, self.group.get_busy_seconds()

    def build_estimate(
        self, cost: PageCost, parallelism: float, now: float, *, is_new: bool
    ) -> Estimate:
        """Estimate the request's timing, if long requests get `parallelism` threads on average."""
        total_seconds = self.projected_seconds or cost.mean * self.page_count
        page_seconds, deferred_seconds = total_seconds / self.page_count, 0.0
        total_seconds = max(total_seconds - self.turn_start_seconds, page_seconds)
        if self.has_page_deadline:
            max_seconds = max(_TURN_DEADLINE_FRACTION * self.timeout, page_seconds) * parallelism
            deferred_seconds = max(total_seconds - max(max_seconds, page_seconds), 0)
            total_seconds -= deferred_seconds
        used_seconds = self.group.get_busy_seconds() - self.turn_start_seconds
        # After an overrun, the remaining time is assumed to equal the overrun.
        remaining_seconds = 0 if self.is_waiting_for_client else abs(total_seconds - used_seconds)
        if self.arrived_when_idle or self.has_finished_page:
            required_time = None
        elif self.has_started:
            is_rejectable = cost.is_measured and used_seconds < total_seconds / 2
            required_time = remaining_seconds / parallelism if is_rejectable else None
        elif cost.is_measured:
            margin = _SAFETY_DEVIATIONS * cost.standard_deviation * total_seconds / page_seconds
            serial_penalty = _SERIAL_FRACTION * cost.mean * max(1 - 1 / parallelism, 0)
            required_time = (remaining_seconds + margin) / parallelism + serial_penalty
        else:
            required_time = _UNMEASURED_DEADLINE_FRACTION * self.timeout
        if cost.is_measured and not self.has_started:
            remaining_seconds *= 1 - _SAMPLING_DISCOUNT / cost.sample_count
        return Estimate(
            time_to_deadline=self.arrival_time + self.timeout - now,
            total_time=total_seconds / parallelism,
            remaining_time=remaining_seconds / parallelism,
            required_time=required_time,
            is_measured=cost.is_measured,
            is_new=is_new,
            deferred_time=deferred_seconds / parallelism,
        )
