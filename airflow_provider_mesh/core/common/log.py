"""The package's logger, which masks secrets."""

import logging
from contextvars import ContextVar

from airflow_provider_mesh.core.common.secrets import mask

log_subject = ContextVar("log_subject", default="")
"""The model that this thread builds, while others are built beside it. Each line of the log then names it."""


def _mask_record(record: logging.LogRecord) -> bool:
    message, subject = mask(record.getMessage()), log_subject.get()
    record.msg, record.args = f"[{subject}] {message}" if subject else message, None
    return True


log = logging.getLogger("airflow_provider_mesh")
log.addFilter(_mask_record)
