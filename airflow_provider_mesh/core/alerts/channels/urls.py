"""A webhook's URL is its password, so it is checked and named without being shown."""

import logging
import re
from urllib.parse import unquote, urlsplit

from airflow_provider_mesh.core.alerts.channels.base import SettingError
from airflow_provider_mesh.core.common.secrets import mask, remember

_TOKEN = re.compile(r"[\w%+-]{16,}")


def remember_url(url: str) -> None:
    remember(url)
    # A reply or a library may quote only the part that matters.
    without_host = re.sub(r"^https?://[^/?]*", "", url)
    for part in _TOKEN.findall(without_host) + re.findall(r"://[^/:@]*:([^/@]+)@", url):
        remember(part)
        remember(unquote(part))


def host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        return f"{parts.hostname or ''}{f':{parts.port}' if parts.port else ''}"
    except ValueError:
        return ""


def check_url(key: str, url: str) -> None:
    if url and not (re.fullmatch(r"https?://\S+", url) and host_of(url)):
        raise SettingError(key, "this is not a URL. It starts with https:// or http:// and holds no spaces.")


def mask_logs_of(*loggers: str) -> None:
    for name in loggers:
        logging.getLogger(name).addFilter(_mask_record)


def _mask_record(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if (masked := mask(message)) != message:
        record.msg, record.args = masked, None
    return True
