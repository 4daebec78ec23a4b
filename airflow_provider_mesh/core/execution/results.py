"""What became of one model in one step, as plain data that fits into an XCom."""

import traceback

from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import Spans


class Outcome(Struct, kw_only=True, omit_defaults=True):
    model: str
    built: Spans = ()
    whole: bool = False
    rows: int = 0
    seconds: float = 0
    failures: tuple[Failure, ...] = ()
    passed_audits: tuple[str, ...] = ()
    awaits_audit: bool = False
    """A batch is held, or an audit has yet to run."""
    blocked_by: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return any(failure.blocking for failure in self.failures)

    def with_log_url(self, url: str) -> "Outcome":
        return replace(self, failures=tuple(replace(failure, log_url=url) for failure in self.failures))


def failure_of(subject: str, error: BaseException) -> Failure:
    cause = str(error) if isinstance(error, MeshError) else f"{type(error).__name__}: {error}"
    trace = "".join(traceback.format_exception(error))
    return Failure(subject=subject, cause=secrets.mask(cause), traceback=secrets.mask(trace))
