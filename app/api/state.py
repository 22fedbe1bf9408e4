"""The state that all requests of one process share."""

from ..runtime.metrics import Metrics
from ..service.service import Service
from ..settings import Settings
from .admission import AdmissionController
from .readiness import Readiness
from .transfer import BufferBudget


class ApplicationState:
    service: Service
    """Assigned when the models have loaded, which is before the first request."""

    def __init__(self, settings: Settings, thread_count: int) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.buffer_budget = BufferBudget(settings)
        self.admission = AdmissionController(settings, thread_count, self.metrics.queue_depth.set)
        self.readiness = Readiness()
