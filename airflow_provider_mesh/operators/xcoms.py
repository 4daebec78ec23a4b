"""What the tasks of a run leave for each other, under which keys."""

from typing import TypeVar

import msgspec
from airflow.sdk import Context
from msgspec import Struct

from airflow_provider_mesh.core.alerts.events import OpenFailures
from airflow_provider_mesh.core.execution.results import Outcome

T = TypeVar("T")

OUTCOME = "outcome"
PLANNED = "planned"
PROMOTED = "promoted"


class Planned(Struct, kw_only=True):
    """What `plan` leaves."""

    changes: tuple[str, ...]
    files: str
    """The digest of the project's files when this ran."""
    has_targets: bool
    """Whether the config has notification targets."""


class Promoted(Struct, kw_only=True):
    """How a run stands after its promotion. `promote` leaves this for `report`."""

    published: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    built: tuple[str, ...] = ()
    outcomes: tuple[Outcome, ...] = ()
    """Of the builds and audits that the promotion ran itself."""
    failed: tuple[Outcome, ...] = ()
    """Of the models whose own tasks count as failed, and of those that they block."""
    passed: tuple[Outcome, ...] = ()
    """Of the models that the state shows to be finished."""
    open: OpenFailures = OpenFailures()
    stamp: str = ""
    """That of the tasks that it saw. It is out of date once they have another."""


def push(context: Context, key: str, value: object) -> None:
    """Stores a value in one of the running task's XComs, as JSON."""
    context["ti"].xcom_push(key, msgspec.json.decode(msgspec.json.encode(value)))


def pull(context: Context, task_id: str, key: str, kind: type[T]) -> T | None:
    """Returns a task's XCom as the given type, or None if it left none."""
    value = context["ti"].xcom_pull(task_ids=task_id, key=key)
    return None if value is None else msgspec.convert(value, kind)
