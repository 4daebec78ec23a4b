"""Makes text that came from data or from an error fit to leave the process."""

import re

from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Event, Failure
from airflow_provider_mesh.core.common.row_values import hide, with_advice
from airflow_provider_mesh.core.common.secrets import mask

LONGEST = 20_000
MOST_ROWS = 20

_GAP = " [...] "
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/@]+@")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)|@(?=everyone|here)|<(?=[!@#/A-Za-z])|\](?=\()")


def one_line(text: str) -> str:
    """Returns the text with each run of white space as one space."""
    return " ".join(text.split())


def clip(text: str, limit: int) -> str:
    """Cuts text to at most `limit` bytes. The middle goes, since an error says most in its first and last lines.

    >>> clip("start " + "x" * 100 + " end", 19)
    'start  [...] xx end'
    """
    raw = text.encode()
    if len(raw) <= limit:
        return text
    half = (limit - len(_GAP)) // 2
    return raw[:half].decode(errors="ignore") + _GAP + raw[-half:].decode(errors="ignore") if half > 0 else ""


def defuse(text: str) -> str:
    """Puts a space of no width into whatever a chat service would read as a mention, a tag or a disguised link."""
    return _MENTION.sub("\\g<0>\u200b", text)


def clean(text: str, limit: int = LONGEST) -> str:
    """Returns the text without secrets and control characters, cut to `limit` bytes."""
    # Masking comes before clipping, which could leave half a secret that no longer matches.
    return clip(_URL_PASSWORD.sub(r"\1***@", mask(_CONTROL.sub("", mask(text)))), limit)


def clean_event(event: Event, *, include_rows: bool) -> Event:
    """Returns the event with all its text cleaned, and without values of rows unless `include_rows`."""
    return replace(
        event,
        summary=clean(event.summary if include_rows else hide(event.summary)),
        url=_link(event.url),
        failures=tuple(_clean_failure(failure, include_rows) for failure in event.failures),
    )


def _clean_failure(failure: Failure, include_rows: bool) -> Failure:
    if not include_rows:
        failure = replace(failure, cause=with_advice(hide(failure.cause)), traceback=hide(failure.traceback), sample=())
    rows = failure.sample[:MOST_ROWS]
    return replace(
        failure,
        cause=clean(failure.cause),
        traceback=clean(failure.traceback),
        next_step=clean(failure.next_step),
        sql=clean(failure.sql),
        log_url=_link(failure.log_url),
        sample=tuple({clean(name): value and clean(value, 200) for name, value in row.items()} for row in rows),
    )


def _link(url: str | None) -> str | None:
    return clean(url) if url and re.fullmatch(r"https?://[^\s<>|]{1,2000}", url) else None
