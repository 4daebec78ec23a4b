"""The names that have moved between Airflow 3 releases."""

from airflow.providers.common.compat.sdk import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    SkipMixin,
    conf,
)

__all__ = ["AirflowException", "AirflowFailException", "AirflowSkipException", "SkipMixin", "conf"]
