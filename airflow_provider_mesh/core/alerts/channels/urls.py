"""A webhook's URL is its password, so it is checked and named without being shown."""

import re
from urllib.parse import unquote, urlsplit

from airflow_provider_mesh.core.alerts.channels.base import SettingError
from airflow_provider_mesh.core.common.secrets import remember

_TOKEN = re.compile(r"[\w%+-]{16,}")


def remember_url(url: str) -> None:
    """Registers a URL as a secret, and also the tokens and the password inside it."""
    remember(url)
    # A reply or a library may quote only the part that matters.
    without_host = re.sub(r"^https?://[^/?]*", "", url)
    for part in _TOKEN.findall(without_host) + re.findall(r"://[^/:@]*:([^/@]+)@", url):
        remember(part)
        remember(unquote(part))


def host_of(url: str) -> str:
    """Returns a URL's host and port, which are safe to show, or "" if it cannot be parsed."""
    try:
        parts = urlsplit(url)
        return f"{parts.hostname or ''}{f':{parts.port}' if parts.port else ''}"
    except ValueError:
        return ""


def check_url(key: str, url: str) -> None:
    """Raises `SettingError` for the setting `key` unless the URL is empty or a valid HTTP one."""
    if url and not (re.fullmatch(r"https?://\S+", url) and host_of(url)):
        raise SettingError(key, "this is not a URL. It starts with https:// or http:// and holds no spaces.")
