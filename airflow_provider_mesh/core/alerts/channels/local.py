"""The channels that stay inside this process."""

import pkgutil
import re
import sys
from typing import Any

from msgspec import field
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.channels.base import Channel, SettingError
from airflow_provider_mesh.core.alerts.events import Alert
from airflow_provider_mesh.core.alerts.message import compose
from airflow_provider_mesh.core.common.secrets import names_a_secret, remember


class Console(Channel, frozen=True, kw_only=True):
    """Prints alerts to standard output, without the tracebacks of expected errors."""

    type = "console"

    def send(self, alert: Alert, timeout: float) -> None:
        failures = tuple(
            replace(failure, traceback="") if failure.is_expected else failure for failure in alert.event.failures
        )
        sys.stdout.write(compose(replace(alert, event=replace(alert.event, failures=failures))).text() + "\n")
        sys.stdout.flush()


class Generic(Channel, frozen=True, kw_only=True):
    """Sends through a user's class, which is built with `options` and called as `send(alert, text)`."""

    type = "generic"

    path: str = field(default="", name="class")
    options: dict[str, Any] = {}  # noqa: RUF012

    @property
    def label(self) -> str:
        return f"generic {self.path}"

    @property
    def destination(self) -> tuple[object, ...]:
        return self.path, [item for item in self.options.items() if not names_a_secret(item[0])]

    def remember_secrets(self) -> None:
        for name, value in self.options.items():
            if names_a_secret(name) or name.endswith("url"):
                remember(str(value))

    def check(self) -> None:
        if not re.fullmatch(r"\w+(\.\w+)*[.:]\w+", self.path):
            raise SettingError("class", "name the class with its module, as in `alerting.Pager`.")

    def send(self, alert: Alert, timeout: float) -> None:
        pkgutil.resolve_name(self.path)(**self.options).send(alert, compose(alert).text())
