"""The requests of DingTalk, Feishu and WeCom, for an Apprise that takes an error inside their 200 reply for success."""

from typing import Any
from urllib.parse import unquote, urlencode


def chat_bot_request(service: Any, text: str) -> tuple[str, dict[str, Any]] | None:
    """Returns the URL and the JSON that send the text to Apprise's service, or None if it is not one of the three."""
    message: dict[str, Any] = {"msgtype": "text", "text": {"content": text}}
    match type(service).__name__:
        case "NotifyWeComBot":
            return service.api_url, message
        case "NotifyFeishu":
            return service.notify_url.format(token=service.token), {"msg_type": "text", "content": {"text": text}}
        case "NotifyDingTalk":
            url = service.notify_url.format(token=service.token)
            if service.secret:
                timestamp, signature = service.get_signature()
                url += "&" + urlencode({"timestamp": timestamp, "sign": unquote(signature)})
            return url, message | {"at": {"atMobiles": service.targets, "isAtAll": False}}
    return None
