"""Each channel as an ordinary Airflow notifier, for a callback of any DAG or task."""

import traceback
from datetime import UTC, datetime
from typing import Any, ClassVar

from airflow.sdk import BaseNotifier, Context

from airflow_provider_mesh.compat import redact
from airflow_provider_mesh.core.alerts.channels import read_channel
from airflow_provider_mesh.core.alerts.delivery import Delivery, deliver
from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, KINDS, Alert, Event, EventKind, Failure
from airflow_provider_mesh.core.alerts.text import clean_event
from airflow_provider_mesh.core.common.digests import short_hash
from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.hooks.connections import find_connection

_KIND_BY_STATE: dict[str, EventKind] = {"success": "run_end", "skipped": "run_end", "running": "run_start"}


class ChannelNotifier(BaseNotifier):
    """Sends an alert from any Airflow callback. Its keyword arguments are a target's settings in `config.yaml`.

    :param message: Text to send along. It is not a template.
    :param event: What to report. By default it follows from the state of the task or the run.
    :param environment: Shown beside the DAG's id.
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
        **settings: Any,
    ) -> None:
        super().__init__()
        if event is not None and event not in KINDS:
            raise MeshError(f"unknown event '{event}'. {did_you_mean(event, KINDS)}")
        self.message = message
        self.event = event
        self.environment = environment
        self.timeout = timeout
        try:
            self.channel = read_channel(Section(settings | {"type": self.type}, Location(""), type(self).__name__))
        except MeshError as error:
            raise MeshError(error.message) from None

    def notify(self, context: Context) -> None:
        event = clean_event(self._event(context), include_rows=False)
        delivery = Delivery(self.channel, Alert(id=short_hash(event), event=event))
        deliver([delivery], find_connection, self.timeout)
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
        cause, trace = str(error or reason or "It failed."), ""
        if isinstance(error, BaseException):
            cause, trace = f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))
        failure = Failure(
            subject=task.task_id if task else dag_id,
            cause=str(redact(cause)),
            traceback=str(redact(trace)),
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
