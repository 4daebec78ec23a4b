"""Short names for content."""

import hashlib
from typing import Any

import msgspec


def digest(value: Any) -> str:
    content = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return hashlib.sha256(content).hexdigest()[:20]
