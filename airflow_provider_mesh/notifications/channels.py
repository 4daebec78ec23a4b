"""Each channel as an ordinary Airflow notifier, for a callback of any DAG or task."""

from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any, ClassVar

from airflow.sdk import BaseNotifier, Context
from msgspec.structs import replace

from airflow_provider_mesh.compat import redact
from airflow_provider_mesh.core.alerts.channels import read_channel
from airflow_provider_mesh.core.alerts.delivery import Delivery, deliver
from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, KINDS, Alert, Event, EventKind, Failure
from airflow_provider_mesh.core.alerts.text import clean_event
from airflow_provider_mesh.core.common import row_values
from airflow_provider_mesh.core.common.digests import short_hash
from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.execution.causes import failure_of
from airflow_provider_mesh.hooks.connections import find_connection
from airflow_provider_mesh.notifications.time_limit import sending_time

_KIND_BY_STATE: dict[str, EventKind] = {"success": "run_end", "skipped": "run_end", "running": "run_start"}
_HOW_TO_SEE = "To see hidden values, open the task's log, or give the notifier `include_rows=True`."


class ChannelNotifier(BaseNotifier):
    """Sends an alert from any Airflow callback. Its keyword arguments are a target's settings in `config.yaml`.

    :param message: Text to send along. It is not a template.
    :param event: What to report. By default it follows from the state of the task or the run.
    :param environment: Shown beside the DAG's id.
    :param timeout: Seconds for one attempt.
    :param include_rows: Whether to send an error's text whole, with any values of rows that it quotes.
    """

    # Airflow renders template fields, which would run any Jinja that an error's text holds.
    template_fields = ()
    type: ClassVar[str]

    def __init__(
        self,
        *,
        message: str = "",
        event: EventKind | None = None,
        environment: str = "prod",
        timeout: float = 10,
        include_rows: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        if event is not None and event not in KINDS:
            raise MeshError(f"unknown event '{event}'. {did_you_mean(event, KINDS)}")
        self.message = message
        self.event = event
        self.environment = environment
        self.timeout = timeout
        self.include_rows = include_rows
        try:
            self.channel = read_channel(Section(settings | {"type": self.type}, Location(""), type(self).__name__))
        except MeshError as error:
            raise MeshError(error.message) from None

    def notify(self, context: Context) -> None:
        event = clean_event(self._event(context), include_rows=self.include_rows)
        delivery = Delivery(self.channel, Alert(id=short_hash(event), event=event))
        deliver([delivery], find_connection, self.timeout, min(3 * self.timeout, sending_time()))
        if delivery.problem:
            raise MeshError(f"could not send {event.kind} to {self.channel.label}: {delivery.problem}")

    def _event(self, context: Context) -> Event:
        # Only a DAG's callback has a reason. The task in its context is just the last one, not the one that failed.
        reason = context.get("reason")
        task = None if reason else context.get("ti")
        error = context.get("exception")
        state = getattr(task, "state", None)
        outcome = "failed" if error else reason or getattr(state, "value", state)
        kind = self.event or _KIND_BY_STATE.get(str(outcome), "run_failure")
        dag_id = context["dag"].dag_id
        failure = Failure(subject=task.task_id if task else dag_id, cause=str(error or reason or "It failed."))
        if isinstance(error, BaseException):
            with row_values.shown() if self.include_rows else nullcontext():
                failure = failure_of(failure.subject, error)
        failure = replace(
            failure,
            cause=str(redact(failure.cause)).replace(row_values.HOW_TO_SEE, _HOW_TO_SEE),
            traceback=str(redact(failure.traceback)),
            log_url=getattr(task, "log_url", None),
        )
        return Event(
            kind=kind,
            project=dag_id,
            environment=self.environment,
            at=datetime.now(UTC),
            run_id=context.get("run_id", ""),
            summary=self.message or (f"Task {task.task_id}." if task and kind not in FAILURE_KINDS else ""),
            failures=(failure,) if kind in FAILURE_KINDS else (),
        )


class SmtpNotifier(ChannelNotifier):
    """Sends a mail."""

    type = "smtp"


class SlackWebhookNotifier(ChannelNotifier):
    """Posts to a Slack incoming webhook."""

    type = "slack_webhook"


class SlackApiNotifier(ChannelNotifier):
    """Posts to a Slack channel with a bot's token."""

    type = "slack_api"


class WebhookNotifier(ChannelNotifier):
    """Posts JSON to a URL."""

    type = "webhook"


class AppriseNotifier(ChannelNotifier):
    """Sends to any service that has an Apprise URL."""

    type = "apprise"


class ConsoleNotifier(ChannelNotifier):
    """Prints to standard output."""

    type = "console"


class GenericNotifier(ChannelNotifier):
    """Sends through the user's class at `path`."""

    type = "generic"

    def __init__(self, path: str, **settings: Any) -> None:
        super().__init__(**{"class": path, **settings})
