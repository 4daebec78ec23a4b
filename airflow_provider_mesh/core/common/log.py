"""The package's logger, which masks secrets."""

import logging

from airflow_provider_mesh.core.common.secrets import mask


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask(record.getMessage()), None
    return True


log = logging.getLogger("airflow_provider_mesh")
log.addFilter(_mask_record)
