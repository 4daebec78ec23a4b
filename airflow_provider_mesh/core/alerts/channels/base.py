"""What every channel has in common."""

from collections.abc import Callable
from typing import ClassVar, Self

from msgspec import Struct

from airflow_provider_mesh.core.alerts.events import FAILURE_KINDS, Alert
from airflow_provider_mesh.core.common.connections import AirflowConnection
from airflow_provider_mesh.core.common.digests import short_hash

ConnectionLookup = Callable[[str], AirflowConnection]


class SettingError(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key = key
        self.problem = problem


class DeliveryError(Exception):
    """The target did not take the alert, and would not a moment later."""


class Unavailable(DeliveryError):
    """The target may take the alert if it is asked again, but not within `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class PartlyDelivered(DeliveryError):
    """Some recipients have the alert, so it must not be sent again."""


class Channel(Struct, frozen=True, kw_only=True):
    type: ClassVar[str]
    required: ClassVar[tuple[str, ...]] = ()
    """The settings that it cannot send without, unless a connection gives them."""

    def __repr__(self) -> str:
        return f"<{self.label}>"

    @property
    def label(self) -> str:
        """Names the channel to a person, and holds no secret."""
        return self.type

    @property
    def destination(self) -> tuple[object, ...]:
        """What makes two channels the same. Credentials stay out, so that what waits survives a new password."""
        return ()

    @property
    def key(self) -> str:
        return short_hash(self.type, self.destination)

    @property
    def default_events(self) -> frozenset[str]:
        return FAILURE_KINDS | {"recovered"}

    def remember_secrets(self) -> None:
        pass

    def check(self) -> None:
        for key in self.required:
            if not getattr(self, key):
                raise SettingError(key, f"a target of type {self.type} needs this setting.")

    def connect(self, connections: ConnectionLookup | None) -> "Channel":
        """The channel with nothing left to look up."""
        return self

    def send(self, alert: Alert, timeout: float) -> None:
        """One attempt."""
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
        """A copy without `conn_id`. What the target sets itself wins over the connection."""
        raise NotImplementedError
