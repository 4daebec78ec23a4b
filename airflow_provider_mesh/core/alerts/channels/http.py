"""Posts an alert over HTTP, and interprets the reply."""

import math
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

import httpx

from airflow_provider_mesh.core.alerts.channels.base import DeliveryError, Unavailable
from airflow_provider_mesh.core.alerts.text import clean, one_line
from airflow_provider_mesh.core.common.log import mask_logs_of
from airflow_provider_mesh.core.common.secrets import remember

LONGEST_WAIT = 3600

mask_logs_of("httpx")


def post(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> None:
    """Posts JSON once. Raises `Unavailable` if another try may work, and otherwise `DeliveryError`."""
    # As httpx logs it. Not shared, as this thread may not use the socket to Airflow while the main one does.
    remember(str(httpx.URL(url)), share=False)
    merged = httpx.Headers({"Content-Type": "application/json; charset=utf-8"})
    merged.update(headers)
    try:
        reply = httpx.post(url, content=body, headers=merged, timeout=timeout, follow_redirects=False)
    except httpx.TimeoutException:
        raise Unavailable(f"no answer within {timeout:g} s") from None
    except httpx.TransportError as error:
        raise Unavailable(f"cannot be reached: {error}") from None
    if reply.is_success and not _holds_an_error(reply):
        return
    problem = f"answered {reply.status_code}: {one_line(clean(reply.text, 300))}"
    if reply.is_server_error or reply.status_code in (408, 429):
        raise Unavailable(problem, _seconds_to_wait(reply.headers.get("Retry-After", "")))
    raise DeliveryError(problem)


def _holds_an_error(reply: httpx.Response) -> bool:
    """Tells whether a 200 reply holds an error: Slack's `ok`, DingTalk's and WeCom's `errcode`, or Feishu's `code`."""
    try:
        answer = reply.json()
    except ValueError:
        return False
    if not isinstance(answer, dict):
        return False
    code = answer.get("errcode", answer.get("code") if "msg" in answer else 0)
    return answer.get("ok") is False or (isinstance(code, int) and code not in (0, 200))


def _seconds_to_wait(retry_after: str) -> float:
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(retry_after)) else float(retry_after)
    except (ValueError, OverflowError):
        return 0
    return 0 if math.isnan(seconds) else min(max(seconds, 0), LONGEST_WAIT)
