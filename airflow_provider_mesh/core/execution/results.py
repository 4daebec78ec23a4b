"""What became of one model in one step, as plain data that fits into an XCom."""

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Accepted, Failure
from airflow_provider_mesh.core.common.time.spans import Spans


class Outcome(Struct, kw_only=True, omit_defaults=True):
    """What building or auditing one model came to."""

    model: str
    built: Spans = ()
    whole: bool = False
    rows: int = 0
    seconds: float = 0
    failures: tuple[Failure, ...] = ()
    passed_audits: tuple[str, ...] = ()
    accepted: tuple[Accepted, ...] = ()
    """The failures that it let through in this run."""
    awaits_audit: bool = False
    """True if a batch is held, or an audit has yet to run."""
    blocked_by: tuple[str, ...] = ()
    was_stopped: bool = False
    """True if its task was interrupted: by a person, a timeout or a kill."""

    @property
    def failed(self) -> bool:
        """Tells whether any of its failures is blocking."""
        return any(failure.blocking for failure in self.failures)

    def with_log_url(self, url: str) -> "Outcome":
        """Returns the outcome with a link to the task's log in each failure."""
        return replace(self, failures=tuple(replace(failure, log_url=url) for failure in self.failures))
