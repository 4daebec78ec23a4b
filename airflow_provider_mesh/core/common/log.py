"""The package's logger, which masks secrets."""

import logging
from contextvars import ContextVar

from airflow_provider_mesh.core.common.secrets import mask

log = logging.getLogger("airflow_provider_mesh")
log_subject = ContextVar("log_subject", default="")
"""The model that this thread builds, while others are built beside it. Each line of the log then names it."""


def mask_logs_of(*loggers: str) -> None:
    """Masks secrets in all that the named loggers write."""
    for name in loggers:
        logging.getLogger(name).addFilter(_mask_record)


def _mask_record(record: logging.LogRecord) -> bool:
    message, subject = record.getMessage(), log_subject.get()
    masked, is_ours = mask(message), record.name == log.name
    if is_ours or masked != message:
        record.msg, record.args = f"[{subject}] {masked}" if is_ours and subject else masked, None
    return True


mask_logs_of(log.name)
