"""The alert settings as text that may be stored: JSON with `env_var` calls, and with no secret that was written out."""

import json
import re
from typing import Any

from airflow_provider_mesh.core.common.secrets import names_a_secret

WITHHELD = "(written in the config)"
"""Stands in place of a secret."""

_CALL = r"\{ env_var\('[^']*'\) \}\}"
_ENV_VAR = re.compile(r"\{" + _CALL)
_OTHER_JINJA = re.compile(rf"\{{(?!{_CALL})([{{%#])")
# What may stand beside an `env_var` call in a secret setting: a host, a scheme, or a word such as Bearer.
_HARMLESS = re.compile(r"(https?://[\w.-]*(:\d*)?|\w+://|[A-Z][a-z]+ )?\W*")
_SECRET_SETTING = re.compile(r"url$|key$|auth|dsn|webhook", re.I)
_PLAIN_HEADERS = ("content-type", "accept", "user-agent")


def as_text(settings: Any) -> str:
    """Returns settings as JSON in which Jinja finds nothing but the `env_var` calls."""
    return _OTHER_JINJA.sub(lambda opening: rf"{{\u{ord(opening[1]):04x}", json.dumps(settings))


def without_secrets(text: str) -> str:
    """Returns the JSON text of alert settings with `WITHHELD` in place of each secret that is written out.

    >>> without_secrets('{"user": "mesh", "password": "hunter22"}')
    '{"user": "mesh", "password": "(written in the config)"}'
    """
    try:
        return as_text(withhold(json.loads(text)))
    except ValueError:
        return "{}"


def withhold(value: Any, name: str = "", *, is_secret: bool = False) -> Any:
    """Returns a setting with `WITHHELD` in place of each secret in it that no environment variable gives."""
    is_secret = is_secret or names_a_secret(name.replace("-", "_")) or _SECRET_SETTING.search(name) is not None
    if isinstance(value, dict):
        return {
            key: withhold(item, key, is_secret=is_secret or (name == "headers" and key.lower() not in _PLAIN_HEADERS))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [withhold(item, is_secret=is_secret) for item in value]
    if not value or isinstance(value, bool) or not (is_secret or "://" in str(value)):
        return value
    rest, calls = _ENV_VAR.subn("", str(value))
    return value if calls and _HARMLESS.fullmatch(rest) else WITHHELD
