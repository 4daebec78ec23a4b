"""Remembers the secrets that this process has seen, and keeps them out of text that leaves it."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache

MASK = "***"
# Masking "a" or "123" would shred every message, and show the secret by where the holes are.
_SHORTEST = 4
# Such as the password `postgres`: it is masked only once the project has asked for it.
_ORDINARY = re.compile(r"[A-Za-z_-]{,11}|[0-9.]{,11}")
_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|(api|access|private|account)_?key|(^|_)(pwd?|pass)$", re.I
)
_PASSWORD_IN_ADDRESS = re.compile(r"(?:://[^/\s:@]*:(?=[^\s/]*@)|\b(?i:password|pwd)=)([^\s/;&@]+)")

_secrets: set[str] = set()
_listeners: set[Callable[[str], None]] = set()
_collected: ContextVar[set[str] | None] = ContextVar("collected", default=None)


def names_a_secret(name: str) -> bool:
    """Tells whether a name suggests a password, a token or a key.

    >>> names_a_secret("SMTP_PASSWORD"), names_a_secret("unique_key")
    (True, False)
    """
    return _SECRET_NAME.search(name) is not None


@cache
def is_secret_setting(name: str) -> bool:
    """Tells whether a setting holds a secret. Stricter than `names_a_secret`: a `token_table` does not.

    >>> is_secret_setting("api_token"), is_secret_setting("token_table")
    (True, False)
    """
    return names_a_secret(name) and not re.search(r"^PWD$|(?i:_(table|schema|name|type|column|count|symbol)s?$)", name)


def remember(secret: str | None, *, share: bool = True) -> None:
    """Registers a secret to be masked from now on, as it is and as a SQL string escapes it.

    With `share`, a new one is passed to the listeners of `share_with`.
    """
    if not secret or len(secret) < _SHORTEST:
        return
    spellings = {secret, secret.replace("'", "''")}
    if (collected := _collected.get()) is not None:
        collected.update(spellings)
    for spelling in spellings - _secrets:
        _secrets.add(spelling)
        for listener in _listeners if share else ():
            listener(spelling)


def share_with(listener: Callable[[str], None]) -> None:
    """Calls `listener` with each secret that is known, and from now on with each new one."""
    if listener not in _listeners:
        _listeners.add(listener)
        for secret in known():
            listener(secret)


def notice(name: str, value: str) -> None:
    """Remembers a setting whose name says that it is secret, or the password inside an address."""
    for secret in _secrets_in(name, value):
        remember(secret)


def notice_environment(named: Collection[str]) -> None:
    """Remembers the secrets in the environment, except a short word or number whose variable is not named."""
    for name, value in os.environ.copy().items():
        for secret in _secrets_in(name, value):
            if name in named or not _ORDINARY.fullmatch(secret):
                remember(secret)


@lru_cache(maxsize=1024)
def _secrets_in(name: str, value: str) -> list[str]:
    passwords = _PASSWORD_IN_ADDRESS.findall(value)
    return [value, *passwords] if is_secret_setting(name) else passwords


@contextmanager
def collecting() -> Iterator[set[str]]:
    """Yields the set of the secrets that are remembered inside the block, even those that were known before."""
    token = _collected.set(collected := set[str]())
    try:
        yield collected
    finally:
        _collected.reset(token)


def collected_in(text: str) -> bool:
    """Tells whether the text holds a secret that was met since `collecting` began."""
    return any(secret in text for secret in _collected.get() or ())


def known() -> frozenset[str]:
    """Returns all the secrets that this process has remembered."""
    return frozenset(_secrets)


def mask(text: str) -> str:
    """Returns the text with `***` in place of each known secret."""
    for secret in sorted(known(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
