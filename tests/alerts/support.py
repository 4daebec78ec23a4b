"""Short ways to write a config and an event."""

import json
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow_provider_mesh.core.alerts.channels.base import ConnectionLookup
from airflow_provider_mesh.core.alerts.events import KINDS, Event, EventKind, Failure
from airflow_provider_mesh.core.alerts.router import Router
from airflow_provider_mesh.core.alerts.settings import read_alerts
from airflow_provider_mesh.core.alerts.store import FileStore
from airflow_provider_mesh.core.common.yaml import read_yaml
from tests.engine.harness import days
from tests.servers import Mailbox, Webhook

MIDNIGHT = datetime(2024, 1, 1, tzinfo=UTC)

QUERY = Failure(
    subject="shop.orders",
    cause='Binder Error: column "amount" not found',
    traceback='Traceback (most recent call last):\n  File "build.py", line 7\nBinderException',
    span=days(1, 2),
    owner="sales",
    tags=("Core",),
    blocked=("shop.revenue",),
    next_step="Fix the query.",
    log_url="http://localhost:8080/dags/shop/tasks/shop.orders",
)
AUDIT = Failure(
    subject="shop.payments",
    cause="3 rows failed",
    audit="not_null",
    rows=3,
    sql="SELECT * FROM payments WHERE id IS NULL",
    owner="finance",
    sample=({"id": None, "card": "4111-1111"},),
)


class CountingStore(FileStore):
    calls = 0

    def names(self) -> Collection[str]:
        self.calls += 1
        return super().names()

    def _path(self, key: str) -> Path:
        self.calls += 1
        return super()._path(key)


def event(kind: EventKind, *failures: Failure, hour: float = 0, **fields: Any) -> Event:
    defaults = {"project": "shop", "environment": "prod", "run_id": f"run-{hour}"}
    return Event(kind=kind, at=MIDNIGHT + timedelta(hours=hour), failures=failures, **defaults | fields)


def router(
    folder: Path,
    *targets: dict[str, Any],
    personal: bool = False,
    connections: ConnectionLookup | None = None,
    **config: Any,
) -> Router:
    text = json.dumps({"notification_targets": targets, "alerts": {"timeout": 2}} | config)
    settings = read_alerts(read_yaml(text, "config.yaml"))
    return Router(settings, CountingStore(folder), personal=personal, connections=connections)


def hook(server: Webhook, path: str = "", **settings: Any) -> dict[str, Any]:
    return {"type": "webhook", "url": server.url + path, "notify_on": KINDS} | settings


def smtp(server: Mailbox, **settings: Any) -> dict[str, Any]:
    addresses = {"sender": "mesh@example.com", "recipients": ["oncall@example.com"]}
    return {"type": "smtp", "host": "127.0.0.1", "port": server.port, "ca_file": server.ca_file} | addresses | settings


def heard(server: Webhook) -> list[str]:
    accepted = [post.json for post in server.posts if post.status == 200]
    return ["reminder" if body["reminder"] else body["event"] for body in accepted]
