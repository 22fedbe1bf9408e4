"""`PageTasks`: the cascade's tasks for the quads of one page."""

import threading

from ..document.geometry import Quads, are_in_quads, compute_quad_sizes, rotate_quads
from ..imaging.crop import Crop
from ..imaging.warp import close_gaps, rectify_quad
from .orientation import Orientation
from .recognition.cascade import Task
from .recognition.preprocessing import Preprocessor

_MAX_FAST_PASS_LENGTH_HEIGHTS = 4  # the full pass would only pad such a quad, and read no better
_MAX_KEPT_LENGTH_HEIGHTS = 500  # of all kept quads: PP-OCR's matrices take 0.4 MB for each height


class PageTasks:
    """Keeps the tasks of orientation probes, so that their rows need not repeat a pass."""

    def __init__(self, page: Crop, preprocessor: Preprocessor, combs: Quads) -> None:
        self.page, self._preprocessor, self._combs = page, preprocessor, combs
        self._tasks: dict[bytes, Task] = {}
        self._kept_length_heights = 0.0
        self._lock = threading.Lock()

    def get_task(self, quad: Quads) -> Task:
        """Return the task for `quad`, and keep it unless too many are kept."""
        if task := self._tasks.get(quad.tobytes()):
            return task
        task, (length, height) = self._create_task(quad), compute_quad_sizes(quad)
        with self._lock:
            self._kept_length_heights += float(length / height)
            if self._kept_length_heights <= _MAX_KEPT_LENGTH_HEIGHTS:
                self._tasks[quad.tobytes()] = task
        return task

    def pop_task(self, quad: Quads) -> Task:
        """Return the task for `quad`, and no longer keep it."""
        return self._tasks.pop(quad.tobytes(), None) or self._create_task(quad)

    def _create_task(self, quad: Quads) -> Task:
        (length, height), preprocessor = compute_quad_sizes(quad), self._preprocessor
        crop = rectify_quad(
            self.page.image, quad, preprocessor.height, grayscale=preprocessor.is_grayscale
        )
        if len(self._combs) and are_in_quads(quad.mean(axis=0, keepdims=True), self._combs)[0]:
            crop = crop.compose(close_gaps(crop.image))  # a model would read them as spaces
        return Task(self.page.compose(crop), bool(length < _MAX_FAST_PASS_LENGTH_HEIGHTS * height))


def orient_quads(quads: Quads, orientation: Orientation) -> Quads:
    """Reorder the corners, so that rectifying shows text of this `orientation` upright."""
    rotated = rotate_quads(quads, orientation.quarter_turns)
    return rotated[..., [1, 0, 3, 2], :] if orientation.is_mirrored else rotated
