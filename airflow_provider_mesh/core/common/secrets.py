"""Remembers the secrets that this process has seen, and keeps them out of text that leaves it."""

import re

MASK = "***"
# Masking "a" or "123" would shred every message, and show the secret by where the holes are.
_SHORTEST = 4
_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|(api|access|private|account)_?key|(^|_)(pwd?|pass)$", re.I
)
_PASSWORD_IN_ADDRESS = re.compile(r"(?:://[^/\s:@]*:(?=[^\s/]*@)|\b(?i:password|pwd)=)([^\s/;&@]+)")

_secrets: set[str] = set()


def names_a_secret(name: str) -> bool:
    """
    >>> names_a_secret("SMTP_PASSWORD"), names_a_secret("unique_key")
    (True, False)
    """
    return _SECRET_NAME.search(name) is not None


def is_secret_setting(name: str) -> bool:
    """
    >>> is_secret_setting("api_token"), is_secret_setting("token_table")
    (True, False)
    """
    return names_a_secret(name) and not re.search(r"^PWD$|(?i:_(table|schema|name|type|column|count|symbol)s?$)", name)


def remember(secret: str | None) -> None:
    if secret and len(secret) >= _SHORTEST:
        _secrets.update((secret, secret.replace("'", "''")))


def notice(name: str, value: str) -> None:
    """Remembers a setting whose name says that it is secret, or the password inside an address."""
    if is_secret_setting(name):
        remember(value)
    for password in _PASSWORD_IN_ADDRESS.findall(value):
        remember(password)


def known() -> frozenset[str]:
    return frozenset(_secrets)


def mask(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
