"""What every channel has in common."""

from collections.abc import Callable
from typing import ClassVar, Self

from msgspec import Struct

from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, Alert
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.digests import short_hash

ConnectionLookup = Callable[[str], AirflowConnection]


class SettingError(Exception):
    """A channel's setting is wrong. `key` names it, so that the config's line can be reported."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key = key
        self.problem = problem


class DeliveryError(Exception):
    """The target refused the alert, and trying again at once would not help."""


class Unavailable(DeliveryError):
    """The target failed for now. It may be tried again after `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Deferred(Unavailable):
    """The channel works, but a recipient cannot take the alert now. `recipients` lack it, if others have got it."""

    def __init__(self, message: str, recipients: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.recipients = recipients


class PartlyDelivered(DeliveryError):
    """Some recipients have the alert and the rest were refused for good, so it must not be sent again."""


class Channel(Struct, frozen=True, kw_only=True):
    """A place that alerts are sent to. Its fields are the settings of a target in the config."""

    type: ClassVar[str]
    required: ClassVar[tuple[str, ...]] = ()
    """The settings that it cannot send without, unless a connection gives them."""

    def __repr__(self) -> str:
        return f"<{self.label}>"

    @property
    def label(self) -> str:
        """Returns the name for logs and messages, which holds no secret."""
        return self.type

    @property
    def destination(self) -> tuple[object, ...]:
        """Returns the settings that identify it. Not credentials, so that waiting alerts survive a new password."""
        return ()

    @property
    def key(self) -> str:
        """Returns the stable id under which its waiting alerts are stored."""
        return short_hash(self.type, self.destination)

    @property
    def default_events(self) -> frozenset[str]:
        """Returns the events that it gets when the target has no `notify_on`."""
        return FAILURE_KINDS | {"recovered"}

    def remember_secrets(self) -> None:
        """Registers its credentials, so that they are masked in logs and alerts."""

    def check(self) -> None:
        """Raises `SettingError` if a setting is missing or wrong."""
        for key in self.required:
            if not getattr(self, key):
                raise SettingError(key, f"a target of type {self.type} needs this setting.")

    def connect(self, connections: ConnectionLookup | None) -> "Channel":
        """Returns the channel ready to send, with its `conn_id` looked up if it has one."""
        return self

    def only_to(self, recipients: tuple[str, ...]) -> Self:
        """Returns the channel for the recipients that a `Deferred` named, or for all if there are none."""
        return self

    def send(self, alert: Alert, timeout: float) -> None:
        """Makes one attempt to send the alert, and raises if it fails."""
        raise NotImplementedError


class RemoteChannel(Channel, frozen=True, kw_only=True):
    """A channel whose address and credentials may come from a connection."""

    conn_id: str = ""

    @property
    def key(self) -> str:
        return short_hash(self.type, self.conn_id, self.destination)

    def check(self) -> None:
        if not self.conn_id:
            super().check()

    def connect(self, connections: ConnectionLookup | None) -> Channel:
        if not self.conn_id:
            return self
        if connections is None:
            raise DeliveryError(f"conn_id '{self.conn_id}' can be looked up only where Airflow's connections are.")
        channel = self.filled_from(connections(self.conn_id))
        channel.remember_secrets()
        channel.check()
        return channel

    def filled_from(self, connection: AirflowConnection) -> Self:
        """Returns a copy without `conn_id`, whose blank settings are taken from the connection."""
        raise NotImplementedError
