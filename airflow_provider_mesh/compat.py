"""Every use of Airflow's internals, and the names that have moved between its releases."""

import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

import airflow
from airflow.sdk.log import mask_logs

IS_AIRFLOW_3_1 = airflow.__version__.startswith("3.1.")
_SUPERVISOR_COMMS = "airflow.sdk.execution_time.comms"

# Airflow 3.2 moved these to the task SDK. The common-compat provider that 3.1 pins is too old to bridge that.
if TYPE_CHECKING or not IS_AIRFLOW_3_1:
    from airflow.sdk.bases.skipmixin import SkipMixin
    from airflow.sdk.configuration import conf
    from airflow.sdk.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowRescheduleException,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
    )
else:
    from airflow.configuration import conf
    from airflow.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowRescheduleException,
        AirflowSensorTimeout,
        AirflowSkipException,
        AirflowTaskTimeout,
    )
    from airflow.providers.standard.utils.skipmixin import SkipMixin

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator, Context, TaskGroup

__all__ = [
    "AirflowException",
    "AirflowFailException",
    "AirflowSkipException",
    "AirflowTaskTimeout",
    "SkipMixin",
    "conf",
]


def redact(text: str) -> str:
    """Masks the secrets that Airflow knows. In Airflow 3.1.0 its own `redact` is in a private module."""
    return str(mask_logs(None, "", {"text": text})["text"])


def timetable_setting(timetable: object, name: str) -> object:
    """Reads a setting of one of Airflow's timetables. Airflow 3.1 has an underscore before it."""
    return getattr(timetable, name, getattr(timetable, f"_{name}", None))


def attempt_of(context: "Context") -> int:
    """Returns a number that rises when a person clears the task. A retry raises the try number, but not max_tries."""
    return int((context["ti"].max_tries or 0) - (context["task"].retries or 0))


def has_retries(context: "Context") -> bool:
    """Tells whether Airflow would try the running task again after an ordinary error."""
    return bool(context["ti"].try_number <= (context["ti"].max_tries or 0))


def fails_for_good(error: BaseException, context: "Context") -> bool:
    """Tells whether an error leaves the running task red, and not skipped, rescheduled or up for a retry."""
    if isinstance(error, AirflowSkipException | AirflowRescheduleException):
        return False
    return isinstance(error, AirflowFailException | AirflowSensorTimeout) or not has_retries(context)


def open_request() -> FrameType | None:
    """Returns the frame in which this thread is asking the task's supervisor for something, if it is."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    return next((frame for frame in reversed(frames) if frame.f_globals.get("__name__") == _SUPERVISOR_COMMS), None)


def set_upstream(task: "BaseOperator", upstream: Sequence["BaseOperator"]) -> None:
    """Does what `task.set_upstream` does, which hashes the whole DAG at each call and so takes quadratic time."""
    for earlier in upstream:
        task.upstream_task_ids.add(earlier.task_id)
        earlier.downstream_task_ids.add(task.task_id)


def add_tasks_lazily(group: "TaskGroup", make: Callable[[str], None]) -> None:
    """Has `make` called with each task id that is looked up in the group or its DAG, and is absent."""
    group.dag.task_dict, group.children = _LazyTasks(group.dag.task_dict, make), _LazyTasks(group.children, make)


def show_as_rendered(task: "BaseOperator", field: str, text: str) -> None:
    """Fills the Rendered Templates tab. A field declared this late is never read as a template, and is sent once."""
    setattr(task, field, text)
    task.template_fields = (field,)


def has_lineage_listener() -> bool:
    """Tells whether OpenLineage listens. Its provider imports the listener only if it has somewhere to send events."""
    return "airflow.providers.openlineage.plugins.listener" in sys.modules


def job_command(component: object) -> str:
    """Returns the `airflow` command that a starting job belongs to. The job itself does not know yet."""
    return "".join(sys.argv[1:2]) if hasattr(component, "job_type") else ""


def is_in_checkout(folder: Path) -> bool:
    """Tells whether the folder lies in a DAG bundle's checkout, which Airflow may delete."""
    default = Path(tempfile.gettempdir(), "airflow", "dag_bundles")
    return folder.is_relative_to(
        Path(conf.get("dag_processor", "dag_bundle_storage_path", fallback=None) or default).resolve()
    )


def lasting_name(folder: Path) -> str:
    """Returns a name for the folder that outlasts commits: the bundle's for a checkout's root, otherwise its own."""
    if folder.name == "tracking_repo":
        return folder.parent.name
    return folder.parent.parent.name if folder.parent.name == "versions" else folder.name


def stored_variables(key: str, *, is_pattern: bool = False) -> list[str]:
    """Reads Variables in the API server. Not as objects: loading one may add its value to the log filter."""
    from airflow.models import Variable
    from airflow.models.crypto import get_fernet
    from airflow.utils.session import create_session
    from sqlalchemy import select

    columns = Variable.__table__.c
    query = select(columns.val, columns.is_encrypted).where(columns.key.like(key) if is_pattern else columns.key == key)
    with create_session() as session:
        rows = session.execute(query.order_by(columns.key)).all()
    return [get_fernet().decrypt(text.encode()).decode() if is_encrypted else text for text, is_encrypted in rows]


class _LazyTasks(dict[str, Any]):
    """Tasks by id. `make` is given each id that is looked up and absent, and may add its task."""

    def __init__(self, existing: Mapping[str, Any], make: Callable[[str], None]) -> None:
        super().__init__(existing)
        self._make = make

    def __contains__(self, task_id: object) -> bool:
        if isinstance(task_id, str) and not super().__contains__(task_id):
            self._make(task_id)
        return super().__contains__(task_id)

    def __missing__(self, task_id: str) -> Any:
        if task_id not in self:
            raise KeyError(task_id)
        return self[task_id]

    def get(self, task_id: str, default: Any = None) -> Any:
        return self[task_id] if task_id in self else default
