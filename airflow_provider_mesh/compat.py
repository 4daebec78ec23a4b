"""The names that have moved between Airflow 3 releases."""

from airflow.providers.common.compat.sdk import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    AirflowTaskTimeout,
    SkipMixin,
    conf,
)

__all__ = [
    "AirflowException",
    "AirflowFailException",
    "AirflowSkipException",
    "AirflowTaskTimeout",
    "SkipMixin",
    "conf",
    "timetable_setting",
]


def timetable_setting(timetable: object, name: str) -> object:
    """Airflow 3.1 has an underscore before it."""
    return getattr(timetable, name, getattr(timetable, f"_{name}", None))
